# Each folder with a CMakeLists.txt is one group of suites.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

file(GLOB groups CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(group ${groups})
  get_filename_component(folder ${group} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
