# The spec reader, the build, and the commands that need no device.
if(NOT TILECAST_GENERATOR)
  return()
endif()

add_library(spec_fixture STATIC fixture.c)
target_link_libraries(spec_fixture PUBLIC gen_build ${CMOCKA_LIBRARY})
target_compile_definitions(spec_fixture PUBLIC TEMPLATES="${PROJECT_SOURCE_DIR}/templates"
                           PRIVATE COMMAND_PATH="$<TARGET_FILE:tilecast_command>")

foreach(suite yaml errors plan facts bindings commands init)
  add_executable(test_spec_${suite} ${suite}.c)
  target_link_libraries(test_spec_${suite} PRIVATE spec_fixture gen_init ${JANSSON_LIBRARY})
  add_test(NAME spec_${suite} COMMAND test_spec_${suite})
endforeach()
add_dependencies(test_spec_commands tilecast_command)
