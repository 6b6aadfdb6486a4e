// The largest workspace that a kernel can need while its sizes stay within bounds.
//
// Sizes need not grow with the dimensions, and guards switch variants, so the largest call does not tell. Each
// variant's programs are run on intervals instead, which can only overestimate. Boxes of dimensions are then halved,
// the worst first, which drops those where a guard fails and tightens the rest.
#include "dispatch/dispatch.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BOUNDS = 16, MOST_BOXES = 256 };

// The ends of int64_t stand for no bound. It is empty when low > high.
typedef struct {
  int64_t low, high;
} Interval;

static const Interval ANY = {INT64_MIN, INT64_MAX}, NATURAL = {0, INT64_MAX}, NOTHING = {INT64_MAX, INT64_MIN};

static int64_t lesser(int64_t first, int64_t second) {
  return first < second ? first : second;
}
static int64_t greater(int64_t first, int64_t second) {
  return first > second ? first : second;
}
static Interval point(int64_t value) {
  return (Interval){value, value};
}
static bool is_empty(Interval range) {
  return range.low > range.high;
}
static Interval hull(Interval first, Interval second) {
  if (is_empty(first) || is_empty(second)) return is_empty(first) ? second : first;
  return (Interval){lesser(first.low, second.low), greater(first.high, second.high)};
}
static bool may_be_zero(Interval range) {
  return range.low <= 0 && range.high >= 0;
}
static bool may_be_true(Interval range) {
  return !is_empty(range) && (range.low || range.high);
}

// A result that overflows is refused at dispatch, so the nearest end bounds those that do not.
static int64_t saturated(Opcode opcode, int64_t left, int64_t right) {
  int64_t result = 0;
  bool shrinks = opcode == CODE_DIVIDE || opcode == CODE_CDIV || opcode == CODE_SHIFT_RIGHT || opcode == CODE_ADD ||
                 opcode == CODE_SUBTRACT;
  if (left == INT64_MAX && shrinks) return left; // What has no bound still has none.
  if (!checked_arithmetic(opcode, left, right, &result)) return result;
  bool negative = opcode == CODE_MULTIPLY ? (left < 0) != (right < 0) : left < 0;
  if (opcode == CODE_SUBTRACT) negative = right > 0;
  return negative ? INT64_MIN : INT64_MAX;
}

// For an operation that is monotonic in each operand while the other is fixed.
static Interval corners(Opcode opcode, Interval left, Interval right) {
  Interval result = NOTHING;
  for (int i = 0; i < 4 && !is_empty(left) && !is_empty(right); i++)
    result = hull(result, point(saturated(opcode, i & 1 ? left.high : left.low, i & 2 ? right.high : right.low)));
  return result;
}

static Interval at_least(Interval range, int64_t low) {
  return (Interval){greater(range.low, low), range.high};
}

static Interval apply(Opcode opcode, Interval left, Interval right) {
  int64_t exact = 0;
  if (left.low == left.high && right.low == right.high)
    return checked_arithmetic(opcode, left.low, right.low, &exact) ? NOTHING : point(exact);
  bool natural = left.low >= 0 && right.low >= 0, apart = left.high < right.low || right.high < left.low;
  switch (opcode) {
  case CODE_DIVIDE:
  case CODE_CDIV:
    if (right.low >= 0) return corners(opcode, left, at_least(right, 1));
    return left.low >= 0 ? (Interval){-left.high, left.high} : ANY;
  case CODE_MODULO: return right.low >= 0 ? (Interval){0, right.high - (right.high < INT64_MAX)} : ANY;
  case CODE_POWER: return natural && left.low > 0 ? corners(opcode, left, right) : ANY;
  case CODE_SHIFT_LEFT:
  case CODE_SHIFT_RIGHT: return corners(opcode, left, at_least(right, 0));
  case CODE_LOG2: return corners(opcode, at_least(left, 1), right);
  case CODE_AND: return left.low >= 0 ? (Interval){0, left.high} : right.low >= 0 ? (Interval){0, right.high} : ANY;
  case CODE_OR:
  case CODE_XOR:
  case CODE_GCD: return natural ? (Interval){0, saturated(CODE_ADD, left.high, right.high)} : ANY;
  case CODE_EQUAL: return (Interval){0, !apart};
  case CODE_NOT_EQUAL: return (Interval){apart, 1};
  default: return corners(opcode, left, right);
  }
}

static Interval property(Opcode opcode) {
  switch (opcode) {
  case CODE_PRESENT:
  case CODE_ALIGNED:
  case CODE_CONTIGUOUS: return (Interval){0, 1};
  case CODE_RANK: return (Interval){0, TILECAST_MAX_RANK};
  case CODE_ELEMENT_BYTES: return (Interval){0, 16};
  case CODE_SIZE:
  case CODE_NUMEL: return NATURAL;
  default: return ANY;
  }
}

typedef struct {
  Interval ranges[MOST_BOUNDS];
  int64_t ceiling; // Of the workspace anywhere in the box; 0 if no call in it can take the variant.
} Box;

