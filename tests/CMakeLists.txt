find_package(GTest REQUIRED)

add_layer(test_support unit/support config engine)
target_compile_options(test_support PRIVATE -O0)

file(GLOB_RECURSE unit_sources CONFIGURE_DEPENDS unit/*_test.cpp unit/*_fixture.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE test_support GTest::gtest_main)
# Unoptimised test code builds in half the time; the code under test stays optimised.
target_compile_options(unit_tests PRIVATE -O0)
target_compile_definitions(unit_tests PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}")
add_test(NAME unit COMMAND unit_tests)

# A separate program, because it replaces malloc.
file(GLOB allocation_sources CONFIGURE_DEPENDS allocation/*.cpp)
add_executable(allocation_tests ${allocation_sources})
target_link_libraries(allocation_tests PRIVATE test_support io GTest::gtest_main)
target_compile_options(allocation_tests PRIVATE -O0)
# Its definitions of malloc and calloc conflict with the declarations in <cstdlib>.
set_source_files_properties(allocation/counter.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(MCSIDECAR_SANITIZE MATCHES "address|thread")
  target_compile_definitions(allocation_tests PRIVATE MCSIDECAR_SANITIZED)
endif()
add_test(NAME allocation COMMAND allocation_tests)
set_tests_properties(allocation PROPERTIES TIMEOUT 600)

# A build with GCC's sanitizers cannot run the fuzz targets, and the ordinary build compiles them.
if(NOT MCSIDECAR_SANITIZE OR MCSIDECAR_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
endif()
add_subdirectory(sim)
