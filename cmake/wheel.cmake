# Puts Highway into the wheel, so that the package needs nothing from the machine but libstdc++.

set_target_properties(restride_python PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

# The terms of the code that the wheel carries besides ours, as far as this machine has them.
file(GLOB_RECURSE nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/LICENSE)
install(FILES ${nanobind_license}
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind COMPONENT python)

get_target_property(libraries restride_objects LINK_LIBRARIES)
if(NOT hwy::hwy IN_LIST libraries OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()
# The target that src/cpu imported is not visible here.
find_package(hwy CONFIG REQUIRED)

install(FILES /usr/share/common-licenses/Apache-2.0 OPTIONAL
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/highway COMPONENT python)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/highway-notice.txt RENAME NOTICE
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/highway COMPONENT python)

get_target_property(highway_type hwy::hwy TYPE)
if(NOT highway_type STREQUAL SHARED_LIBRARY)
  return()
endif()

# Highway's versions differ under one soname, and a process loads each soname once. With a name of
# its own, our copy can be neither replaced by another package's nor used in its place.
find_program(PATCHELF patchelf REQUIRED)
set(bundled libhwy-restride-${hwy_VERSION}.so)
set(copy ${PROJECT_BINARY_DIR}/${bundled})
add_custom_command(TARGET restride_python POST_BUILD VERBATIM
  COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:hwy::hwy> ${copy}
  COMMAND ${PATCHELF} --set-soname ${bundled} ${copy}
  COMMAND ${PATCHELF} --replace-needed $<TARGET_SONAME_FILE_NAME:hwy::hwy> ${bundled}
          $<TARGET_FILE:restride_python>)
install(PROGRAMS ${copy} DESTINATION restride.libs COMPONENT python)
set_target_properties(restride_python PROPERTIES
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH OFF
                      INSTALL_RPATH $ORIGIN/../restride.libs)
