// Holds the analyses of integers and addresses to a brute-force evaluation of random expressions.
#include "compiler/analysis/addresses.h"
#include "compiler/ir/builder.h"
#include "rig.h"

enum { ROUNDS = 4000, STEPS = 24, ROWS = 4, COLUMNS = 16, COUNT = ROWS * COLUMNS, PARAMETERS = 3 };

// A value, with its elements for one choice of the parameters.
typedef struct {
  Value *value;
  int64_t elements[COUNT];
} Known;

typedef struct {
  Builder builder;
  Random random;
  VECTOR(Known) known;
} World;

static const Shape SHAPE = {2, {ROWS, COLUMNS}};
static const int64_t NUMBERS[] = {
    0, 1, 2, 3, 4, 7, 8, 12, 16, 24, 48, 64, -1, -4, -16, -32, -256, INT32_MAX, INT32_MIN, INT32_MAX - 7, 0x40000000};
static const DType DTYPES[] = {DTYPE_I32, DTYPE_I32, DTYPE_I64, DTYPE_U32, DTYPE_I16, DTYPE_I8, DTYPE_U8};

#define PICK(world, items) ((items)[random_between(&(world)->random, 0, COUNT_OF(items) - 1)])

static int64_t wrapped(Type type, uint64_t bits) {
  int unused = is_pointer(type) ? 0 : 64 - dtype_bits(type.element.dtype);
  return is_signed(type) ? (int64_t)(bits << unused) >> unused : (int64_t)(bits << unused >> unused);
}

static Known keep(World *world, Known known) {
  for (int i = 0; i < COUNT; i++)
    known.elements[i] = wrapped(known.value->type, known.elements[i]);
  PUSH(world->builder.job->arena, world->known, known);
  return known;
}

static Known uniform(Value *value, int64_t number) {
  Known known = {value};
  for (int i = 0; i < COUNT; i++)
    known.elements[i] = number;
  return known;
}

static Known constant(World *world, Element element, int64_t number) {
  return keep(world, uniform(build_constant(&world->builder, (Type){element, SHAPE}, number), number));
}

static Known parameter(World *world, Binding binding, int64_t number) {
  Builder *builder = &world->builder;
  Element element = {binding.dtype, binding.kind == BINDING_POINTER ? SPACE_GLOBAL : SPACE_NONE};
  Value *value = build(builder, OP_PARAMETER, (Type){element}, NULL, 0);
  value->op->parameter = (int)builder->kernel->parameters.count;
  PUSH(builder->job->arena, builder->kernel->parameters, arena_copy(builder->job->arena, &binding, sizeof binding));
  return uniform(build_broadcast(builder, value, SHAPE), number);
}

// A range along one axis, or along both by a reshape.
static void add_range(World *world, Shape shape, int divisor) {
  Builder *builder = &world->builder;
  int count = element_count(shape);
  Value *range = build(builder, OP_ARANGE, (Type){{DTYPE_I32}, {1, {count}}}, NULL, 0);
  range->op->start = PICK(world, ((int[]){0, 0, 0, 4, 16, 3}));
  Known known = {build_broadcast(builder, build_reshape(builder, range, shape), SHAPE)};
  for (int i = 0; i < COUNT; i++)
    known.elements[i] = range->op->start + i / divisor % count;
  keep(world, known);
}

static Known converted(World *world, Known known, Element element) {
  known.value = build_cast(&world->builder, known.value, element);
  return keep(world, known);
}

static Known any_known(World *world) {
  return world->known.items[random_between(&world->random, 0, (int64_t)world->known.count - 1)];
}

