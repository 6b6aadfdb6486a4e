// The table of operations, and walks over them.
#include "ir/ir.h"

const OpInfo OP_INFO[OP_COUNT] = {
#define AS_INFO(code, ...) [code] = {__VA_ARGS__},
    OPERATIONS(AS_INFO)
#undef AS_INFO
};

Values *receivers_of(const Op *op) {
  if (op->code == OP_EXIT) return &op->target->results;
  if (op->code == OP_REPEAT) return &op->target->regions[0]->arguments;
  return op->code == OP_LOOP ? &op->regions[0]->arguments : NULL;
}

static void collect_ops(Arena *arena, const Region *region, Ops *ops) {
  FOR_EACH (op, region->ops) {
    PUSH(arena, *ops, *op);
    for (int i = 0; i < 2 && (*op)->regions[i]; i++) collect_ops(arena, (*op)->regions[i], ops);
  }
}

Ops all_ops(Arena *arena, const Region *region) {
  Ops ops = {0};
  collect_ops(arena, region, &ops);
  return ops;
}
