// Infers contiguity, divisibility and constancy, forward from the guards' facts.
//
// What a loop carries or a branch merges starts from its first source and only ever weakens, so passes repeat until
// nothing changes. tests/compiler/facts.c holds every rule to a brute-force evaluation.
#include "compiler/analysis/facts.h"

#include <string.h>

enum { WIDEST_ACCESS_BITS = 4 };

typedef struct {
  Arena *arena;
  const Kernel *kernel;
  Presumption presumption;
  Ops hints;
} Inference;

static int step_bits(Type type) {
  return is_pointer(type) ? log2_floor(dtype_bytes(type.element.dtype)) : 0;
}
static AxisFacts along(const Value *value, int axis) {
  return value->facts->axes[axis];
}

// The divisibility of the elements at the start of each run of 2^run along an axis.
static int divisibility_at(const Value *value, int axis, int run) {
  AxisFacts facts = along(value, axis);
  int known = run >= facts.contiguity ? facts.divisibility : least(facts.divisibility, run + step_bits(value->type));
  return most(known, value->facts->divisibility);
}

static Facts uniform_facts(Type type, int divisibility) {
  Facts facts = {.divisibility = divisibility};
  for (int axis = 0; axis < type.shape.rank; axis++)
    facts.axes[axis] = (AxisFacts){0, divisibility, trailing_zeros(type.shape.sizes[axis])};
  return facts;
}

static Facts no_facts(void) {
  return (Facts){0};
}

// How long the runs are over which `rising` stays between two multiples of `fixed`'s divisor.
static int run_between_multiples(const Value *rising, const Value *fixed, int axis) {
  int run = least(along(rising, axis).contiguity, along(fixed, axis).constancy);
  return least(least(run, divisibility_at(rising, axis, run)), fixed->facts->divisibility);
}

int division_run(const Op *division, int axis) {
  return run_between_multiples(operand_of(division, 0), operand_of(division, 1), axis);
}

// `x & c` keeps runs that lie under c's trailing ones, and flattens those under its trailing zeros. For x = [8, 9, 10,
// 11], x & 7 is the run [0, 1, 2, 3], and x & 12 is the constant 8.
static void mask_along(const Value *value, const Value *mask, int axis, AxisFacts *facts) {
  int run = least(along(value, axis).contiguity, along(value, axis).divisibility);
  if (!is_constant(mask)) return;
  facts->contiguity = facts->divisibility = least(run, trailing_zeros(~mask->op->bits));
  facts->constancy = most(facts->constancy, least(run, trailing_zeros(mask->op->bits)));
}

static void binary_along(const Op *op, int axis, AxisFacts *facts) {
  const Value *left = operand_of(op, 0);
  const Value *right = operand_of(op, 1);
  AxisFacts first = along(left, axis);
  AxisFacts second = along(right, axis);
  int between = left->facts->interval.lowest < 0 ? 0 : division_run(op, axis);
  switch (op->code) {
  case OP_ADD:
  case OP_OFFSET: facts->contiguity = least(first.constancy, second.contiguity); // Falls through.
  case OP_SUBTRACT:
    facts->contiguity = most(facts->contiguity, least(first.contiguity, second.constancy));
    facts->divisibility = least(divisibility_at(left, axis, facts->contiguity),
                                divisibility_at(right, axis, facts->contiguity) + step_bits(left->type));
    break;
  case OP_DIVIDE: facts->constancy = most(facts->constancy, between); break;
  case OP_REMAINDER:
    facts->contiguity = between;
    facts->divisibility = least(divisibility_at(left, axis, between), right->facts->divisibility);
    break;
  case OP_SHIFT_RIGHT:
    if (is_constant(right) && right->op->bits >= 0 && right->op->bits < ANY_DIVISOR)
      facts->constancy =
          most(facts->constancy, least(least(first.contiguity, first.divisibility), (int)right->op->bits));
    break;
  case OP_AND: mask_along(left, right, axis, facts); break;
  case OP_LESS: facts->constancy = most(facts->constancy, run_between_multiples(left, right, axis)); break;
  case OP_LESS_EQUAL: facts->constancy = most(facts->constancy, run_between_multiples(right, left, axis)); break;
  default: break;
  }
}

