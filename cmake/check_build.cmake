# The build type Check, for sanitizers and qemu. Such a build runs once, so it is made to compile
# quickly: standard headers are precompiled, and only the kernels are optimised.

set(headers <algorithm> <atomic> <chrono> <complex> <functional> <map> <memory> <mutex> <numeric>
            <optional> <span> <sstream> <string> <vector>)
target_precompile_headers(restride_objects PRIVATE ${headers})

file(GLOB kernels ${PROJECT_SOURCE_DIR}/src/cpu/kernels/*.cc)
set_property(SOURCE ${kernels} TARGET_DIRECTORY restride_objects PROPERTY SKIP_PRECOMPILE_HEADERS ON)
set_property(SOURCE ${kernels} TARGET_DIRECTORY restride_objects APPEND PROPERTY COMPILE_OPTIONS -O1)
# Unrolled, with a check at each access, the kernels would take minutes to compile.
target_compile_definitions(restride_objects PRIVATE RESTRIDE_UNROLL=)
# Clang warns of libstdc++ 12's own stable_sort.
target_compile_options(restride_objects PRIVATE -Wno-deprecated-declarations)

if(RESTRIDE_FUZZ)
  target_compile_options(restride_objects PRIVATE -fsanitize=fuzzer-no-link)
  # Tracing each comparison in a kernel's loop would slow every test, and teach a fuzzer little.
  set_property(SOURCE ${kernels} TARGET_DIRECTORY restride_objects
               APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()

# A program with no tests, whose precompiled header the test programs share.
file(GENERATE OUTPUT empty.cc CONTENT "")
add_executable(restride_test_headers EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
restride_settings(restride_test_headers)
target_link_libraries(restride_test_headers PRIVATE GTest::gmock GTest::gtest_main)
target_precompile_headers(restride_test_headers PRIVATE ${headers} <random> <gmock/gmock.h>)
