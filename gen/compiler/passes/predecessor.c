// A dependent launch may start before the kernel ahead of it has ended, so it waits at once unless it says where.
//
//   load %x    =>    wait_predecessor
//                    load %x
#include "compiler/passes/passes.h"

static bool waits_itself(Arena *arena, const Kernel *kernel) {
  Ops all = all_ops(arena, &kernel->body);
  FOR_EACH (op, all)
    if ((*op)->code == OP_WAIT_PREDECESSOR) return true;
  Partitions partitions = partitions_of(arena, kernel);
  FOR_EACH (partition, partitions)
    if (waits_itself(arena, partition->kernel)) return true;
  return false;
}

void await_predecessor(Job *job, Kernel *kernel) {
  if (!kernel->request->dependent || !target_supports(kernel->request->target, FEATURE_DEPENDENT_LAUNCH)) return;
  if (is_partition(kernel) || waits_itself(job->arena, kernel)) return;
  Ops body = take_ops(&kernel->body);
  add_op(&(Builder){job, kernel, &kernel->body, kernel->at}, OP_WAIT_PREDECESSOR, NULL, 0);
  PUSH_ALL(job->arena, kernel->body.ops, body);
}
