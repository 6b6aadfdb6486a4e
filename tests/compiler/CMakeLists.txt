# Text tests of the compiler, which they call directly.
if(TILECAST_GENERATOR)
  add_suite(compiler_cases cases.c LIBRARIES gen_compiler)
  add_suite(compiler_facts facts.c LIBRARIES gen_compiler)
endif()
