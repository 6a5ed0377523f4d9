# The time to plan for many MPI ranks, which `make bench-mpi` prints.
add_executable(mpi_planning mpi_planning.cc)
restride_settings(mpi_planning)
target_link_libraries(mpi_planning PRIVATE restride::restride)

# The benchmark's C++ peers, each where it is installed. Only the target `restride_peers` builds
# them, into the folder of the Python package, where `python -m restride.bench` looks.

set(RESTRIDE_HPTT_PREFIX "" CACHE PATH "Where HPTT is installed")
set(RESTRIDE_ONEDNN_PREFIX "" CACHE PATH "Where oneDNN is installed, if not with the system")

add_custom_target(restride_peers)
find_package(OpenMP QUIET COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  return()
endif()

# Unlike restride, a peer may be compiled for this very CPU.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native RESTRIDE_MARCH_NATIVE)

add_library(restride_peer OBJECT EXCLUDE_FROM_ALL peer.cc)
restride_settings(restride_peer)
target_link_libraries(restride_peer PUBLIC OpenMP::OpenMP_CXX Threads::Threads)

add_library(restride_peer_loop MODULE EXCLUDE_FROM_ALL loop.cc)
restride_settings(restride_peer_loop)
target_compile_options(restride_peer_loop PRIVATE
                       $<$<BOOL:${RESTRIDE_MARCH_NATIVE}>:-march=native>)
target_link_libraries(restride_peer_loop PRIVATE OpenMP::OpenMP_CXX)
set_target_properties(restride_peer_loop PROPERTIES
                      PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
add_dependencies(restride_peers restride_peer_loop)

# add_peer(NAME HEADER header [LIBRARY library] [PREFIX prefix] [SUFFIX include-subfolder])
function(add_peer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;LIBRARY;PREFIX;SUFFIX" "")
  set(target restride_peer_${name})
  set(folder ${PROJECT_BINARY_DIR}/python)
  if(arg_PREFIX)
    set(where PATHS ${arg_PREFIX} NO_DEFAULT_PATH)
  endif()
  find_path(headers ${arg_HEADER} ${where} PATH_SUFFIXES include ${arg_SUFFIX} NO_CACHE)
  if(arg_LIBRARY)
    find_library(library ${arg_LIBRARY} ${where} PATH_SUFFIXES lib lib64 NO_CACHE)
  endif()
  if(NOT headers OR (arg_LIBRARY AND NOT library))
    if(arg_PREFIX)
      message(WARNING "The benchmark's peer ${name} is not installed in ${arg_PREFIX}")
    endif()
    file(REMOVE ${folder}/${target}.so)
    return()
  endif()

  add_library(${target} MODULE EXCLUDE_FROM_ALL ${name}.cc)
  restride_settings(${target})
  target_compile_options(${target} PRIVATE -ffp-contract=fast -Wno-error
                         $<$<BOOL:${RESTRIDE_MARCH_NATIVE}>:-march=native>)
  target_include_directories(${target} SYSTEM PRIVATE ${headers})
  target_link_libraries(${target} PRIVATE restride_peer ${library})
  set_target_properties(${target} PROPERTIES
                        PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${folder} SKIP_BUILD_RPATH ON)
  if(arg_PREFIX)
    # CMake's own search path would warn of a conda prefix's OpenMP, the very one that we want.
    cmake_path(GET library PARENT_PATH libraries)
    target_link_options(${target} PRIVATE LINKER:-rpath,${libraries})
  endif()
  add_dependencies(restride_peers ${target})
endfunction()

add_peer(eigen HEADER unsupported/Eigen/CXX11/Tensor SUFFIX eigen3)
add_peer(onednn HEADER dnnl.hpp LIBRARY dnnl PREFIX "${RESTRIDE_ONEDNN_PREFIX}")
add_peer(hptt HEADER hptt.h LIBRARY hptt PREFIX "${RESTRIDE_HPTT_PREFIX}")
