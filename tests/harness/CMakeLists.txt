# The parts of check and tune that need no device. tests/python runs the commands themselves.
foreach(suite safetensors distribution choose)
  add_suite(${suite} test_${suite}.c LIBRARIES gen_tune)
endforeach()
