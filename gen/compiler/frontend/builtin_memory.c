// Built-ins for memory: loads, stores, atomics, shared allocations and the barrier.
#include "compiler/frontend/interpreter.h"

enum {
  ANY_CHOICE = -1,
  LOAD_CACHES = 1 << CACHE_CA | 1 << CACHE_CG | 1 << CACHE_CS | 1 << CACHE_CV | 1 << CACHE_NC,
  STORE_CACHES = 1 << CACHE_WB | 1 << CACHE_CG | 1 << CACHE_CS | 1 << CACHE_WT,
};

// The index of a string among those `names` that have a bit in `allowed`; `otherwise` if it is left out or empty.
static int choose(Interpreter *self, Object given, const char *what, const char *const *names, int allowed,
                  int otherwise) {
  if (given.kind == OBJECT_NONE || !*expect_string(self, given, what)) return otherwise;
  Strings choices = {0};
  for (int i = 0; names[i]; i++) {
    if (!(allowed >> i & 1) || !*names[i]) continue;
    if (same_text(names[i], given.string)) return i;
    PUSH(self->arena, choices, names[i]);
  }
  FAIL(self, "%s must be one of: %s; not '%s'", what, join_text(self->arena, choices, " "), given.string);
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
  for (size_t i = 0; i < count; i++)
    operands[ACCESS_VALUE + i] = as_stored(self, pointer, data[i]);
  broadcast_together(self, operands, ACCESS_VALUE + count);
  return add_op(&self->builder, code, operands, ACCESS_VALUE + count);
}

static Object access_result(Interpreter *self, Op *op) {
  Value *result = add_result(&self->builder, op, operand_of(op, ACCESS_VALUE)->type);
  return value_object(
      build_cast(&self->builder, result, (Element){operand_of(op, ACCESS_POINTER)->type.element.dtype}));
}

Eviction expect_l2_eviction(Interpreter *self, Object given) {
  return choose(self, given, "eviction_policy", EVICTION_NAMES, 1 << EVICT_FIRST | 1 << EVICT_LAST, EVICT_DEFAULT);
}

static AccessOptions access_options(Interpreter *self, Object cache, int allowed_caches, Object eviction) {
  return (AccessOptions){choose(self, cache, "cache_modifier", CACHE_NAMES, allowed_caches, CACHE_DEFAULT),
                         choose(self, eviction, "eviction_policy", EVICTION_NAMES, ANY_CHOICE, EVICT_DEFAULT)};
}

// A tile such as [1, M, K] is loaded as the matrix that it is, so that a pipeline can take it.
static Shape squeeze_to_matrix(Interpreter *self, Op *load) {
  Builder *builder = &self->builder;
  Shape shape = operand_of(load, ACCESS_POINTER)->type.shape;
  Shape matrix = shape;
  for (int axis = shape.rank; axis-- > 0;)
    if (shape.sizes[axis] == 1 && matrix.rank > 2 && !load->per_thread) matrix = without_axis(matrix, axis);
  builder->region->ops.count--;
  FOR_EACH (operand, load->operands)
    *operand = build_reshape(builder, *operand, matrix);
  append_op(builder, load);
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
  op->access = access_options(self, given[5], LOAD_CACHES, given[6]);
  op->access.is_volatile = expect_truth(self, given[7], "volatile");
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
  op->access = access_options(self, given[4], STORE_CACHES, given[5]);
  op->access.is_volatile = call->variant;
  return NONE;
}

static bool atomic_exists(AtomicKind kind, DType dtype) {
  int bits = dtype_bits(dtype);
  if (kind == ATOMIC_COMPARE) return bits >= 16;
  if (!dtype_is_float(dtype) || kind == ATOMIC_EXCHANGE) return bits >= 32;
  return kind == ATOMIC_ADD && bits >= 16;
}

static Object atomic(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  const CompileRequest *request = self->builder.kernel->request;
  Value *pointer = expect_pointer(self, call, true);
  Element element = pointer->type.element;
  bool compares = call->variant == ATOMIC_COMPARE;
  if (call->variant == ATOMIC_ADD && element.dtype == DTYPE_BF16 &&
      !target_supports(request->target, FEATURE_BF16_ATOMICS))
    FAIL(self, "tl.atomic_add on bfloat16 needs sm_90");
  if ((call->variant == ATOMIC_MIN || call->variant == ATOMIC_MAX) && element.dtype >= DTYPE_F32)
    return call_library(
        self, "_float_atomic_extreme",
        (Object[]){bool_object(call->variant == ATOMIC_MAX), given[0], given[1], given[2], given[3], given[4]}, 6);
  if (!atomic_exists(call->variant, element.dtype))
    FAIL(self, "%s does not exist for %s", call->name, language_dtype_name(element.dtype));
  Op *op = add_access(self, OP_ATOMIC, pointer, compares ? NONE : given[2], &given[1], 1 + compares);
  bool is_global = element.space == SPACE_GLOBAL;
  MemoryScope nearest = request->cluster > 1 ? SCOPE_CLUSTER : SCOPE_BLOCK;
  op->atomic.kind = call->variant;
  op->atomic.order = choose(self, given[3], "sem", ORDER_NAMES, ANY_CHOICE, is_global ? ORDER_BOTH : ORDER_RELAXED);
  op->atomic.scope = choose(self, given[4], "scope", SCOPE_NAMES, ANY_CHOICE, is_global ? SCOPE_GPU : nearest);
  bool adds_floats = call->variant == ATOMIC_ADD && dtype_is_float(element.dtype) && element.dtype != DTYPE_F64;
  op->atomic.has_vectors = adds_floats && is_global && target_supports(request->target, FEATURE_VECTOR_ATOMICS);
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
  pointer->op->allocation.bytes = count * dtype_bytes(element.dtype);
  pointer->op->allocation.alignment = alignment;
  return value_object(pointer);
}

static Object barrier(Interpreter *self, const Call *call) {
  (void)call;
  add_op(&self->builder, OP_BARRIER, NULL, 0);
  return NONE;
}

static Object wait_for_predecessor(Interpreter *self, const Call *call) {
  (void)call;
  const Target *target = self->builder.kernel->request->target;
  if (target_supports(target, FEATURE_DEPENDENT_LAUNCH)) add_op(&self->builder, OP_WAIT_PREDECESSOR, NULL, 0);
  return NONE;
}

const Builtin MEMORY_BUILTINS[] = {
    {"tl.load", "pointer mask? other? boundary_check? padding_option? cache_modifier? eviction_policy? volatile?",
     load},
    {"tl.store", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store},
    {"tl._store_volatile", "pointer value mask? boundary_check? cache_modifier? eviction_policy?", store, true},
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
    {"tc.wait_for_predecessor", "", wait_for_predecessor},
    {0},
};
