file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(simulate ${sources})
target_link_libraries(simulate PRIVATE config engine)

# Separate tests, so that CTest runs them in parallel.
foreach(first_seed 1 1001 2001)
  add_test(NAME simulation_from_${first_seed} COMMAND simulate ${first_seed} 1000)
endforeach()
add_test(NAME simulation_model
  COMMAND /usr/bin/python3 -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/test_model.py)
set_tests_properties(simulation_model PROPERTIES ENVIRONMENT
  "SIMULATE=$<TARGET_FILE:simulate>;PYTHONPATH=${PROJECT_SOURCE_DIR}/tests/e2e")
