# Each folder with a CMakeLists.txt is one group of suites.
find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# Suites land in tests/bin beside a copy of cmocka, so that the folder can be carried to a GPU host that lacks it.
set(suite_folder ${CMAKE_CURRENT_BINARY_DIR}/bin)
file(GLOB cmocka_files ${CMOCKA_LIBRARY}.*)
file(COPY ${cmocka_files} DESTINATION ${suite_folder})

# add_suite(NAME SOURCE... [LIBRARIES TARGET...]) makes the program test_NAME and the test NAME.
function(add_suite name)
  cmake_parse_arguments(PARSE_ARGV 1 suite "" "" LIBRARIES)
  add_executable(test_${name} ${suite_UNPARSED_ARGUMENTS})
  target_link_libraries(test_${name} PRIVATE test_support ${suite_LIBRARIES})
  set_target_properties(test_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${suite_folder} BUILD_RPATH $ORIGIN)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

file(GLOB groups CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(group ${groups})
  get_filename_component(folder ${group} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
