# The tilecast command. Each folder is one stage; headers are included as "folder/file.h".
include(${PROJECT_SOURCE_DIR}/cmake/LLVM.cmake)
find_dependency_library(YAML_LIBRARY yaml REQUIRED)
find_dependency_library(JANSSON_LIBRARY jansson REQUIRED)

# A static library from every C file in the given folders.
function(add_stage name)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/runtime)
endfunction()

add_stage(gen_support support)
target_link_libraries(gen_support PUBLIC m Threads::Threads)

add_stage(gen_compiler compiler lang frontend ir layout lower)
target_link_libraries(gen_compiler PUBLIC gen_support PRIVATE llvm)
