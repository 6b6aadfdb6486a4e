# Defines the interface target `llvm` from llvm-config.
#
# Static libraries are preferred: the command then starts several times faster and runs on hosts without LLVM.
option(TILECAST_STATIC "Link LLVM, libyaml and jansson statically where static libraries exist" ON)
find_program(LLVM_CONFIG NAMES llvm-config-19 llvm-config-20 llvm-config-21 llvm-config-22 llvm-config
             DOC "llvm-config of LLVM 19 or newer" REQUIRED)

function(llvm_config output)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE text RESULT_VARIABLE failed ERROR_QUIET
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(failed)
    set(text "")
  endif()
  separate_arguments(text UNIX_COMMAND "${text}")
  set(${output} ${text} PARENT_SCOPE)
endfunction()

# Finds a library, as an archive if TILECAST_STATIC is on and one exists.
function(find_dependency_library output name)
  if(TILECAST_STATIC)
    find_library(${output} NAMES lib${name}.a ${name} ${ARGN})
  else()
    find_library(${output} NAMES ${name} ${ARGN})
  endif()
endfunction()

llvm_config(llvm_version --version)
if(llvm_version VERSION_LESS 19)
  message(FATAL_ERROR "tilecast needs LLVM 19 or newer, but ${LLVM_CONFIG} is ${llvm_version}. Set LLVM_CONFIG.")
endif()
llvm_config(llvm_include --includedir)
set(llvm_components nvptx passes)
if(TILECAST_STATIC)
  llvm_config(llvm_libraries --link-static --libfiles ${llvm_components})
endif()
if(llvm_libraries)
  foreach(name z zstd)
    find_dependency_library(LIBRARY_${name} ${name})
    if(LIBRARY_${name})
      list(APPEND llvm_libraries ${LIBRARY_${name}})
    endif()
  endforeach()
  list(APPEND llvm_libraries stdc++ m ${CMAKE_DL_LIBS} -Wl,--gc-sections)
else()
  llvm_config(llvm_libraries --link-shared --libfiles ${llvm_components})
endif()

add_library(llvm INTERFACE)
target_include_directories(llvm SYSTEM INTERFACE ${llvm_include})
target_link_libraries(llvm INTERFACE ${llvm_libraries})
