# Fuzz targets: NAME.c, with its seeds in the folder NAME.
#
# With TILECAST_FUZZ they are libFuzzer programs: run `fuzz_NAME CORPUS tests/fuzz/NAME -max_total_time=600`, where
# CORPUS is a scratch folder. Otherwise mutate.c drives them. Either way a short seeded run is a test.
function(add_fuzzer name runs)
  add_executable(fuzz_${name} ${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE gen_support ${ARGN})
  target_compile_definitions(fuzz_${name} PRIVATE TEMPLATES="${PROJECT_SOURCE_DIR}/templates")
  set(seeds ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  if(TILECAST_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -runs=${runs} ${name} ${seeds})
  else()
    target_sources(fuzz_${name} PRIVATE mutate.c)
    add_test(NAME fuzz_${name} COMMAND fuzz_${name} ${runs} ${seeds})
  endif()
endfunction()

add_fuzzer(ptx 20000 tilecast_static)
if(TILECAST_GENERATOR)
  add_fuzzer(template 3000 gen_compiler)
  add_fuzzer(bundle 20000 gen_bundle)
  add_fuzzer(expression 20000 gen_expr gen_bundle)
  add_fuzzer(spec  5000 gen_build)
  add_fuzzer(config 600 gen_init)
  add_fuzzer(safetensors 20000 gen_harness)
  add_fuzzer(tuning 5000 gen_tune)
endif()
