# The tilecast command. Each folder is one stage; headers are included as "folder/file.h".
include(${PROJECT_SOURCE_DIR}/cmake/LLVM.cmake)
find_dependency_library(YAML_LIBRARY yaml REQUIRED)
find_dependency_library(JANSSON_LIBRARY jansson REQUIRED)

# A static library from every C file in the given folders.
function(add_stage name)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime
                                            ${PROJECT_SOURCE_DIR}/runtime/include ${PROJECT_SOURCE_DIR}/runtime/src)
endfunction()

add_stage(gen_support support)
target_link_libraries(gen_support PUBLIC m Threads::Threads ${JANSSON_LIBRARY})

# Expressions are parsed by it too, and link without LLVM.
add_stage(gen_syntax compiler/syntax)
target_link_libraries(gen_syntax PUBLIC gen_support)

add_stage(gen_compiler compiler compiler/ir compiler/analysis compiler/frontend compiler/layout compiler/passes
          compiler/nvptx)
target_link_libraries(gen_compiler PUBLIC gen_syntax PRIVATE llvm)

add_stage(gen_expr expr)
target_link_libraries(gen_expr PUBLIC gen_syntax)

# The writer of bundles links without LLVM, so that the runtime's tests can use it.
add_stage(gen_bundle build/bundle)
target_link_libraries(gen_bundle PUBLIC gen_support tilecast_static)

add_stage(gen_spec spec)
target_link_libraries(gen_spec PUBLIC gen_support gen_expr PRIVATE ${YAML_LIBRARY})

add_stage(gen_build build)
target_link_libraries(gen_build PUBLIC gen_spec gen_bundle gen_compiler)

add_stage(gen_init init)
target_link_libraries(gen_init PUBLIC gen_build)

add_stage(gen_tensors tensors)
target_link_libraries(gen_tensors PUBLIC gen_build)

add_stage(gen_runner runner)
target_link_libraries(gen_runner PUBLIC gen_tensors)

add_stage(gen_check check)
target_link_libraries(gen_check PUBLIC gen_runner)

add_stage(gen_timing timing)
target_link_libraries(gen_timing PUBLIC gen_check)

add_stage(gen_tune tune)
target_link_libraries(gen_tune PUBLIC gen_timing)
# The report's page goes into the command as a list of bytes.
file(READ tune/page.html page HEX)
string(REGEX REPLACE "(..)" "0x\\1," page ${page})
file(CONFIGURE OUTPUT page.html.inc CONTENT ${page})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS tune/page.html)
target_include_directories(gen_tune PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(tilecast_command ${command_sources})
set_target_properties(tilecast_command PROPERTIES OUTPUT_NAME tilecast RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(tilecast_command PRIVATE gen_tune gen_init)
