add_suite(concat concat.c)
