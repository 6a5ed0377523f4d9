cmake_minimum_required(VERSION 3.24)
project(restride VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "Batched tensor permutes and casts in one pass over memory")

option(RESTRIDE_TESTS "Build the C++ tests (needs GoogleTest)" OFF)
option(RESTRIDE_FUZZ "With the tests, build the fuzzers (needs Clang and the build type Check)" OFF)
option(RESTRIDE_DEVICE_TEST "Build only the test that runs on a GPU (needs nothing)" OFF)
option(RESTRIDE_PYTHON "Build the Python extension (needs nanobind)" OFF)
option(RESTRIDE_BENCH "Build the benchmark's native peers, where they are installed" OFF)
option(RESTRIDE_HIGHWAY "Use Highway's SIMD kernels if it is installed" ON)
option(RESTRIDE_PRECOMPILE "Precompile headers, for a quicker first build" OFF)
option(RESTRIDE_WERROR "Treat warnings as errors" OFF)
set(RESTRIDE_SYCL "" CACHE STRING "Folders with SYCL runtimes (include/, lib/) to build xpu for")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
  else()
    # The build type is the parent's to choose, but unoptimised kernels would be of no use to it.
    string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
  endif()
endif()

include(cmake/library.cmake)

add_subdirectory(src/core)
add_subdirectory(src/plan)
add_subdirectory(src/cpu)
add_subdirectory(src/gpu)
add_subdirectory(src/engine)
add_subdirectory(src/tensor)
add_subdirectory(src/autograd)
add_subdirectory(src/dist)

if(RESTRIDE_PYTHON)
  add_subdirectory(bindings/python)
endif()

include(cmake/sycl.cmake)

if(RESTRIDE_PRECOMPILE)
  include(cmake/precompile.cmake)
endif()

if(RESTRIDE_BENCH)
  add_subdirectory(bench)
endif()

# A wheel holds the Python package alone.
if(NOT SKBUILD)
  add_subdirectory(bindings/c)
  include(cmake/install.cmake)
endif()

if(RESTRIDE_TESTS)
  enable_testing()
  add_subdirectory(tests)
elseif(RESTRIDE_DEVICE_TEST)
  add_subdirectory(tests/support)
  add_subdirectory(tests/gpu)
endif()
