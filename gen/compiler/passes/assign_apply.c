// Applies the chosen layouts: a flexible tile is copied, and any other converted, once for each layout that is asked
// for.
#include "compiler/passes/assign.h"

static Value *laid_out(Assigner *assigner, Value *value, const Value *original, Layout layout) {
  if (register_count(value->type, layout) > MOST_REGISTERS)
    fail(assigner->builder.job, value->op->at,
         "a tile of shape %s puts more than %d elements in each thread; use a smaller one or more warps",
         describe_shape(assigner->builder.job->arena, value->type.shape), MOST_REGISTERS);
  value->layout = layout;
  value->facts = original->facts;
  value->name = original->name;
  return value;
}

static void replace_operands(const Assigner *assigner, Op *op) {
  for (size_t i = 0; i < op->operands.count; i++)
    if (is_spread(operand_of(op, i)->type))
      op->operands.items[i] =
          find_request(tile_of(assigner, operand_of(op, i)), operand_layout(assigner, op, i, op->layout))->value;
}

static void copy_for_requests(Assigner *assigner, const Op *op) {
  Builder *builder = &assigner->builder;
  FOR_EACH (request, tile_of(assigner, result_of(op))->requests) {
    Value *copy = build(builder, op->code, result_of(op)->type, op->operands.items, op->operands.count);
    Op fresh = *copy->op;
    *copy->op = *op;
    copy->op->operands = fresh.operands;
    copy->op->results = fresh.results;
    copy->op->layout = request->layout;
    replace_operands(assigner, copy->op);
    request->value = laid_out(assigner, copy, result_of(op), request->layout);
  }
}

static void convert_for_requests(Assigner *assigner, Value *value, Layout layout) {
  laid_out(assigner, value, value, layout);
  FOR_EACH (request, tile_of(assigner, value)->requests) {
    request->value = value;
    if (!same_layout(request->layout, layout))
      request->value = laid_out(assigner, build(&assigner->builder, OP_CONVERT, value->type, OPERANDS(value)), value,
                                request->layout);
  }
}

void apply_layouts(Assigner *assigner, Region *region) {
  Builder *builder = &assigner->builder;
  Ops ops = take_ops(region);
  builder->region = region;
  FOR_EACH (argument, region->arguments)
    if (is_spread((*argument)->type))
      convert_for_requests(assigner, *argument, group_of(tile_of(assigner, *argument))->layout);
  FOR_EACH (item, ops) {
    Op *op = *item;
    builder->at = op->at;
    if (op->results.count && tile_of(assigner, result_of(op))->flexible) {
      copy_for_requests(assigner, op);
      continue;
    }
    replace_operands(assigner, op);
    PUSH(builder->job->arena, region->ops, op);
    FOR_REGIONS (child, op)
      apply_layouts(assigner, *child);
    builder->region = region;
    FOR_EACH (result, op->results)
      if (is_spread((*result)->type)) convert_for_requests(assigner, *result, result_layout(assigner, op, *result));
  }
}
