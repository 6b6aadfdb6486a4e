# The parts of check and tune that need no device. tests/python runs the commands themselves.
foreach(suite safetensors distribution choose tunings gpus)
  add_suite(${suite} test_${suite}.c LIBRARIES gen_tune)
endforeach()
target_compile_definitions(test_tunings PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
target_compile_definitions(test_gpus PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
