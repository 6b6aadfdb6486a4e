// The largest workspace that a kernel can need while its sizes stay within bounds.
//
// Sizes need not grow with the dimensions, and guards switch variants, so the largest call does not tell. Each
// variant's programs are run on intervals instead, which can only overestimate. Boxes of dimensions are then halved,
// the worst first, which drops those where a guard fails and tightens the rest.
#include "dispatch/dispatch.h"
#include "dispatch/intervals.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_BOUNDS = 16, MOST_BOXES = 256 };

typedef struct {
  Interval ranges[MOST_BOUNDS];
  int64_t ceiling; // Of the workspace anywhere in the box; 0 if no call in it can take the variant.
} Box;

// What may be true of a call of one specialisation: the outermost kernel's, or a callee's.
typedef struct {
  const BundleSpecialisation *specialisation;
  uint64_t derived; // A bit for each dimension that can only take its default.
  Interval slots[SLOT_COUNT];
} Scope;

typedef struct {
  const BundleModel *model;
  const Context *context;
  const tilecast_bound *bounds;
  size_t bound_count;
  int bound_slots[MOST_BOUNDS]; // In the specialisation in hand; -1 where it lacks the name.
  bool known[MOST_BOUNDS];      // Some specialisation has the name.
  const Program *unbounded;
  bool out_of_memory;
  Scope scope;
  Box boxes[MOST_BOXES];
} Search;

static Interval run(Search *search, Scope *scope, const Program *program) {
  return evaluate_interval(scope->slots, program, &search->out_of_memory);
}

// Knows the GPU, and nothing of the call.
static void start_scope(const Search *search, Scope *scope, const BundleSpecialisation *specialisation) {
  const Gpu *gpu = &search->context->gpu;
  *scope = (Scope){specialisation};
  scope->slots[SLOT_MULTIPROCESSORS] = point(gpu->multiprocessors);
  scope->slots[SLOT_SHARED_LIMIT] = point(gpu->shared_limit);
  scope->slots[SLOT_CAPABILITY] = point(gpu->capability);
  for (size_t i = 0; i < specialisation->dimensions.count; i++) {
    scope->slots[SLOT_DIMENSIONS + i] = NATURAL;
    if (program_given(&specialisation->dimensions.items[i].default_value)) scope->derived |= UINT64_C(1) << i;
  }
  for (size_t i = 0; i < specialisation->arguments.count; i++) {
    const BundleArgument *argument = &specialisation->arguments.items[i];
    Interval scalar = argument->dtype.code == TILECAST_BOOL ? (Interval){0, 1} : ANY;
    scope->slots[SLOT_ARGUMENTS + i] = argument->kind == TILECAST_LIST ? NATURAL : scalar;
    FOR_ITEMS (axis, argument->axes)
      if (axis->kind == AXIS_DIMENSION) scope->derived &= ~(UINT64_C(1) << axis->dimension);
  }
}

static void derive_dimensions(Search *search, Scope *scope) {
  for (size_t i = 0; i < scope->specialisation->dimensions.count; i++)
    if (scope->derived >> i & 1)
      scope->slots[SLOT_DIMENSIONS + i] = run(search, scope, &scope->specialisation->dimensions.items[i].default_value);
}

// The size along one axis of the tensor that a call passes, if it passes one.
static Interval passed_size(Search *search, Scope *caller, const BundlePass *pass, size_t axis) {
  if (pass->kind == PASS_PIECE && axis < pass->shape.count) return run(search, caller, &pass->shape.items[axis]);
  if (pass->kind != PASS_ARGUMENT) return NATURAL;
  const BundleArgument *argument = &caller->specialisation->arguments.items[pass->index];
  if (axis >= argument->axes.count) return NATURAL;
  const BundleAxis *declared = &argument->axes.items[axis];
  if (declared->kind == AXIS_DIMENSION) return caller->slots[SLOT_DIMENSIONS + declared->dimension];
  return declared->kind == AXIS_EXPRESSION ? run(search, caller, &declared->size) : NATURAL;
}

static bool is_always_passed(const Scope *caller, const BundlePass *pass) {
  if (pass->kind != PASS_ARGUMENT) return pass->kind == PASS_PIECE;
  return caller->specialisation->arguments.items[pass->index].presence == TILECAST_REQUIRED;
}

// A callee's dimension is the size of some tensor that is passed, or its default if the call may pass none.
static Interval passed_dimension(Search *search, Scope *caller, const BundleLaunch *call, Scope *callee, size_t index) {
  Interval certain = NATURAL, possible = NOTHING;
  bool is_certain = false;
  for (size_t i = 0; i < call->passes.count; i++) {
    const BundlePass *pass = &call->passes.items[i];
    const BundleArgument *argument = &callee->specialisation->arguments.items[i];
    for (size_t axis = 0; axis < argument->axes.count && pass->kind != PASS_NOTHING; axis++) {
      const BundleAxis *declared = &argument->axes.items[axis];
      if (declared->kind != AXIS_DIMENSION || declared->dimension != index) continue;
      bool is_joined = argument->strides == STRIDES_SPLIT_ROWS && axis + 1 == argument->axes.count;
      Interval size = is_joined ? NATURAL : passed_size(search, caller, pass, axis);
      possible = interval_hull(possible, size);
      if (!is_always_passed(caller, pass)) continue;
      is_certain = true;
      certain = (Interval){greater(certain.low, size.low), lesser(certain.high, size.high)};
    }
  }
  if (is_certain) return certain;
  return interval_hull(possible, run(search, callee, &callee->specialisation->dimensions.items[index].default_value));
}