static int binary_divisibility(const Op *op) {
  const Value *right = operand_of(op, 1);
  int first = operand_of(op, 0)->facts->divisibility;
  int second = right->facts->divisibility;
  int shift = is_constant(right) && right->op->bits >= 0 && right->op->bits < 64 ? (int)right->op->bits : -1;
  switch (op->code) {
  case OP_OFFSET: return least(first, second + step_bits(result_of(op)->type));
  case OP_MULTIPLY: return least(first + second, ANY_DIVISOR);
  case OP_AND: return most(first, second);
  case OP_SHIFT_LEFT: return least(first + most(shift, 0), ANY_DIVISOR);
  case OP_SHIFT_RIGHT: return shift < 0 ? 0 : most(first - shift, 0);
  case OP_DIVIDE: return is_constant(right) && is_power_of_two(right->op->bits) ? most(first - second, 0) : 0;
  default: return is_bool(result_of(op)->type) ? 0 : least(first, second);
  }
}

// Both of two values, each over runs in which the choice between them stays the same.
static Facts either_facts(const Value *first, const Value *second, const Value *choice) {
  Facts facts = {.divisibility = least(first->facts->divisibility, second->facts->divisibility)};
  for (int axis = 0; axis < first->type.shape.rank; axis++) {
    int steady = choice ? along(choice, axis).constancy : ANY_DIVISOR;
    int run = least(least(along(first, axis).contiguity, along(second, axis).contiguity), steady);
    facts.axes[axis] = (AxisFacts){run, least(divisibility_at(first, axis, run), divisibility_at(second, axis, run)),
                                   least(least(along(first, axis).constancy, along(second, axis).constancy), steady),
                                   most(along(first, axis).reach, along(second, axis).reach)};
  }
  return facts;
}

// Equal operands give equal results. Values that are loaded or scaled have none of their operands' runs.
static Facts elementwise_facts(const Op *op, Type type) {
  Facts facts = uniform_facts(type, 0);
  bool may_keep_runs = op->code != OP_LOAD && op->code != OP_MULTIPLY && op->code != OP_SHIFT_LEFT;
  FOR_EACH (operand, op->operands) {
    for (int axis = 0; axis < type.shape.rank; axis++) {
      AxisFacts *known = &facts.axes[axis];
      known->constancy = least(known->constancy, along(*operand, axis).constancy);
      if (may_keep_runs) known->reach = most(known->reach, along(*operand, axis).reach);
    }
  }
  return facts;
}

static Facts binary_facts(const Op *op, Type type) {
  Facts facts = elementwise_facts(op, type);
  if (is_float(operand_of(op, 0)->type) || (op->code != OP_OFFSET && is_pointer(operand_of(op, 0)->type))) return facts;
  facts.divisibility = binary_divisibility(op);
  for (int axis = 0; axis < type.shape.rank; axis++)
    binary_along(op, axis, &facts.axes[axis]);
  return facts;
}

static Facts cast_facts(const Op *op, Type type) {
  const Value *source = operand_of(op, 0);
  Facts facts = elementwise_facts(op, type);
  if (is_float(source->type) || is_float(type) || is_bool(source->type) || is_bool(type)) return facts;
  bool both_wide = element_bytes(type.element) >= 4 && element_bytes(source->type.element) >= 4;
  if (step_bits(type) == step_bits(source->type) && both_wide) return *source->facts;
  facts.divisibility = source->facts->divisibility;
  return facts;
}

// The facts of an axis that is cut into aligned pieces of 2^longest.
static AxisFacts shortened(const Value *value, int axis, int longest) {
  AxisFacts known = along(value, axis);
  int run = least(known.contiguity, longest);
  return (AxisFacts){run, divisibility_at(value, axis, run), least(known.constancy, longest),
                     least(known.reach, longest)};
}

// A run survives a reshape on the axis that has the same stride.
static Facts reshape_facts(const Value *source, Type type) {
  Facts facts = {.divisibility = source->facts->divisibility};
  Shape from = source->type.shape;
  for (int axis = 0; axis < type.shape.rank; axis++) {
    for (int old = 0; old < from.rank; old++) {
      if (from.sizes[old] == 1 || axis_stride(from, old) != axis_stride(type.shape, axis)) continue;
      facts.axes[axis] = shortened(source, old, trailing_zeros(type.shape.sizes[axis]));
    }
  }
  return facts;
}