// False where the result is undefined.
static bool evaluate(OpCode code, Type type, int64_t left, int64_t right, int64_t *result) {
  bool divides = code == OP_DIVIDE || code == OP_REMAINDER, shifts = code == OP_SHIFT_LEFT || code == OP_SHIFT_RIGHT;
  if ((divides && (!right || right == -1)) || (shifts && (right < 0 || right >= dtype_bits(type.element.dtype))))
    return false;
  uint64_t first = left, second = right;
  const uint64_t results[OP_COUNT] = {
      [OP_ADD] = first + second,
      [OP_SUBTRACT] = first - second,
      [OP_MULTIPLY] = first * second,
      [OP_DIVIDE] = divides ? left / right : 0,
      [OP_REMAINDER] = divides ? left % right : 0,
      [OP_AND] = first & second,
      [OP_OR] = first | second,
      [OP_XOR] = first ^ second,
      [OP_SHIFT_LEFT] = shifts ? first << right : 0,
      [OP_SHIFT_RIGHT] = shifts ? left >> right : 0,
      [OP_MINIMUM] = left < right ? left : right,
      [OP_MAXIMUM] = left < right ? right : left,
      [OP_LESS] = left < right,
      [OP_LESS_EQUAL] = left <= right,
      [OP_EQUAL] = left == right,
      [OP_NOT_EQUAL] = left != right,
  };
  *result = (int64_t)results[code];
  return true;
}

static void add_selection(World *world, Known condition) {
  Known chosen = any_known(world);
  if (is_bool(chosen.value->type)) return;
  Known other = converted(world, any_known(world), chosen.value->type.element);
  chosen.value = build_select(&world->builder, condition.value, chosen.value, other.value);
  for (int i = 0; i < COUNT; i++)
    if (!condition.elements[i]) chosen.elements[i] = other.elements[i];
  keep(world, chosen);
}

static void add_operation(World *world) {
  Known left = any_known(world), result;
  if (is_bool(left.value->type)) {
    add_selection(world, left);
    return;
  }
  if (random_uniform(&world->random) < 0.15) left = converted(world, left, (Element){PICK(world, DTYPES)});
  Element element = left.value->type.element;
  Known right = random_uniform(&world->random) < 0.5 ? constant(world, element, PICK(world, NUMBERS))
                                                     : converted(world, any_known(world), element);
  OpCode code = random_uniform(&world->random) < 0.3 ? OP_ADD : random_between(&world->random, OP_ADD, OP_NOT_EQUAL);
  for (int i = 0; i < COUNT; i++)
    if (!evaluate(code, left.value->type, left.elements[i], right.elements[i], &result.elements[i])) return;
  result.value = build_binary(&world->builder, code, left.value, right.value);
  keep(world, result);
}

static Known address(World *world, Known base, Known offsets) {
  if (is_bool(offsets.value->type)) return base;
  base.value = build_binary(&world->builder, OP_OFFSET, base.value, offsets.value);
  for (int i = 0; i < COUNT; i++)
    base.elements[i] = (int64_t)(base.elements[i] + (uint64_t)offsets.elements[i] * 2);
  return base;
}

static bool is_multiple(int64_t number, int bits) {
  return !((uint64_t)number & ((1ULL << bits) - 1));
}

static const char *broken_fact(const Known *known) {
  const Facts *facts = known->value->facts;
  bool pointer = is_pointer(known->value->type);
  for (int i = 0; i < COUNT; i++) {
    int64_t element = known->elements[i];
    if (!is_multiple(element, facts->divisibility)) return "divisibility";
    if (!pointer && (element < facts->interval.lowest || element > facts->interval.highest)) return "interval";
    for (int axis = 0; axis < SHAPE.rank; axis++) {
      AxisFacts along = facts->axes[axis];
      int stride = axis_stride(SHAPE, axis);
      int position = i / stride % SHAPE.sizes[axis];
      int in_run = position % (1 << along.contiguity);
      int in_constant = position % (1 << along.constancy);
      int64_t first = known->elements[i - in_run * stride];
      uint64_t error = (uint64_t)element - first - (uint64_t)in_run * (pointer ? 2 : 1);
      bool is_exact = along.divisibility >= along.contiguity + pointer;
      if (is_exact ? error : (uint32_t)error) return "contiguity";
      if (!is_multiple(first, along.divisibility)) return "divisibility of runs";
      if (element != known->elements[i - in_constant * stride]) return "constancy";
    }
  }
  return NULL;
}

