# The terms of the code that the wheel carries besides ours, as far as this machine has them.
file(GLOB_RECURSE nanobind_license ${nanobind_DIR}/../../nanobind-*.dist-info/LICENSE)
install(FILES ${nanobind_license}
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind COMPONENT python)

get_target_property(libraries restride_objects INTERFACE_LINK_LIBRARIES)
if(NOT hwy::hwy IN_LIST libraries)
  return()
endif()
install(FILES /usr/share/common-licenses/Apache-2.0 OPTIONAL
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/highway COMPONENT python)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/highway-notice.txt RENAME NOTICE
        DESTINATION ${SKBUILD_METADATA_DIR}/licenses/highway COMPONENT python)
