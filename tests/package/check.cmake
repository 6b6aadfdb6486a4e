# The steps of the test `package`.
function(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${ARGN}\nended with ${status}:\n${output}")
  endif()
  set(output "${output}" PARENT_SCOPE)
endfunction()

function(expect pattern)
  if(NOT output MATCHES "${pattern}")
    message(FATAL_ERROR "expected '${pattern}' in:\n${output}")
  endif()
endfunction()

# The installation is moved before it is used, and the project's path has a space.
set(prefix ${WORK}/moved)
set(source "${WORK}/my engine")
file(REMOVE_RECURSE ${WORK})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${WORK}/installed)
file(RENAME ${WORK}/installed ${prefix})
file(COPY ${CMAKE_CURRENT_LIST_DIR}/project/ DESTINATION "${source}")

run(${NM} --dynamic --defined-only ${prefix}/${LIBDIR}/libtilecast.so.1)
string(REGEX REPLACE "[^\n]* tilecast_[a-z_]+\n" "" strangers "${output}")
if(NOT strangers STREQUAL "")
  message(FATAL_ERROR "libtilecast exports other symbols:\n${strangers}")
endif()
file(STRINGS ${prefix}/include/tilecast.h declarations REGEX "^TILECAST_API")
foreach(declaration ${declarations})
  if(declaration MATCHES "(tilecast_[a-z_]+)\\(")
    expect(" ${CMAKE_MATCH_1}\n")
  endif()
endforeach()

run(${CMAKE_COMMAND} -S "${source}" -B ${WORK}/build -G ${GENERATOR} -DCMAKE_PREFIX_PATH=${prefix})
run(${CMAKE_COMMAND} --build ${WORK}/build)
run(${WORK}/build/engine)
expect("^3 6 9\n$")

# The template is not named in the project, so only the generated dependencies can cause this rebuild.
file(READ "${source}/scale/scale.tl" template)
string(REPLACE "* factor" "* factor + 1" template "${template}")
file(WRITE "${source}/scale/scale.tl" "${template}")
run(${CMAKE_COMMAND} --build ${WORK}/build)
run(${WORK}/build/engine)
expect("^4 7 10\n$")

# No earlier build has read this file, so only its appearing can cause the note.
file(WRITE "${source}/model.tuning/gpu.sm_80.yaml" "{version: 1, gpu: Some GPU, capability: 80, driver: 13000, "
     "target: sm_80, kernels: [{kernel: scale, rules: [{variant: reference, source: old}]}]}")
run(${CMAKE_COMMAND} --build ${WORK}/build)
expect("the rules for scale still apply")

if(PKG_CONFIG)
  set(ENV{PKG_CONFIG_PATH} ${prefix}/${LIBDIR}/pkgconfig)
  run(${PKG_CONFIG} --cflags --libs tilecast)
  separate_arguments(flags UNIX_COMMAND "${output}")
  set(embedded ${WORK}/build/model.tilecast)
  run(${COMPILER} -std=c11 -Wall -Wextra -Wpedantic -Werror -x c "${source}/engine.cpp"
      ${embedded}/model.c -I${embedded} ${flags}
      -Wl,-rpath,${prefix}/${LIBDIR} -o ${WORK}/engine)
  run(${WORK}/engine)
  expect("^4 7 10\n$")
endif()