static bool is_dispatched(const Search *search, const BundleSpecialisation *specialisation, size_t variant) {
  const VariantState *state = &search->context->variants[specialisation->first_variant + variant];
  return state->offered && state->readiness <= VARIANT_READY;
}

static int64_t variant_ceiling(Search *search, Scope *scope, const BundleVariant *variant);

static int64_t call_ceiling(Search *search, Scope *caller, const BundleLaunch *call) {
  if (program_given(&call->condition) && !may_be_true(run(search, caller, &call->condition))) return 0;
  const BundleSpecialisation *signature = search->model->kernels.items[call->callee].specialisations.items;
  Scope callee;
  start_scope(search, &callee, signature);
  for (size_t i = 0; i < call->passes.count; i++) {
    const BundlePass *pass = &call->passes.items[i];
    Interval *slot = &callee.slots[SLOT_ARGUMENTS + i];
    if (pass->kind == PASS_INTEGER) *slot = run(search, caller, &pass->value);
    if (pass->kind == PASS_NOTHING) *slot = point(signature->arguments.items[i].absent_value);
    if (pass->kind == PASS_ARGUMENT) *slot = caller->slots[SLOT_ARGUMENTS + pass->index];
  }
  for (size_t i = 0; i < signature->dimensions.count; i++)
    callee.slots[SLOT_DIMENSIONS + i] = passed_dimension(search, caller, call, &callee, i);
  int64_t most = 0;
  for (size_t i = 0; i < signature->variants.count; i++)
    if (is_dispatched(search, signature, i))
      most = greater(most, variant_ceiling(search, &callee, &signature->variants.items[i]));
  return most;
}

static int64_t spaced(int64_t bytes) {
  return saturated(CODE_ADD, bytes, (int64_t)spacing_gap((size_t)bytes));
}

// Mirrors the layout that dispatch gives a workspace. It is 0 if no call in the scope can take the variant.
static int64_t variant_ceiling(Search *search, Scope *scope, const BundleVariant *variant) {
  FOR_ITEMS (requirement, scope->specialisation->requirements)
    if (!may_be_true(run(search, scope, &requirement->condition))) return 0;
  FOR_ITEMS (condition, variant->conditions)
    if (!may_be_true(run(search, scope, condition))) return 0;
  int64_t total = 0;
  FOR_ITEMS (piece, variant->workspace) {
    int64_t bytes = run(search, scope, &piece->bytes).high;
    if (bytes == INT64_MAX) search->unbounded = &piece->bytes;
    if (bytes > 0) total = saturated(CODE_ADD, spaced(total), bytes);
  }
  if (!variant->has_calls) return total;
  int64_t slack = total ? WORKSPACE_SLACK : 0;
  FOR_ITEMS (step, variant->launches) {
    int64_t bytes = step->is_call ? call_ceiling(search, scope, step) : 0;
    if (bytes > 0) total = saturated(CODE_ADD, spaced(total), bytes);
  }
  return saturated(CODE_ADD, total, slack);
}

static int64_t ceiling_of(Search *search, const BundleVariant *variant, const Box *box) {
  for (size_t i = 0; i < search->bound_count; i++)
    if (search->bound_slots[i] >= 0) search->scope.slots[search->bound_slots[i]] = box->ranges[i];
  derive_dimensions(search, &search->scope);
  return variant_ceiling(search, &search->scope, variant);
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
  for (size_t i = 0; i < search->bound_count; i++)
    boxes->ranges[i] = (Interval){0, search->bounds[i].highest};
  boxes->ceiling = ceiling_of(search, variant, boxes);
  for (size_t count = 1;; count++) {
    Box *worst = boxes;
    for (Box *box = boxes; box < boxes + count; box++)
      worst = box->ceiling >= worst->ceiling ? box : worst;
    if (worst->ceiling <= enough || count == MOST_BOXES || !halve(search, variant, worst, &boxes[count]))
      return greater(worst->ceiling, enough);
  }
}

static void name_slot(Search *search, const char *name, int slot) {
  for (size_t i = 0; i < search->bound_count; i++) {
    if (strcmp(name, search->bounds[i].name) != 0) continue;
    search->bound_slots[i] = slot;
    search->known[i] = true;
    if (slot < SLOT_ARGUMENTS) search->scope.derived &= ~(UINT64_C(1) << (slot - SLOT_DIMENSIONS));
  }
}

static void enter_specialisation(Search *search, const BundleSpecialisation *specialisation) {
  start_scope(search, &search->scope, specialisation);
  for (size_t i = 0; i < search->bound_count; i++)
    search->bound_slots[i] = -1;
  for (size_t i = 0; i < specialisation->dimensions.count; i++)
    name_slot(search, specialisation->dimensions.items[i].name, SLOT_DIMENSIONS + (int)i);
  for (size_t i = 0; i < specialisation->arguments.count; i++) {
    const BundleArgument *argument = &specialisation->arguments.items[i];
    if (argument->kind == TILECAST_LIST || argument->kind == TILECAST_INTEGER)
      name_slot(search, argument->name, SLOT_ARGUMENTS + (int)i);
  }
}

static tilecast_status bound_kernel(Search *search, const BundleKernel *kernel, size_t *bytes) {
  int64_t most = 0;
  FOR_ITEMS (specialisation, kernel->specialisations) {
    enter_specialisation(search, specialisation);
    for (size_t i = 0; i < specialisation->variants.count && most < INT64_MAX; i++)
      if (is_dispatched(search, specialisation, i))
        most = bound_variant(search, &specialisation->variants.items[i], most);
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
  search->model = &kernel->bundle->model;
  search->context = context;
  search->bounds = bounds;
  search->bound_count = bound_count;
  tilecast_status status = bound_kernel(search, kernel->model, bytes);
  free(search);
  return status;
}
