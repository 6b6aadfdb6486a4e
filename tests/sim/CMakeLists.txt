# The simulator's suites are written in PTX, so that they do not depend on the compiler.
add_suite(sim_checks checks.c kernel.c)
