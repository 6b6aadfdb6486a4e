# tilecast_add_bundle(TARGET SPEC FILE [NAME PREFIX] [TARGETS sm_90a ...] [PTX_ONLY])
#
# Makes the static library TARGET, which embeds the bundle generated from the spec and links libtilecast. Its header is
# PREFIX.h, where PREFIX defaults to TARGET. It is rebuilt when the spec, its tuning, an operator, a template or
# tilecast changes.
function(tilecast_add_bundle target)
  cmake_parse_arguments(PARSE_ARGV 1 bundle "PTX_ONLY" "SPEC;NAME" "TARGETS")
  if(NOT bundle_SPEC OR bundle_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "usage: tilecast_add_bundle(TARGET SPEC FILE [NAME PREFIX] [TARGETS sm_90a ...] [PTX_ONLY])")
  endif()
  if(NOT bundle_NAME)
    set(bundle_NAME ${target})
  endif()

  if(TARGET tilecast::command AND NOT TILECAST_COMMAND)
    set(command tilecast::command)
  else()
    find_program(TILECAST_COMMAND tilecast REQUIRED DOC "The tilecast command, for an installation that lacks it")
    set(command "${TILECAST_COMMAND}")
  endif()
  list(TRANSFORM bundle_TARGETS PREPEND --target= OUTPUT_VARIABLE options)
  if(bundle_PTX_ONLY)
    list(APPEND options --ptx-only)
  endif()

  get_filename_component(spec "${bundle_SPEC}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.tilecast")
  set(stem "${folder}/${bundle_NAME}")
  if(CMAKE_C_COMPILER_LOADED)
    set(source "${stem}.c")
  else()
    set(source "${stem}.cpp")
  endif()
  file(MAKE_DIRECTORY "${folder}")
  # The depfile cannot name a tuning file that comes later. This list is rewritten only when it changes.
  get_filename_component(spec_folder "${spec}" DIRECTORY)
  get_filename_component(spec_stem "${spec}" NAME_WLE)
  file(GLOB tunings CONFIGURE_DEPENDS "${spec_folder}/${spec_stem}.tuning/*.yaml")
  file(CONFIGURE OUTPUT "${stem}.tunings" CONTENT "@tunings@" @ONLY)
  add_custom_command(OUTPUT "${stem}.tcb"
                     COMMAND ${command} build "${spec}" -o "${stem}.tcb" --depfile "${stem}.d" --depfile-folders
                             --quiet ${options}
                     DEPENDS "${spec}" "${stem}.tunings" ${command} DEPFILE "${stem}.d" VERBATIM)
  add_custom_command(OUTPUT "${source}" "${stem}.h"
                     COMMAND ${command} embed "${stem}.tcb" -o "${source}" --header "${stem}.h"
                     DEPENDS "${stem}.tcb" VERBATIM)

  add_library(${target} STATIC "${source}" "${stem}.h")
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
  target_link_libraries(${target} PUBLIC tilecast::tilecast)
endfunction()
