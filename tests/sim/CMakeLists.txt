# The simulator's suites are written in PTX, so that they do not depend on the compiler.
add_suite(sim_checks checks.c kernel.c LIBRARIES ${CMAKE_DL_LIBS})
add_suite(sim_instructions instructions.c forms.c kernel.c LIBRARIES ${CMAKE_DL_LIBS})
add_suite(sim_execution execution.c kernel.c LIBRARIES m ${CMAKE_DL_LIBS})
add_suite(sim_tensor_copies tensor_copies.c kernel.c LIBRARIES ${CMAKE_DL_LIBS})
