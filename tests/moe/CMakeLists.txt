add_library(moe_oracles STATIC calls.c oracle_align.c oracle_route.c)
target_link_libraries(moe_oracles PUBLIC test_support m)

foreach(operator route align route_align)
  add_suite(moe_${operator} test_${operator}.c LIBRARIES moe_oracles)
endforeach()
