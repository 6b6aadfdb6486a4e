# Suites that run what the compiler makes, on the simulator or on a GPU.
if(TILECAST_GENERATOR)
  add_suite(random_programs random_programs.c program.c)
  add_suite(language language.c)
  add_suite(maths maths.c)
  add_suite(dot dot.c)
  add_suite(exchanges exchanges.c)
  add_suite(examples examples.c)
endif()
