# Installs tilecast and builds the project in project/ against it, as a user would.
find_program(PKG_CONFIG pkg-config)
add_test(NAME package
         COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/work
                 -DGENERATOR=${CMAKE_GENERATOR} -DCOMPILER=${CMAKE_C_COMPILER} -DLIBDIR=${CMAKE_INSTALL_LIBDIR}
                 -DNM=${CMAKE_NM} -DPKG_CONFIG=${PKG_CONFIG} -P ${CMAKE_CURRENT_SOURCE_DIR}/check.cmake)
# A program built without a sanitizer cannot load a library built with one.
if(TILECAST_FUZZ OR CMAKE_C_FLAGS MATCHES "-fsanitize")
  set_tests_properties(package PROPERTIES DISABLED ON)
endif()
