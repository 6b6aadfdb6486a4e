// Where a loop moves a whole tile of addresses or indices by one amount, has it carry only the distance.
//
// The tile is then its first value plus a scalar, which takes no registers between iterations and fits any layout.
//
//   loop (%p = %start)                 loop (%distance = 0)
//     load %p                    =>      load offset %start, %distance
//     repeat offset %p, 64               repeat add %distance, 64
#include "compiler/passes/passes.h"

// The value that every element of `step` has, or null.
static Value *scalar_of(Builder *builder, const Value *step) {
  if (is_constant(step)) return build_constant(builder, (Type){step->type.element}, step->op->bits);
  while (step->op->code == OP_BROADCAST || step->op->code == OP_RESHAPE || step->op->code == OP_CAST) {
    Value *source = operand_of(step->op, 0);
    if (step->op->code == OP_CAST) {
      source = scalar_of(builder, source);
      return source ? build_cast(builder, source, step->type.element) : NULL;
    }
    if (!source->type.shape.rank) return source;
    step = source;
  }
  return NULL;
}

// Expects to build at the end of the loop's body, and leaves the tile's definition in `start`.
static void carry_distance(Builder *builder, Op *loop, Op *repeat, size_t index, Region *before, Region *start) {
  Value *tile = loop->regions[0]->arguments.items[index];
  const Op *move = operand_of(repeat, index)->op;
  bool moves = move->code == OP_OFFSET || (move->code == OP_ADD && is_integer(tile->type));
  if (!is_spread(tile->type) || !moves || operand_of(move, 0) != tile) return;
  Value *step = scalar_of(builder, operand_of(move, 1));
  if (!step) return;
  Type type = is_pointer(tile->type) ? scalar_type(DTYPE_I64) : step->type;
  Value *distance = loop->regions[0]->arguments.items[index] = new_value(builder, type, loop);
  repeat->operands.items[index] = build_binary(builder, OP_ADD, distance, build_cast(builder, step, type.element));
  builder->region = start;
  tile->op = add_op(builder, move->code,
                    OPERANDS(operand_of(loop, index), build_broadcast(builder, distance, tile->type.shape)));
  PUSH(builder->job->arena, tile->op->results, tile);
  builder->region = before;
  loop->operands.items[index] = build_constant(builder, type, 0);
}

static void rewrite_loop(Builder builder, Op *loop, Region *before) {
  Region *body = loop->regions[0], start = {0};
  Op *repeat = body->ops.items[--body->ops.count];
  for (size_t i = 0; i < body->arguments.count; i++) {
    builder.region = body;
    carry_distance(&builder, loop, repeat, i, before, &start);
  }
  PUSH_ALL(builder.job->arena, start.ops, body->ops);
  PUSH(builder.job->arena, start.ops, repeat);
  body->ops = start.ops;
}

static bool repeats_only_at_end(Arena *arena, const Op *loop) {
  Ops ops = all_ops(arena, loop->regions[0]);
  Ops body = loop->regions[0]->ops;
  int repeats = 0;
  FOR_EACH (op, ops)
    repeats += (*op)->code == OP_REPEAT && (*op)->target == loop;
  return repeats == 1 && body.items[body.count - 1]->code == OP_REPEAT && body.items[body.count - 1]->target == loop;
}

static void replace_loop(Builder *builder, Op *op, void *context) {
  (void)context;
  if (op->code == OP_LOOP && op->regions[0] && !op->per_thread && repeats_only_at_end(builder->job->arena, op))
    rewrite_loop(*builder, op, builder->region);
  append_op(builder, op);
}

void carry_distances(Job *job, Kernel *kernel) {
  rebuild_region((Builder){job, kernel}, &kernel->body, replace_loop, NULL);
}