static Facts spread_facts(const Op *op, Type type) {
  const Value *source = operand_of(op, 0);
  Facts facts = uniform_facts(type, source->facts->divisibility);
  for (int axis = 0; axis < source->type.shape.rank; axis++) {
    int old = op->code == OP_TRANSPOSE ? op->order[axis] : axis;
    if (source->type.shape.sizes[old] > 1) facts.axes[axis] = along(source, old);
  }
  return facts;
}

// A thread keeps the facts of its row.
static Facts enter_facts(const Value *source, Type type) {
  Facts facts = {.divisibility = source->facts->divisibility};
  for (int axis = 0; axis < type.shape.rank; axis++)
    facts.axes[axis] = along(source, axis + 1);
  return facts;
}

// An aligned, unbroken slice of a row keeps its runs.
static Facts pick_facts(const Op *op, Type type) {
  const Value *source = operand_of(op, 0);
  Facts facts = {.divisibility = ANY_DIVISOR};
  FOR_EACH (operand, op->operands)
    facts.divisibility = least(facts.divisibility, (*operand)->facts->divisibility);
  if (op->operands.count > 1 || type.shape.rank > 1 || !source->type.shape.rank) return facts;
  int count = element_count(type.shape);
  int last = source->type.shape.rank - 1;
  int aligned = trailing_zeros(op->picks[0]);
  for (int i = 1; i < count; i++)
    if (op->picks[i] != op->picks[0] + i) return facts;
  if (!type.shape.rank) {
    facts.divisibility = divisibility_at(source, last, aligned);
    return facts;
  }
  facts.axes[0] = shortened(source, last, least(aligned, trailing_zeros(count)));
  return facts;
}

// A remote pointer is a local one, its first operand, at the same offset in the block that its last operand names.
static Facts remote_facts(const Op *op) {
  const Value *local = operand_of(op, 0);
  return local->type.element.space == SPACE_SHARED ? either_facts(local, local, operand_of(op, op->operands.count - 1))
                                                   : no_facts();
}

static Facts parameter_facts(const Binding *binding, Type type) {
  enum { TABLE_ALIGNMENT = 8 };
  int64_t divisor = binding->kind == BINDING_ARRAY ? TABLE_ALIGNMENT : binding->divisor;
  int divisibility = divisor ? trailing_zeros(divisor) : 0;
  return uniform_facts(type, most(divisibility, step_bits(type)));
}

// A size that is no power of two is several runs, each of which starts one run's length after the last.
static Facts arange_facts(const Op *op, Type type) {
  int run = trailing_zeros(type.shape.sizes[0]);
  int start = trailing_zeros(op->start);
  int divisibility = is_power_of_two(type.shape.sizes[0]) ? start : least(start, run);
  return (Facts){{{run, divisibility, .reach = log2_floor(2 * type.shape.sizes[0] - 1)}}};
}

static Facts result_facts(const Inference *inference, const Op *op, Type type) {
  switch (op->code) {
  case OP_CONSTANT: return uniform_facts(type, is_float(type) ? 0 : trailing_zeros(op->bits));
  case OP_PARAMETER: return parameter_facts(inference->kernel->parameters.items[op->parameter], type);
  case OP_CAPTURE: return *captured_by(op)->facts;
  case OP_SHARED: return uniform_facts(type, trailing_zeros(op->allocation.alignment));
  case OP_ARANGE: return arange_facts(op, type);
  case OP_SELECT: return either_facts(operand_of(op, 1), operand_of(op, 2), operand_of(op, 0));
  case OP_CAST:
  case OP_BITCAST: return cast_facts(op, type);
  case OP_HINT: return hinted_facts(op, inference->hints);
  case OP_CHECK_SIGN: return *operand_of(op, 0)->facts;
  case OP_RESHAPE: return reshape_facts(operand_of(op, 0), type);
  case OP_BROADCAST:
  case OP_TRANSPOSE: return spread_facts(op, type);
  case OP_ENTER: return enter_facts(operand_of(op, 0), type);
  case OP_PICK: return pick_facts(op, type);
  case OP_LOAD: return is_volatile(op) ? no_facts() : elementwise_facts(op, type);
  case OP_MAP_PTX: return type.element.space == SPACE_CLUSTER && op->operands.count ? remote_facts(op) : no_facts();
  default: break;
  }
  if (op->code >= OP_ADD && op->code <= OP_OFFSET) return binary_facts(op, type);
  return has_trait(op, TRAIT_ARITHMETIC) ? elementwise_facts(op, type) : no_facts();
}

