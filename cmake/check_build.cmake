# The build type Check, for sanitizers and qemu. Such a build runs once, so it is made to compile
# quickly: standard headers are precompiled, and only the kernels are optimised.

include(${CMAKE_CURRENT_LIST_DIR}/precompile.cmake)
foreach(layer IN LISTS layers)
  # Unrolled, with a check at each access, the kernels would take minutes to compile.
  target_compile_definitions(${layer} PRIVATE RESTRIDE_UNROLL=)
  # Clang warns of libstdc++ 12's own stable_sort.
  target_compile_options(${layer} PRIVATE -Wno-deprecated-declarations
                         $<$<BOOL:${RESTRIDE_FUZZ}>:-fsanitize=fuzzer-no-link>)
endforeach()
# Tracing each comparison in a kernel's loop would slow every test, and teach a fuzzer little.
set_property(SOURCE ${kernels} TARGET_DIRECTORY restride_cpu APPEND PROPERTY COMPILE_OPTIONS
             -O1 $<$<BOOL:${RESTRIDE_FUZZ}>:-fno-sanitize=fuzzer-no-link>)

# A program with no tests, whose precompiled header the test programs share.
file(GENERATE OUTPUT empty.cc CONTENT "")
add_executable(restride_test_headers EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
restride_settings(restride_test_headers)
target_link_libraries(restride_test_headers PRIVATE GTest::gmock GTest::gtest_main)
target_precompile_headers(restride_test_headers PRIVATE ${headers} <random> <gmock/gmock.h>)