static Meeting true_meeting(const Known *first, const Known *second) {
  Meeting meeting = MEET_NEVER;
  for (int i = 0; i < COUNT; i++) {
    for (int j = 0; j < COUNT; j++) {
      if (first->elements[i] != second->elements[j]) continue;
      if (i != j) return MEET_ANYWHERE;
      meeting = MEET_SAME_INDEX;
    }
  }
  return meeting;
}

static void fill_world(World *world) {
  add_range(world, (Shape){2, {1, COLUMNS}}, 1);
  add_range(world, (Shape){2, {ROWS, 1}}, COLUMNS);
  add_range(world, SHAPE, 1);
  for (int i = 0; i < PARAMETERS; i++) {
    int64_t divisor = 1 << random_between(&world->random, 0, 6);
    int64_t number = PICK(world, NUMBERS) / divisor * divisor;
    Binding binding = {.kind = BINDING_SCALAR, .dtype = DTYPE_I32, .divisor = divisor, .highest = INT32_MAX};
    binding.bounded = number >= 0 && i;
    Known start = keep(world, parameter(world, binding, number));
    Known range = world->known.items[i];
    range.value = build_binary(&world->builder, OP_ADD, range.value, start.value);
    for (int k = 0; k < COUNT; k++)
      range.elements[k] += number;
    keep(world, range);
  }
  for (int step = 0; step < STEPS; step++)
    add_operation(world);
}

typedef struct {
  long runs, constants, meetings[MEET_ANYWHERE + 1];
} Tally;

static void try_round(int seed, Tally *tally) {
  Job job = {arena_create()};
  Kernel kernel = {&(CompileRequest){.kernel = "random"}};
  World world = {{&job, &kernel, &kernel.body}, {seed}};
  fill_world(&world);
  Known base = parameter(&world, (Binding){.kind = BINDING_POINTER, .dtype = DTYPE_F16, .divisor = 16}, 0x7000000010);
  Known pointers[STEPS];
  for (int i = 0; i < STEPS; i++)
    pointers[i] = address(&world, i % 3 ? pointers[i - i % 3] : base, any_known(&world));
  for (int i = 0; i < STEPS; i++)
    keep(&world, pointers[i]);

  infer_facts(&job, &kernel);
  FOR_EACH (known, world.known) {
    const char *fact = broken_fact(known);
    if (fact)
      FAIL("seed %d: wrong %s of value %d in\n%s", seed, fact, known->value->id, dump_kernel(job.arena, &kernel));
    tally->runs += known->value->facts->axes[1].contiguity > 0;
    tally->constants += known->value->facts->axes[1].constancy > 0;
  }
  Addresses *addresses = analyse_addresses(job.arena, &kernel);
  for (int i = 0; i < STEPS; i++) {
    for (int j = i; j < STEPS; j++) {
      Meeting claimed = meeting_of(addresses, pointers[i].value, pointers[j].value, 1);
      tally->meetings[claimed]++;
      if (claimed != MEET_ANYWHERE && true_meeting(&pointers[i], &pointers[j]) > claimed)
        FAIL("seed %d: values %d and %d meet in\n%s", seed, pointers[i].value->id, pointers[j].value->id,
             dump_kernel(job.arena, &kernel));
    }
  }
  arena_destroy(job.arena);
}

static void every_claim_holds_for_every_element(void **state) {
  (void)state;
  Tally tally = {0};
  for (int seed = 1; seed <= ROUNDS; seed++)
    try_round(seed, &tally);
  // Analyses that claimed nothing would pass too.
  assert_true(tally.runs > ROUNDS && tally.constants > ROUNDS);
  assert_true(tally.meetings[MEET_NEVER] > ROUNDS / 100 && tally.meetings[MEET_SAME_INDEX] > ROUNDS);
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_claim_holds_for_every_element)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
