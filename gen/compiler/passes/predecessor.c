// A dependent launch may start before the kernel ahead of it has ended, so it waits at once unless it says where.
//
//   load %x    =>    wait_predecessor
//                    load %x
#include "compiler/passes/passes.h"

void await_predecessor(Job *job, Kernel *kernel) {
  if (!kernel->request->dependent || !target_supports(kernel->request->target, FEATURE_DEPENDENT_LAUNCH)) return;
  if (is_partition(kernel)) return;
  Ops all = all_ops(job->arena, &kernel->body);
  FOR_EACH (op, all)
    if ((*op)->code == OP_WAIT_PREDECESSOR) return;
  Ops body = kernel->body.ops;
  kernel->body.ops = (Ops){0};
  add_op(&(Builder){job, kernel, &kernel->body, kernel->at}, OP_WAIT_PREDECESSOR, NULL, 0);
  PUSH_ALL(job->arena, kernel->body.ops, body);
}
