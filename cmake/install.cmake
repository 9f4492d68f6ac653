# Installs the libraries with their headers, for find_package and for pkg-config.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS kiln_runtime kiln_runtime_static
        EXPORT kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/kiln TYPE INCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(EXPORT kiln NAMESPACE kiln:: FILE kilnConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(kilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/kilnConfigVersion.cmake DESTINATION ${cmake_folder})

file(RELATIVE_PATH include_from_library ${CMAKE_INSTALL_FULL_LIBDIR}
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(kiln_install_pkg_config name)
  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

kiln_install_pkg_config(kiln_runtime)
if(KILN_RUNTIME_ONLY)
  return()
endif()

install(TARGETS kiln_library EXPORT kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS kiln_onednn LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
kiln_install_pkg_config(kiln)

# What has its code in a package, for tools/licences.py: all that is linked, and xxHash's header.
set(bundled $<TARGET_PROPERTY:kiln_dependencies,INTERFACE_LINK_LIBRARIES> ${DNNL_LIBRARY}
            $<TARGET_PROPERTY:kiln_command_parts,LINK_LIBRARIES> ${XXHASH_INCLUDE_DIR}/xxhash.h)
file(GENERATE OUTPUT bundled.txt CONTENT "$<JOIN:${bundled},\n>")
