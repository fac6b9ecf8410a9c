file(GLOB sources CONFIGURE_DEPENDS load/*.cpp)
add_executable(mcload ${sources})
target_include_directories(mcload PRIVATE ${PROJECT_SOURCE_DIR})

if(MCSIDECAR_TESTS)
  add_test(NAME mcload_checks_replies
    COMMAND /usr/bin/python3 ${CMAKE_CURRENT_SOURCE_DIR}/test_mcload.py $<TARGET_FILE:mcload>)
endif()
