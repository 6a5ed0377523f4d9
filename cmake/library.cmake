# The library's targets. Each folder of src/ is a layer.

find_package(Threads REQUIRED)

# The project's own compiler settings, for any of its targets.
function(restride_settings target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # No fused multiply-add: scaling rounds each product, so that every machine gives the same bits.
  target_compile_options(${target} PRIVATE -Wall -Wextra -ffp-contract=off
                         $<$<BOOL:${RESTRIDE_WERROR}>:-Werror>)
  set_target_properties(${target} PROPERTIES
                        CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# The whole library, for a program that links it in. Its public headers are all that this shows.
add_library(restride_objects INTERFACE)
target_include_directories(restride_objects INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(restride_objects INTERFACE Threads::Threads ${CMAKE_DL_LIBS})

# Builds share their objects in a compiler cache only if this lies alike in each.
set(RESTRIDE_LAYER_LINKS ${PROJECT_BINARY_DIR}/src CACHE PATH "Where the layers' links go")
mark_as_advanced(RESTRIDE_LAYER_LINKS)

# restride_layer(NAME USES layer... SOURCES file...) makes this folder the target restride_NAME. It
# can include its own headers as "NAME/file.h", those of the layers below it, and no others: the path
# that it searches has a link to each.
function(restride_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;SOURCES")
  set(target restride_${name})
  set(links ${RESTRIDE_LAYER_LINKS}/${name}/include)
  file(MAKE_DIRECTORY ${links})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${links}/${name} SYMBOLIC)
  list(TRANSFORM arg_USES PREPEND restride_)

  add_library(${target} OBJECT ${arg_SOURCES})
  restride_settings(${target})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/include ${links})
  target_link_libraries(${target} PUBLIC ${arg_USES} Threads::Threads ${CMAKE_DL_LIBS})
  target_sources(restride_objects INTERFACE $<TARGET_OBJECTS:${target}>)
  set_property(GLOBAL APPEND PROPERTY RESTRIDE_LAYERS ${target})
endfunction()

# What C++, C and Julia programs link.
add_library(restride SHARED)
add_library(restride::restride ALIAS restride)
restride_settings(restride)
target_include_directories(restride PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(restride PRIVATE $<BUILD_INTERFACE:restride_objects>)
set_target_properties(restride PROPERTIES
                      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
  target_link_options(restride PRIVATE LINKER:--version-script=${exports})
  set_target_properties(restride PROPERTIES LINK_DEPENDS ${exports})
  # Helper threads outlive every call, so dlclose must not unmap their code.
  target_link_options(restride PRIVATE LINKER:-z,nodelete)
endif()
