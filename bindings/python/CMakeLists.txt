# The extensions restride._core and restride.bench._ceilings. A wheel gets them by the component
# `python`; any other build leaves an importable package in python/ under its build folder.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy
             ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

set(package ${PROJECT_BINARY_DIR}/python)

# python_extension(TARGET FOLDER NAME SOURCES...). It has the stable ABI if the wheel asks for that.
function(python_extension target folder name)
  nanobind_add_module(${target} STABLE_ABI NB_STATIC NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${ARGN})
  restride_settings(${target})
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    # Calls into the library go straight there, and never to another copy of it in the process.
    target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  endif()
  set_target_properties(${target} PROPERTIES
                        OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY $<1:${package}/${folder}>)
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION ${folder} COMPONENT python)
    return()
  endif()
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
  file(MAKE_DIRECTORY ${package}/${folder})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${source} ${source}/*)
  list(REMOVE_ITEM entries __pycache__ bench)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${source}/${entry} ${package}/${folder}/${entry} SYMBOLIC)
  endforeach()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
python_extension(restride_python restride _core ${sources})
target_include_directories(restride_python PRIVATE src)
target_link_libraries(restride_python PRIVATE restride_objects Python::NumPy)

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bench/ceilings/*.cc)
python_extension(restride_ceilings restride/bench _ceilings ${sources})
target_link_libraries(restride_ceilings PRIVATE restride_core restride_plan restride_gpu)
add_dependencies(restride_python restride_ceilings)

if(SKBUILD)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
endif()