typedef struct {
  const tilecast_bound *bounds;
  size_t bound_count;
  int bound_slots[MOST_BOUNDS]; // In the specialisation in hand; -1 where it lacks the name.
  bool known[MOST_BOUNDS];      // Some specialisation has the name.
  const BundleSpecialisation *specialisation;
  uint64_t derived; // A bit for each dimension that can only take its default.
  const Program *unbounded;
  bool out_of_memory;
  Interval slots[SLOT_COUNT];
  Box boxes[MOST_BOXES];
} Search;

// Gives the accumulator after one instruction. A jump adds what takes it to `arrivals`, which begins at the next one.
static Interval step(Search *search, const Bytecode *code, Interval value, Interval *arrivals) {
  Interval operand = code->from_slot ? search->slots[code->operand] : point(code->operand);
  if (code->opcode == CODE_LOAD) return operand;
  if (code->opcode < CODE_STORE) return is_empty(operand) ? NOTHING : apply(code->opcode, value, operand);
  if (code->opcode == CODE_STORE) return search->slots[code->operand] = value;
  if (code->opcode > CODE_LOOP) return property(code->opcode);
  Interval zero = may_be_zero(value) ? point(0) : NOTHING, other = {value.low + !value.low, value.high - !value.high};
  Interval taken = value, untaken = NOTHING;
  if (code->opcode == CODE_LOOP) { // Lists are not modelled, so a loop may give anything.
    for (int64_t i = 1; i <= code->operand; i++)
      if (code[i].opcode == CODE_STORE) search->slots[code[i].operand] = ANY;
    taken = ANY;
  } else if (code->opcode != CODE_JUMP) {
    taken = code->opcode == CODE_JUMP_IF_ZERO ? zero : other;
    untaken = code->opcode == CODE_JUMP_IF_ZERO ? other : zero;
  }
  arrivals[code->operand] = hull(arrivals[code->operand], taken);
  return untaken;
}

// One pass is enough, since jumps go forward and an arm overwrites no temporary that is in use around it.
static Interval run(Search *search, const Program *program) {
  size_t count = program->code.count;
  Interval *arrivals = calloc(count + 1, sizeof *arrivals), value = point(0);
  search->out_of_memory |= !arrivals;
  if (!arrivals) return ANY;
  for (size_t i = 0; i <= count; i++) arrivals[i] = NOTHING;
  for (size_t i = 0; i < count; i++) {
    if (!is_empty(value)) value = step(search, &program->code.items[i], value, arrivals + i + 1);
    value = hull(value, arrivals[i + 1]);
  }
  free(arrivals);
  return value;
}

static void enter_box(Search *search, const Box *box) {
  for (size_t i = 0; i < search->bound_count; i++)
    if (search->bound_slots[i] >= 0) search->slots[search->bound_slots[i]] = box->ranges[i];
  for (size_t i = 0; i < search->specialisation->dimensions.count; i++)
    if (search->derived >> i & 1)
      search->slots[SLOT_DIMENSIONS + i] = run(search, &search->specialisation->dimensions.items[i].default_value);
}

static int64_t ceiling_of(Search *search, const BundleVariant *variant, const Box *box) {
  enter_box(search, box);
  FOR_ITEMS (requirement, search->specialisation->requirements)
    if (!may_be_true(run(search, &requirement->condition))) return 0;
  FOR_ITEMS (condition, variant->conditions)
    if (!may_be_true(run(search, condition))) return 0;
  int64_t total = 0;
  FOR_ITEMS (piece, variant->workspace) {
    int64_t bytes = run(search, &piece->bytes).high;
    if (bytes == INT64_MAX) search->unbounded = &piece->bytes;
    if (bytes > 0) total = saturated(CODE_ADD, saturated(CODE_ADD, total, -total & (WORKSPACE_SPACING - 1)), bytes);
  }
  return total;
}

// Halves the range that lowers the ceilings most, or else the widest. False if the box is a single point.
static bool halve(Search *search, const BundleVariant *variant, Box *box, Box *other) {
  Box whole = *box;
  double least = 0;
  int64_t widest = 0;
  for (size_t i = 0; i < search->bound_count; i++) {
    int64_t width = whole.ranges[i].high - whole.ranges[i].low;
    if (!width || search->bound_slots[i] < 0) continue;
    Box lower = whole, upper = whole;
    lower.ranges[i].high = whole.ranges[i].low + width / 2;
    upper.ranges[i].low = lower.ranges[i].high + 1;
    lower.ceiling = ceiling_of(search, variant, &lower);
    upper.ceiling = ceiling_of(search, variant, &upper);
    double sum = (double)lower.ceiling + (double)upper.ceiling;
    if (widest && (sum > least || (sum == least && width <= widest))) continue;
    least = sum;
    widest = width;
    *box = lower;
    *other = upper;
  }
  return widest != 0;
}

