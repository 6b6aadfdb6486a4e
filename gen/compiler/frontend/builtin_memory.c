// Built-ins for memory: loads, stores, atomics, shared allocations and the barrier.
#include "compiler/frontend/interpreter.h"

// One of `choices`, which have spaces between them; `otherwise` if the argument is left out or empty.
static const char *choose(Interpreter *self, Object given, const char *what, const char *choices,
                          const char *otherwise) {
  if (given.kind == OBJECT_NONE || !*expect_string(self, given, what)) return otherwise;
  if (!strstr(arena_format(self->arena, " %s ", choices), arena_format(self->arena, " %s ", given.string)) ||
      strchr(given.string, ' '))
    FAIL(self, "%s must be one of: %s; not '%s'", what, choices, given.string);
  return given.string;
}

static Value *expect_pointer(Interpreter *self, const Call *call, bool writes) {
  Object given = call->arguments[0];
  if (given.kind != OBJECT_VALUE || !is_pointer(given.value->type))
    FAIL(self, "%s needs a pointer, but got %s", call->name, DESCRIBE(self, given));
  if (writes && given.value->type.element.space == SPACE_PARAMETER)
    FAIL(self, "a table in the kernel's parameters cannot be written");
  return given.value;
}

// A bool is one byte in memory.
static Value *as_stored(Interpreter *self, const Value *pointer, Object data) {
  Value *value = to_element(self, data, (Element){pointer->type.element.dtype});
  return is_bool(value->type) ? build_cast(&self->builder, value, (Element){DTYPE_I8}) : value;
}

static void refuse_for_block(Interpreter *self, Object argument, const char *keyword) {
  if (argument.kind != OBJECT_NONE)
    FAIL(self, "a block pointer takes no '%s'; use boundary_check, or a tile of pointers", keyword);
}

// An axis may stand alone, so 0 counts as given.
static void refuse_for_pointers(Interpreter *self, Object argument, const char *keyword) {
  if (is_numeric(argument) || expect_truth(self, argument, keyword))
    FAIL(self, "'%s' is for block pointers; ordinary pointers take a mask", keyword);
}

static Op *add_access(Interpreter *self, OpCode code, Value *pointer, Object mask, const Object *data, size_t count) {
  Value *operands[4] = {pointer, to_condition(self, mask.kind ? mask : bool_object(true))};
  for (size_t i = 0; i < count; i++) operands[ACCESS_VALUE + i] = as_stored(self, pointer, data[i]);
  broadcast_together(self, operands, ACCESS_VALUE + count);
  return add_op(&self->builder, code, operands, ACCESS_VALUE + count);
}

static Object access_result(Interpreter *self, Op *op) {
  Value *result = add_result(&self->builder, op, operand_of(op, ACCESS_VALUE)->type);
  return value_object(
      build_cast(&self->builder, result, (Element){operand_of(op, ACCESS_POINTER)->type.element.dtype}));
}

// PTX takes a cache operator or an eviction priority but not both, except that `.nc` goes with either.
static const char *cache_qualifiers(Interpreter *self, const Value *pointer, const char *cache, Object eviction) {
  const char *priority =
      choose(self, eviction, "eviction_policy", "evict_first evict_last evict_normal no_allocate", "");
  // A kernel that starts before its predecessor ends has no data that stays unchanged throughout.
  if (same_text(cache, ".nc") && self->builder.kernel->request->dependent) cache = "";
  if (pointer->type.element.space == SPACE_PARAMETER && same_text(cache, ".ca")) return cache;
  if (pointer->type.element.space != SPACE_GLOBAL) return "";
  return !*priority || (*cache && !same_text(cache, ".nc")) ? cache
                                                            : arena_format(self->arena, "%s.L1::%s", cache, priority);
}

