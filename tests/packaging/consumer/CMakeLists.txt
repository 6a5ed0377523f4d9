# A user's project. It takes restride from RESTRIDE_SOURCE if that is set, else as installed.
cmake_minimum_required(VERSION 3.24)
project(consumer C CXX)

if(RESTRIDE_SOURCE)
  add_subdirectory(${RESTRIDE_SOURCE} restride)
else()
  find_package(restride 0.1 REQUIRED)
endif()

add_executable(from_c permute.c)
add_executable(from_cpp permute.cc)
target_link_libraries(from_c PRIVATE restride::restride)
target_link_libraries(from_cpp PRIVATE restride::restride)
