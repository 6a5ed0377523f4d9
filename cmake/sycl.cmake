# The shims of src/gpu/shim, one for each SYCL runtime that RESTRIDE_SYCL names. They need only its
# headers, and lie beside the library or the Python extension that loads them.

# The wheels of dpnp and of PyTorch for xpu put the runtime and its headers into their environment.
set(prefixes $ENV{CMPLR_ROOT})
if(RESTRIDE_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(sys.prefix)"
                  OUTPUT_VARIABLE python_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
  list(PREPEND prefixes ${python_prefix})
endif()

set(shim_source ${PROJECT_SOURCE_DIR}/src/gpu/shim/shim.cc)

# A runtime that was only found must not stop the build of somebody who has no use for it.
function(restride_shim_compiles prefix result)
  file(TIMESTAMP ${prefix}/include/sycl/sycl.hpp installed)
  string(MD5 key "${prefix} ${installed}")
  if(NOT DEFINED RESTRIDE_SHIM_COMPILES_${key})
    set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
    try_compile(RESTRIDE_SHIM_COMPILES_${key} ${PROJECT_BINARY_DIR}/shim_trial ${shim_source}
                CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${prefix}/include;${prefix}/include/sycl"
                COMPILE_DEFINITIONS -DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING CXX_STANDARD 20)
  endif()
  set(${result} ${RESTRIDE_SHIM_COMPILES_${key}} PARENT_SCOPE)
endfunction()

include(GNUInstallDirs)
add_custom_target(restride_shims)
if(RESTRIDE_SYCL STREQUAL "OFF")
  return()
endif()
foreach(prefix IN LISTS RESTRIDE_SYCL prefixes)
  foreach(version 8 9)
    set(target restride_sycl${version})
    set(runtime ${prefix}/lib/libsycl.so.${version})
    if(TARGET ${target} OR NOT EXISTS ${runtime} OR NOT EXISTS ${prefix}/include/sycl/sycl.hpp)
      continue()
    endif()
    if(NOT prefix IN_LIST RESTRIDE_SYCL)
      restride_shim_compiles(${prefix} compiles)
      if(NOT compiles)
        message(WARNING "Building without xpu: this compiler fails on the SYCL headers in "
                        "${prefix}. To see why, name that folder in RESTRIDE_SYCL.")
        continue()
      endif()
    endif()
    message(STATUS "Building for xpu with ${runtime}")
    add_library(${target} MODULE ${shim_source})
    add_dependencies(restride_shims ${target})
    restride_settings(${target})
    target_include_directories(${target} SYSTEM PRIVATE ${prefix}/include ${prefix}/include/sycl)
    target_compile_definitions(${target} PRIVATE SYCL_DISABLE_FSYCL_SYCLHPP_WARNING)
    # An older runtime that lacks a function is then refused as the shim loads.
    target_link_options(${target} PRIVATE LINKER:-z,now)
    # `make lint` chooses its own headers.
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
    if(SKBUILD)
      install(TARGETS ${target} LIBRARY DESTINATION restride COMPONENT python)
    else()
      install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT runtime)
    endif()
    if(RESTRIDE_PYTHON)
      add_dependencies(restride_python ${target})
      set_target_properties(${target} PROPERTIES
                            LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/python/restride>)
    endif()
  endforeach()
endforeach()
