# What `cmake --install` puts in place: the shared library (the component "runtime"), and the
# headers with the files for find_package and pkg-config ("development"). The tree may be moved.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# A Highway outside the system's folders, such as conda's, is then found with no LD_LIBRARY_PATH.
set_target_properties(restride PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)

install(TARGETS restride EXPORT restride
        LIBRARY COMPONENT runtime NAMELINK_COMPONENT development
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/restride TYPE INCLUDE COMPONENT development)

# Every dependency is private to the shared library, so the exported target is the whole package.
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/restride)
install(EXPORT restride NAMESPACE restride:: FILE restride-config.cmake
        DESTINATION ${package_dir} COMPONENT development)
write_basic_package_version_file(restride-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/restride-config-version.cmake
        DESTINATION ${package_dir} COMPONENT development)

file(RELATIVE_PATH pc_to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
file(RELATIVE_PATH pc_libdir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
string(REGEX REPLACE "/$" "" pc_to_prefix ${pc_to_prefix})
configure_file(cmake/restride.pc.in restride.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/restride.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT development)