// A tile such as [1, M, K] is loaded as the matrix that it is, so that a pipeline can take it.
static Shape squeeze_to_matrix(Interpreter *self, Op *load) {
  Builder *builder = &self->builder;
  Shape shape = operand_of(load, ACCESS_POINTER)->type.shape, matrix = shape;
  for (int axis = shape.rank; axis-- > 0;)
    if (shape.sizes[axis] == 1 && matrix.rank > 2 && !load->per_thread) matrix = without_axis(matrix, axis);
  builder->region->ops.count--;
  FOR_EACH (operand, load->operands) *operand = build_reshape(builder, *operand, matrix);
  PUSH(self->arena, builder->region->ops, load);
  return shape;
}

static Object load(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  if (given[0].kind == OBJECT_TUPLE) {
    refuse_for_block(self, given[1], "mask");
    refuse_for_block(self, given[2], "other");
    return call_library(self, "_load_block", (Object[]){given[0], given[3], given[4], given[5], given[6], given[7]}, 6);
  }
  refuse_for_pointers(self, given[3], "boundary_check");
  refuse_for_pointers(self, given[4], "padding_option");
  Value *pointer = expect_pointer(self, call, false);
  Object other = given[2].kind ? given[2] : integer_object(0);
  Op *op = add_access(self, OP_LOAD, pointer, given[1], &other, 1);
  op->text =
      cache_qualifiers(self, pointer, choose(self, given[5], "cache_modifier", ".ca .cg .cs .cv .nc", ""), given[6]);
  if (expect_truth(self, given[7], "volatile")) op->text = ".volatile";
  Shape shape = squeeze_to_matrix(self, op);
  return value_object(build_reshape(&self->builder, access_result(self, op).value, shape));
}

static Object store(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  if (given[0].kind == OBJECT_TUPLE) {
    refuse_for_block(self, given[2], "mask");
    return call_library(self, "_store_block", (Object[]){given[0], given[1], given[3], given[4], given[5]}, 5);
  }
  refuse_for_pointers(self, given[3], "boundary_check");
  Value *pointer = expect_pointer(self, call, true);
  Op *op = add_access(self, OP_STORE, pointer, given[2], &given[1], 1);
  if (element_count(operand_of(op, ACCESS_POINTER)->type.shape) != element_count(pointer->type.shape))
    FAIL(self, "a value or mask of shape %s cannot be stored through pointers of shape %s",
         describe_shape(self->arena, operand_of(op, ACCESS_VALUE)->type.shape),
         describe_shape(self->arena, pointer->type.shape));
  op->text = cache_qualifiers(self, pointer, choose(self, given[4], "cache_modifier", ".wb .cg .cs .wt", ""), given[5]);
  return NONE;
}

typedef enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCHANGE,
  ATOMIC_COMPARE
} Atomic;

