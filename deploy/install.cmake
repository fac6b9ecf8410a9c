# What `cmake --install` installs, and the Debian package that `cpack` builds.
set(data share/mcsidecar)
set(manual share/doc/mcsidecar)
install(TARGETS mcsidecar DESTINATION bin COMPONENT program)
install(FILES deploy/systemd/mcsidecar.service DESTINATION lib/systemd/system COMPONENT extras)
install(FILES deploy/debian/config.yaml DESTINATION ${data} COMPONENT extras)
# The directory layout matches the repository's, so that relative links in the manual resolve.
install(DIRECTORY conf deploy docs DESTINATION ${manual} COMPONENT extras)
# The licence notices of the libraries that are compiled into the executable, from Debian's packages.
foreach(library cli11 fmt spdlog yaml-cpp)
  install(FILES /usr/share/doc/lib${library}-dev/copyright DESTINATION ${manual}/licenses
          RENAME ${library} COMPONENT extras OPTIONAL)
endforeach()
# Only in the package: dpkg preserves an edited configuration file, and CMake would overwrite it.
install(FILES deploy/debian/config.yaml DESTINATION /etc/mcsidecar
        COMPONENT settings EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The mcsidecar project" CACHE STRING "The package's Maintainer field")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "memcached proxy that runs beside each app server")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Presents a cluster of memcached nodes as one server on localhost.")
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
foreach(file conffiles postinst prerm)
  list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/${file})
endforeach()
include(CPack)
