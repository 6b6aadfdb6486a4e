# The spec reader, the build, and the commands that need no device.
if(NOT TILECAST_GENERATOR)
  return()
endif()

add_library(spec_fixture STATIC fixture.c)
target_link_libraries(spec_fixture PUBLIC gen_build test_support)
target_compile_definitions(spec_fixture PUBLIC TEMPLATES="${PROJECT_SOURCE_DIR}/templates"
                           PRIVATE COMMAND_PATH="$<TARGET_FILE:tilecast_command>")

foreach(suite yaml errors plan facts bindings commands init)
  add_suite(spec_${suite} ${suite}.c LIBRARIES spec_fixture gen_init ${JANSSON_LIBRARY})
endforeach()
add_dependencies(test_spec_commands tilecast_command)
