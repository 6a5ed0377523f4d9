# The library's targets. Each folder of src/ adds its files to restride_objects.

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

# The whole library with its private headers, for the tests and the Python extension.
add_library(restride_objects OBJECT)
restride_settings(restride_objects)
target_include_directories(restride_objects PUBLIC
                           ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(restride_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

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
