// The passes between the front end and lowering, in order.
#include "compiler/passes/passes.h"

void plan_kernel(Job *job, Kernel *kernel) {
  carry_distances(job, kernel);
  remove_dead_code(job, kernel);
  infer_facts(job, kernel, PRESUME_NOTHING);
  check_dividends(job, kernel);
  int values = kernel->value_count;
  pipeline_loads(job, kernel);
  plan_products(job, kernel);
  if (kernel->value_count != values) {
    remove_dead_code(job, kernel);
    infer_facts(job, kernel, PRESUME_NOTHING);
  }
  assign_layouts(job, kernel);
  hoist_loads(job, kernel);
  order_accesses(job, kernel);
  verify_kernel(job, kernel, "the choice of layouts", true);
  limit_size(job, kernel);
}
