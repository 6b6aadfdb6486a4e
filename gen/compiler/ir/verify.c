// Checks the rules of the IR, so that a fault in one stage is reported there and not as wrong code.
#include "compiler/ir/ir.h"

typedef struct {
  Job *job;
  const char *stage;
  bool with_layouts;
  bool *visible;
  Ops enclosing;
} Verifier;

static void require(const Verifier *verifier, const Op *op, bool holds, const char *rule) {
  if (!holds) fail_internal(verifier->job, op->at, "after %s, '%s' %s", verifier->stage, OP_INFO[op->code].name, rule);
}

static bool alike(const Verifier *verifier, const Value *first, const Value *second) {
  return same_shape(first->type.shape, second->type.shape) && first->type.local == second->type.local &&
         (!verifier->with_layouts || same_layout(first->layout, second->layout));
}

static void verify_jump(const Verifier *verifier, const Op *op) {
  bool enclosed = !op->target;
  FOR_EACH (outer, verifier->enclosing)
    enclosed |= *outer == op->target;
  require(verifier, op, enclosed, "jumps to an operation that is not around it");
  const Values *receivers = receivers_of(op);
  require(verifier, op, receivers->count == op->operands.count, "passes the wrong number of values");
  bool combines = op->target && (op->target->code == OP_REDUCE || op->target->code == OP_SCAN);
  for (size_t i = 0; i < receivers->count; i++) {
    const Value *given = operand_of(op, i);
    const Value *taken = receivers->items[i];
    bool fits = same_element(given->type.element, taken->type.element) && (combines || alike(verifier, given, taken));
    require(verifier, op, fits, "passes a value of the wrong type");
  }
}

static void verify_op(const Verifier *verifier, const Op *op) {
  int count = OP_INFO[op->code].operand_count;
  require(verifier, op, count == VARIADIC || op->operands.count == (size_t)count, "has the wrong number of operands");
  FOR_EACH (operand, op->operands)
    require(verifier, op, verifier->visible[(*operand)->id], "uses a value out of its scope");
  if (receivers_of(op)) verify_jump(verifier, op);
  if (op->code >= OP_ADD && op->code <= OP_NOT_EQUAL)
    require(verifier, op, same_type(operand_of(op, 0)->type, operand_of(op, 1)->type), "mixes types");
  if (op->code == OP_IF)
    require(verifier, op, same_type(operand_of(op, 0)->type, scalar_type(DTYPE_BOOL)), "tests no bool");
  if (!op->operands.count || !(has_trait(op, TRAIT_ELEMENTWISE) || has_trait(op, TRAIT_ACCESS))) return;
  FOR_EACH (operand, op->operands)
    if (op->code != OP_COPY || is_spread((*operand)->type))
      require(verifier, op, alike(verifier, *operand, operand_of(op, 0)), "mixes shapes or layouts");
  FOR_EACH (result, op->results)
    require(verifier, op, alike(verifier, *result, operand_of(op, 0)), "changes the shape or layout");
}

static void set_visible(Verifier *verifier, Values values, bool visible) {
  FOR_EACH (value, values)
    verifier->visible[(*value)->id] = visible;
}

static void verify_region(Verifier *verifier, const Region *region) {
  set_visible(verifier, region->arguments, true);
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    verify_op(verifier, op);
    require(verifier, op, !is_jump(op) || item + 1 == region->ops.items + region->ops.count, "does not end its region");
    PUSH(verifier->job->arena, verifier->enclosing, op);
    FOR_REGIONS (child, op)
      verify_region(verifier, *child);
    verifier->enclosing.count--;
    set_visible(verifier, op->results, true);
  }
  FOR_EACH (op, region->ops)
    set_visible(verifier, (*op)->results, false);
  set_visible(verifier, region->arguments, false);
}

void verify_kernel(Job *job, const Kernel *kernel, const char *stage, bool with_layouts) {
  Verifier verifier = {job, stage, with_layouts, NEW_ARRAY(job->arena, bool, kernel->value_count)};
  verify_region(&verifier, &kernel->body);
}