// Stops early once the variant is known to need no more than `enough`.
static int64_t bound_variant(Search *search, const BundleVariant *variant, int64_t enough) {
  Box *boxes = search->boxes;
  for (size_t i = 0; i < search->bound_count; i++) boxes->ranges[i] = (Interval){0, search->bounds[i].highest};
  boxes->ceiling = ceiling_of(search, variant, boxes);
  for (size_t count = 1;; count++) {
    Box *worst = boxes;
    for (Box *box = boxes; box < boxes + count; box++) worst = box->ceiling >= worst->ceiling ? box : worst;
    if (worst->ceiling <= enough || count == MOST_BOXES || !halve(search, variant, worst, &boxes[count]))
      return greater(worst->ceiling, enough);
  }
}

static void name_slot(Search *search, const char *name, int slot) {
  for (size_t i = 0; i < search->bound_count; i++) {
    if (strcmp(name, search->bounds[i].name) != 0) continue;
    search->bound_slots[i] = slot;
    search->known[i] = true;
    if (slot < SLOT_ARGUMENTS) search->derived &= ~(UINT64_C(1) << (slot - SLOT_DIMENSIONS));
  }
}

static void enter_specialisation(Search *search, const BundleSpecialisation *specialisation) {
  search->specialisation = specialisation;
  search->derived = 0;
  for (size_t i = 0; i < search->bound_count; i++) search->bound_slots[i] = -1;
  for (size_t i = 0; i < specialisation->dimensions.count; i++) {
    search->slots[SLOT_DIMENSIONS + i] = NATURAL;
    search->derived |= (uint64_t)program_given(&specialisation->dimensions.items[i].default_value) << i;
    name_slot(search, specialisation->dimensions.items[i].name, SLOT_DIMENSIONS + (int)i);
  }
  for (size_t i = 0; i < specialisation->arguments.count; i++) {
    const BundleArgument *argument = &specialisation->arguments.items[i];
    Interval scalar = argument->dtype.code == TILECAST_BOOL ? (Interval){0, 1} : ANY;
    search->slots[SLOT_ARGUMENTS + i] = argument->kind == TILECAST_LIST ? NATURAL : scalar;
    if (argument->kind == TILECAST_LIST || argument->kind == TILECAST_INTEGER)
      name_slot(search, argument->name, SLOT_ARGUMENTS + (int)i);
    FOR_ITEMS (axis, argument->axes)
      if (axis->kind == AXIS_DIMENSION && axis->dimension < MOST_DIMENSIONS)
        search->derived &= ~(UINT64_C(1) << axis->dimension);
  }
}

static tilecast_status bound_kernel(Search *search, const BundleKernel *kernel, const Context *context, size_t *bytes) {
  search->slots[SLOT_MULTIPROCESSORS] = point(context->gpu.multiprocessors);
  search->slots[SLOT_SHARED_LIMIT] = point(context->gpu.shared_limit);
  search->slots[SLOT_CAPABILITY] = point(context->gpu.capability);
  int64_t most = 0;
  FOR_ITEMS (specialisation, kernel->specialisations) {
    enter_specialisation(search, specialisation);
    for (size_t i = 0; i < specialisation->variants.count && most < INT64_MAX; i++) {
      const VariantState *state = &context->variants[specialisation->first_variant + i];
      if (state->offered && state->readiness <= VARIANT_READY)
        most = bound_variant(search, &specialisation->variants.items[i], most);
    }
  }
  if (search->out_of_memory) return REFUSE_NO_MEMORY();
  for (size_t i = 0; i < search->bound_count; i++)
    if (!search->known[i])
      return REFUSE(TILECAST_ERROR_NOT_FOUND, "%s: no dimension, integer scalar or list is named '%s'", kernel->name,
                    search->bounds[i].name);
  if (most == INT64_MAX)
    return REFUSE(TILECAST_ERROR_ARGUMENT,
                  "%s: these bounds do not limit a workspace of `%s` bytes; bound every size that it depends on",
                  kernel->name, search->unbounded ? search->unbounded->text : "2 ** 63");
  *bytes = (size_t)most;
  return TILECAST_OK;
}

tilecast_status tilecast_workspace_bound(const tilecast_kernel *kernel, const tilecast_bound *bounds,
                                         size_t bound_count, size_t *bytes) {
  if (!kernel || !bytes || (bound_count && !bounds) || bound_count > MOST_BOUNDS)
    return REFUSE(TILECAST_ERROR_ARGUMENT, "expected a kernel, at most %d bounds and a place for the size",
                  MOST_BOUNDS);
  for (size_t i = 0; i < bound_count; i++)
    if (!bounds[i].name || bounds[i].highest < 0)
      return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: bound %zu has no name or is negative", kernel->model->name, i);
  Context *context;
  TRY(current_context(kernel->bundle, NULL, &context));
  Search *search = calloc(1, sizeof *search);
  if (!search) return REFUSE_NO_MEMORY();
  search->bounds = bounds;
  search->bound_count = bound_count;
  tilecast_status status = bound_kernel(search, kernel->model, context, bytes);
  free(search);
  return status;
}
