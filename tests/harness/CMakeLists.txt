# The parts of check and tune that need no device. tests/python runs the commands themselves.
foreach(suite safetensors distribution choose)
  add_executable(test_${suite} test_${suite}.c)
  target_link_libraries(test_${suite} PRIVATE gen_tune ${CMOCKA_LIBRARY})
  add_test(NAME harness_${suite} COMMAND test_${suite})
endforeach()
