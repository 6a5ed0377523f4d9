# The extension restride._core. A wheel gets it by the component `python`; any other build leaves an
# importable package in python/ under its build folder.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(restride_python NB_STATIC NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
restride_settings(restride_python)
target_include_directories(restride_python PRIVATE src)
target_link_libraries(restride_python PRIVATE restride_objects Python::NumPy)
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  # Calls into the library go straight there, and never to another copy of it in the process.
  target_link_options(restride_python PRIVATE LINKER:-Bsymbolic-functions)
endif()

set(package ${PROJECT_BINARY_DIR}/python/restride)
set_target_properties(restride_python PROPERTIES
                      OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY $<1:${package}>)

if(SKBUILD)
  install(TARGETS restride_python LIBRARY DESTINATION restride COMPONENT python)
  include(${PROJECT_SOURCE_DIR}/cmake/wheel.cmake)
else()
  file(MAKE_DIRECTORY ${package})
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/restride restride/*)
  list(REMOVE_ITEM entries __pycache__)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/restride/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
