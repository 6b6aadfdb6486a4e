# What `cmake --install` puts in place. The installation can be moved as a whole.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilecast)

install(TARGETS tilecast_shared EXPORT tilecast INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES runtime/include/tilecast.h TYPE INCLUDE)

if(TILECAST_GENERATOR)
  add_executable(tilecast::command ALIAS tilecast_command)
  set_target_properties(tilecast_command PROPERTIES EXPORT_NAME command INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS tilecast_command EXPORT tilecast)
  # The command looks for its templates in ../share/tilecast.
  cmake_path(SET data_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../share/tilecast)
  install(DIRECTORY templates specs DESTINATION ${data_folder} OPTIONAL)
endif()

install(EXPORT tilecast NAMESPACE tilecast:: FILE Targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(tilecast-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/tilecast-config.cmake cmake/AddBundle.cmake ${PROJECT_BINARY_DIR}/tilecast-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_library ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tilecast.pc.in tilecast.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilecast.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