// The PTX operation with its type, or null if there is none.
static const char *atomic_operation(Interpreter *self, Atomic kind, DType dtype) {
  static const char *const NAMES[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas"};
  int bits = dtype_bits(dtype);
  bool is_real = dtype_is_float(dtype);
  if (kind == ATOMIC_ADD && is_real && bits == 16) return dtype == DTYPE_F16 ? "add.noftz.f16" : "add.noftz.bf16";
  if (bits < (kind == ATOMIC_COMPARE ? 16 : 32) || (is_real && kind != ATOMIC_ADD && kind < ATOMIC_EXCHANGE))
    return NULL;
  const char *letter = kind > ATOMIC_MAX                                      ? "b"
                       : is_real                                              ? "f"
                       : kind != ATOMIC_ADD && dtype_is_signed_integer(dtype) ? "s"
                                                                              : "u";
  return arena_format(self->arena, "%s.%s%d", NAMES[kind], letter, bits);
}

static Object atomic(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  const CompileRequest *request = self->builder.kernel->request;
  Value *pointer = expect_pointer(self, call, true);
  Element element = pointer->type.element;
  bool compares = call->variant == ATOMIC_COMPARE;
  if (call->variant == ATOMIC_ADD && element.dtype == DTYPE_BF16 && request->target->capability < 90)
    FAIL(self, "tl.atomic_add on bfloat16 needs sm_90");
  if ((call->variant == ATOMIC_MIN || call->variant == ATOMIC_MAX) && element.dtype >= DTYPE_F32)
    return call_library(
        self, "_float_atomic_extreme",
        (Object[]){bool_object(call->variant == ATOMIC_MAX), given[0], given[1], given[2], given[3], given[4]}, 6);
  const char *operation = atomic_operation(self, call->variant, element.dtype);
  if (!operation) FAIL(self, "%s does not exist for %s", call->name, language_dtype_name(element.dtype));
  Op *op = add_access(self, OP_ATOMIC, pointer, compares ? NONE : given[2], &given[1], 1 + compares);
  const char *order = choose(self, given[3], "sem", "relaxed acquire release acq_rel",
                             element.space == SPACE_GLOBAL ? "acq_rel" : "relaxed");
  const char *scope = element.space == SPACE_GLOBAL ? "gpu" : request->cluster > 1 ? "cluster" : "cta";
  op->text = arena_format(self->arena, ".%s.%s", order, choose(self, given[4], "scope", "cta cluster gpu sys", scope));
  op->constraints = operation;
  op->number = call->variant == ATOMIC_ADD && element.space == SPACE_GLOBAL && element.dtype >= DTYPE_F16 &&
               element.dtype <= DTYPE_F32 && request->target->capability >= 90;
  return access_result(self, op);
}

static Object shared(Interpreter *self, const Call *call) {
  enum { USUAL_ALIGNMENT = 16, LARGEST_ALIGNMENT = 1024 };
  Element element = expect_element(self, call->arguments[0], "dtype");
  if (element.space) FAIL(self, "shared memory holds numbers; store an address as tl.uint64");
  int64_t count = expect_integer(self, call->arguments[1], "the count", 0, INT32_MAX);
  int alignment = call->arguments[2].kind ? (int)expect_integer(self, call->arguments[2], "align",
                                                                dtype_bytes(element.dtype), LARGEST_ALIGNMENT)
                                          : USUAL_ALIGNMENT;
  if (!is_power_of_two(alignment)) FAIL(self, "align must be a power of two, not %d", alignment);
  Value *pointer = build(&self->builder, OP_SHARED, (Type){{element.dtype, SPACE_SHARED}}, NULL, 0);
  pointer->op->number = count * dtype_bytes(element.dtype);
  pointer->op->table = arena_copy(self->arena, &alignment, sizeof alignment);
  return value_object(pointer);
}

static Object barrier(Interpreter *self, const Call *call) {
  (void)call;
  add_op(&self->builder, OP_BARRIER, NULL, 0);
  return NONE;
}

const Builtin MEMORY_BUILTINS[] = {
    {"tl.load", "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? volatile?",
     load},
    {"tl.store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store},
    {"tl.atomic_add", "pointer val mask? sem? scope?", atomic, ATOMIC_ADD},
    {"tl.atomic_min", "pointer val mask? sem? scope?", atomic, ATOMIC_MIN},
    {"tl.atomic_max", "pointer val mask? sem? scope?", atomic, ATOMIC_MAX},
    {"tl.atomic_and", "pointer val mask? sem? scope?", atomic, ATOMIC_AND},
    {"tl.atomic_or", "pointer val mask? sem? scope?", atomic, ATOMIC_OR},
    {"tl.atomic_xor", "pointer val mask? sem? scope?", atomic, ATOMIC_XOR},
    {"tl.atomic_xchg", "pointer val mask? sem? scope?", atomic, ATOMIC_EXCHANGE},
    {"tl.atomic_cas", "pointer cmp val sem? scope?", atomic, ATOMIC_COMPARE},
    {"tc.shared", "dtype count align?", shared},
    {"tl.debug_barrier", "", barrier},
    {0},
};
