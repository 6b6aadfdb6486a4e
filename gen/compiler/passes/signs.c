// Keeps accesses wide behind a `//` or `%` whose dividend is not proved to be positive, by checking it at run time.
//
// Both round toward zero, so runs break below zero: [-16, -15, -14, -13] % 4 is [0, -3, -2, -1]. Without a proof the
// facts are dropped, and the accesses are narrow but right. In two places that would cost too much, and a check that
// traps makes the proof instead:
//  - where only an overflow could make the dividend negative, as in `(program_id * BLOCK + arange) % n`;
//  - where a negative parameter could too, and the result addresses an operand that a loop loads for a product.
//
//   %row = remainder %i, %n    =>    %checked = check_sign %i
//                                    %row = remainder %checked, %n
#include "compiler/passes/passes.h"

typedef struct {
  Builder builder;
  bool *wanted; // By the division's result.
} Checker;

static bool loses_runs(const Op *op) {
  if (op->code != OP_DIVIDE && op->code != OP_REMAINDER) return false;
  const Value *dividend = operand_of(op, 0);
  if (!is_signed(dividend->type) || element_bytes(dividend->type.element) < 4) return false;
  bool has_runs = false;
  for (int axis = 0; axis < dividend->type.shape.rank; axis++)
    has_runs |= division_run(op, axis) > 0;
  return has_runs && dividend->facts->interval.lowest < 0;
}

// By value, whether the facts of these accesses' addresses or masks may follow from its own. Only constancy passes
// through a load, but that is worth keeping too.
static const bool *values_addressing(Arena *arena, const Kernel *kernel, Ops accesses) {
  bool *marks = NEW_ARRAY(arena, bool, kernel->value_count);
  FOR_EACH (access, accesses) {
    marks[operand_of(*access, ACCESS_POINTER)->id] = true;
    marks[operand_of(*access, ACCESS_MASK)->id] = true;
  }
  mark_sources(arena, kernel, marks);
  return marks;
}

static Ops looped_product_loads(Arena *arena, const Kernel *kernel, Ops ops) {
  const bool *feeds_product = values_feeding_products(arena, kernel, false);
  Ops loads = {0};
  FOR_EACH (loop, ops) {
    if ((*loop)->code != OP_LOOP) continue;
    FOR_EACH (op, (*loop)->regions[0]->ops)
      if ((*op)->code == OP_LOAD && feeds_product[result_of(*op)->id]) PUSH(arena, loads, *op);
  }
  return loads;
}

static Ops with_positive_dividends(Builder *builder, Ops divisions, Presumption presumption) {
  Ops kept = {0};
  if (divisions.count) infer_facts_presuming(builder->job, builder->kernel, presumption);
  FOR_EACH (op, divisions)
    if (operand_of(*op, 0)->facts->interval.lowest >= 0) PUSH(builder->job->arena, kept, *op);
  return kept;
}

// A dividend that overflows even for small inputs, such as a hash, is meant to.
static void want_checks(Checker *checker, Ops divisions, Ops accesses, Presumption presumption) {
  Builder *builder = &checker->builder;
  if (!accesses.count) return;
  const bool *addressing = values_addressing(builder->job->arena, builder->kernel, accesses);
  divisions = with_positive_dividends(builder, divisions, presumption | PRESUME_FITTING);
  divisions = with_positive_dividends(builder, divisions, presumption | PRESUME_SMALL);
  FOR_EACH (op, divisions)
    checker->wanted[result_of(*op)->id] |= addressing[result_of(*op)->id];
}

static void add_check(Builder *builder, Op *op, void *wanted) {
  if (op->results.count && ((bool *)wanted)[result_of(op)->id])
    op->operands.items[0] = build(builder, OP_CHECK_SIGN, operand_of(op, 0)->type, op->operands.items, 1);
  append_op(builder, op);
}

void check_dividends(Job *job, Kernel *kernel) {
  Ops ops = all_ops(job->arena, &kernel->body);
  Ops divisions = {0};
  Ops accesses = {0};
  FOR_EACH (op, ops) {
    if (loses_runs(*op)) PUSH(job->arena, divisions, *op);
    if (has_trait(*op, TRAIT_ACCESS)) PUSH(job->arena, accesses, *op);
  }
  if (!divisions.count) return;
  Checker checker = {{job, kernel}, NEW_ARRAY(job->arena, bool, kernel->value_count)};
  want_checks(&checker, divisions, accesses, PRESUME_NOTHING);
  want_checks(&checker, divisions, looped_product_loads(job->arena, kernel, ops), PRESUME_POSITIVE);
  rebuild_region(checker.builder, &kernel->body, add_check, checker.wanted);
  infer_facts(job, kernel);
}