static bool same_facts(const Facts *first, const Facts *second) {
  return first->divisibility == second->divisibility && first->interval.lowest == second->interval.lowest &&
         first->interval.highest == second->interval.highest && !memcmp(first->axes, second->axes, sizeof first->axes);
}

// Returns whether the facts changed. What holds at every element of some axis holds for the whole value.
static bool set_facts(const Inference *inference, Value *value, Facts facts, Interval interval) {
  AxisFacts *end = facts.axes + value->type.shape.rank;
  for (const AxisFacts *known = facts.axes; known < end; known++)
    if (!known->contiguity) facts.divisibility = most(facts.divisibility, known->divisibility);
  for (AxisFacts *known = facts.axes; known < end; known++) {
    known->divisibility = most(known->divisibility, facts.divisibility);
    known->reach = most(known->reach, known->contiguity);
  }
  facts.interval = interval;
  if (value->facts && same_facts(value->facts, &facts)) return false;
  value->facts = arena_copy(inference->arena, &facts, sizeof facts);
  return true;
}

static bool receive(const Inference *inference, const Op *jump, Value *receiver, const Value *given) {
  Interval next = given->facts->interval;
  if (!receiver->facts) return set_facts(inference, receiver, *given->facts, next);
  Interval known = receiver->facts->interval;
  Interval both = jump->code == OP_REPEAT ? widen_interval(known, next, receiver->type, inference->presumption)
                                          : join_intervals(known, next);
  return set_facts(inference, receiver, either_facts(receiver, given, NULL), both);
}

// Returns whether the facts of what a jump passes changed. Nothing is known inside or after a reduction or a scan.
static bool infer_op(const Inference *inference, const Op *op) {
  bool changed = false;
  const Values *receivers = op->target && has_trait(op->target, TRAIT_REMOVABLE) ? NULL : receivers_of(op);
  for (size_t i = 0; receivers && i < receivers->count; i++)
    changed |= receive(inference, op, receivers->items[i], operand_of(op, i));
  if (op->regions[0] && !has_trait(op, TRAIT_REMOVABLE)) return changed;
  FOR_EACH (result, op->results) {
    Type type = (*result)->type;
    set_facts(inference, *result, result_facts(inference, op, type),
              result_interval(inference->kernel, op, type, inference->presumption));
  }
  if (op->regions[0])
    FOR_EACH (argument, op->regions[0]->arguments)
      set_facts(inference, *argument, no_facts(), whole_interval((*argument)->type));
  return changed;
}

void infer_facts_presuming(Job *job, Kernel *kernel, Presumption presumption) {
  Inference inference = {job->arena, kernel, presumption};
  Ops ops = all_ops(job->arena, &kernel->body);
  FOR_EACH (op, ops) {
    if ((*op)->code == OP_HINT) PUSH(job->arena, inference.hints, *op);
    const Values *receivers = receivers_of(*op);
    if (receivers)
      FOR_EACH (receiver, *receivers)
        (*receiver)->facts = NULL;
  }
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (op, ops)
      changed |= infer_op(&inference, *op) && (*op)->code == OP_REPEAT;
  }
}

void infer_facts(Job *job, Kernel *kernel) {
  infer_facts_presuming(job, kernel, PRESUME_NOTHING);
}

int widest_access(const Op *access, int axis) {
  const Value *pointer = operand_of(access, ACCESS_POINTER);
  int step = step_bits(pointer->type);
  int run = least(along(pointer, axis).contiguity, WIDEST_ACCESS_BITS - step);
  run = least(run, along(operand_of(access, ACCESS_MASK), axis).constancy);
  while (run > 0 && divisibility_at(pointer, axis, run) < run + step)
    run--;
  return run;
}

uint32_t constant_bits(const Value *value) {
  uint32_t bits = 0;
  for (int axis = 0; is_spread(value->type) && axis < value->type.shape.rank; axis++)
    bits |= ((1U << along(value, axis).constancy) - 1) * axis_stride(value->type.shape, axis);
  return bits;
}
