# These programs need mpirun, so `make test-mpi` starts them and CTest does not. They link the
# shared library, as a user's program does.
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI QUIET COMPONENTS CXX)
if(NOT MPI_FOUND)
  message(STATUS "No MPI was found: the MPI tests are not built")
  return()
endif()

function(restride_mpi_program name source)
  add_executable(${name} ${source})
  restride_settings(${name})
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PRIVATE restride::restride MPI::MPI_CXX ${ARGN})
endfunction()

restride_mpi_program(mpi_test mpi_test.cc GTest::gtest)

set(page ${PROJECT_SOURCE_DIR}/docs/mpi.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
file(READ ${page} text)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
file(GENERATE OUTPUT docs_example.cc CONTENT "${CMAKE_MATCH_1}")
restride_mpi_program(mpi_docs_example ${CMAKE_CURRENT_BINARY_DIR}/docs_example.cc)
