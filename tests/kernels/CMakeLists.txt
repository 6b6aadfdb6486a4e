# Suites that run what the compiler makes, on the simulator or on a GPU.
if(TILECAST_GENERATOR)
  add_suite(random_programs random_programs.c program.c)
  add_suite(language language.c)
  add_suite(maths maths.c)
  add_suite(dot dot.c)
  # Here FP8 products take mma.sync.
  add_test(NAME dot_on_ada COMMAND test_dot)
  set_tests_properties(dot_on_ada PROPERTIES ENVIRONMENT "TILECAST_TEST_DEVICE=sim;TILECAST_TEST_TARGET=sm_89")
  add_suite(exchanges exchanges.c)
  add_suite(examples examples.c)
  add_suite(views views.c)
endif()
