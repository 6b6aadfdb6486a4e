// Loads, stores and atomics. A plain access is LLVM's own; a mask or a qualifier takes inline PTX.
#include "compiler/layout/cost.h"
#include "compiler/nvptx/lowering.h"

static const char *const SPACE_NAMES[] = {
    [SPACE_GLOBAL] = ".global", [SPACE_SHARED] = ".shared", [SPACE_CLUSTER] = ".shared::cluster"};

static bool is_known(Register mask, bool truth) {
  return LLVMIsAConstantInt(mask) && LLVMConstIntGetZExtValue(mask) == truth;
}

static const char *address_constraint(Space space) {
  return space == SPACE_GLOBAL ? "l" : "r";
}

// The registers that an access moves.
typedef struct {
  int count, bytes;
  LLVMTypeRef type, whole;
  Register items[4];
} Words;

static Words words_of(Lowering *self, Access access, const Register *values) {
  int bytes = element_bytes(access.element);
  int total = bytes * access.count;
  Words words = {.bytes = word_bytes(access.element, access.count)};
  words.count = total / words.bytes;
  words.type =
      bytes >= 4 && !access.element.space ? register_type(self, access.element) : integer_type(self, words.bytes);
  words.whole = words.count > 1 ? LLVMVectorType(words.type, words.count) : words.type;
  if (values) repack_registers(self, values, access.count, bytes, words.type, words.bytes, words.items);
  return words;
}

static bool is_plain(Access access) {
  return is_known(access.mask, true) && !(access.qualifiers && *access.qualifiers) && access.space != SPACE_CLUSTER;
}

static const char *vector_suffix(Words words) {
  static const char *const SUFFIXES[] = {[1] = "", [2] = ".v2", [4] = ".v4"};
  return SUFFIXES[words.count];
}

// Such as "ld.global.cg.v4.b32".
static const char *mnemonic(Lowering *self, const char *name, Access access, Words words) {
  const char *qualifiers = access.qualifiers ? access.qualifiers : "";
  const char *space = SPACE_NAMES[access.space];
  bool before_space = same_text(qualifiers, ".volatile");
  return arena_format(self->arena, "%s%s%s%s.b%d", name, before_space ? qualifiers : space,
                      before_space ? space : qualifiers, vector_suffix(words), 8 * words.bytes);
}

static const char *word_list(Words words) {
  static const char *const LISTS[] = {[1] = "$0", [2] = "{$0, $1}", [4] = "{$0, $1, $2, $3}"};
  return LISTS[words.count];
}

static const char *word_constraints(Lowering *self, Words words, const char *prefix, Space space) {
  bool is_real = LLVMGetTypeKind(words.type) == LLVMFloatTypeKind;
  Text text = {self->arena};
  for (int i = 0; i < words.count; i++)
    text_format(&text, "%s%s,", prefix, is_real ? "f" : word_constraint(words.bytes));
  text_append(&text, address_constraint(space));
  return text.data;
}

static const char *predicate(Lowering *self, bool masked, int operand) {
  return masked ? arena_format(self->arena, "@$%d ", operand) : "";
}

void load_vector(Lowering *self, Access access, Register *values) {
  if (is_known(access.mask, false)) return;
  bool masked = !is_known(access.mask, true);
  Words words = words_of(self, access, masked ? values : NULL);
  if (is_plain(access)) {
    Register loaded = LLVMBuildLoad2(self->builder, words.whole, access.pointer, "");
    LLVMSetAlignment(loaded, words.count * words.bytes);
    for (int i = 0; i < words.count; i++)
      words.items[i] = words.count > 1 ? LLVMBuildExtractElement(self->builder, loaded, int32(self, i), "") : loaded;
  } else {
    const char *text = arena_format(self->arena, "%s%s %s, [$%d];", predicate(self, masked, words.count + 1),
                                    mnemonic(self, "ld", access, words), word_list(words), words.count);
    static const char *const MASK_AND_TIES[] = {[1] = ",b,0", [2] = ",b,0,1", [4] = ",b,0,1,2,3"};
    const char *tied = masked ? MASK_AND_TIES[words.count] : "";
    Register operands[] = {access.pointer, access.mask, words.items[0], words.items[1], words.items[2], words.items[3]};
    call_ptx(self, text, arena_format(self->arena, "%s%s", word_constraints(self, words, "=", access.space), tied),
             false, operands, words.items);
  }
  repack_registers(self, words.items, words.count, words.bytes, register_type(self, access.element),
                   element_bytes(access.element), values);
}

void store_vector(Lowering *self, Access access, const Register *values) {
  if (is_known(access.mask, false)) return;
  Words words = words_of(self, access, values);
  if (is_plain(access)) {
    Register whole = words.count > 1 ? LLVMGetPoison(words.whole) : words.items[0];
    for (int i = 0; words.count > 1 && i < words.count; i++)
      whole = LLVMBuildInsertElement(self->builder, whole, words.items[i], int32(self, i), "");
    LLVMSetAlignment(LLVMBuildStore(self->builder, whole, access.pointer), words.count * words.bytes);
    return;
  }
  bool masked = !is_known(access.mask, true);
  Register operands[COUNT_OF(words.items) + 2];
  memcpy(operands, words.items, sizeof words.items);
  operands[words.count] = access.pointer;
  operands[words.count + 1] = access.mask;
  const char *text = arena_format(self->arena, "%s%s [$%d], %s;", predicate(self, masked, words.count + 1),
                                  mnemonic(self, "st", access, words), words.count, word_list(words));
  call_ptx(self, text,
           arena_format(self->arena, "%s%s", word_constraints(self, words, "", access.space), masked ? ",b" : ""),
           false, operands, NULL);
}

Register move_bytes(Lowering *self, Register pointer, Register bytes) {
  return LLVMBuildGEP2(self->builder, integer_type(self, 1), pointer, &bytes, 1, "");
}

static Register both(Lowering *self, Register first, Register second) {
  if (is_known(first, true)) return second;
  if (is_known(second, true)) return first;
  return LLVMBuildAnd(self->builder, first, second, "");
}

// The accesses of an operation: each takes `count` registers that lie `stride` apart.
typedef struct {
  int count, stride;
} Run;

static Run run_of(const Op *op) {
  const Value *pointer = operand_of(op, ACCESS_POINTER);
  Coalescing coalescing = coalescing_in(op, pointer->layout);
  if (coalescing.axis < 0 || !coalescing.vector_bits) return (Run){1, 1};
  return (Run){1 << coalescing.vector_bits,
               register_of_index(pointer->layout, axis_stride(pointer->type.shape, coalescing.axis))};
}

static bool starts_run(Run run, int number) {
  return number / run.stride % run.count == 0;
}

// PTX takes a cache operator or an eviction priority but not both, except that `.nc` goes with either.
static const char *qualifiers_of(const Lowering *self, const Op *op) {
  if (op->code == OP_ATOMIC)
    return arena_format(self->arena, ".%s.%s", ORDER_NAMES[op->atomic.order], SCOPE_NAMES[op->atomic.scope]);
  if (op->access.is_volatile) return ".volatile";
  if (operand_of(op, ACCESS_POINTER)->type.element.space != SPACE_GLOBAL) return "";
  CacheModifier cache = op->access.cache;
  // A kernel that starts before its predecessor ends has no data that stays unchanged throughout.
  if (cache == CACHE_NC && self->kernel->request->dependent) cache = CACHE_DEFAULT;
  if (op->access.eviction == EVICT_DEFAULT || (cache != CACHE_DEFAULT && cache != CACHE_NC)) return CACHE_NAMES[cache];
  return arena_format(self->arena, "%s.L1::%s", CACHE_NAMES[cache], EVICTION_NAMES[op->access.eviction]);
}

static Access access_at(Lowering *self, const Op *op, int number, Run run, Register *values) {
  for (int i = 0; i < run.count; i++)
    values[i] = operand_registers(self, op, ACCESS_VALUE)[number + i * run.stride];
  return (Access){.space = operand_of(op, ACCESS_POINTER)->type.element.space,
                  .element = operand_of(op, ACCESS_VALUE)->type.element,
                  .count = run.count,
                  .pointer = operand_registers(self, op, ACCESS_POINTER)[number],
                  .mask = operand_registers(self, op, ACCESS_MASK)[number],
                  .qualifiers = qualifiers_of(self, op)};
}

// By its generic address a parameter is read through the L1 cache, and not the constant one. LLVM would copy the table
// to take that address, so the PTX names the parameter itself.
static Register load_parameter_through_l1(Lowering *self, int table, Access access, Register offset) {
  Words words = words_of(self, access, NULL);
  const char *text = arena_format(self->arena,
                                  "{ .reg .b64 at; mov.b64 at, %s_param_%d; cvta.param.u64 at, at; "
                                  "mad.wide.u32 at, $1, 1, at; ld.b%d $0, [at]; }",
                                  self->entry, table, 8 * words.bytes);
  const char *constraints = arena_format(self->arena, "=%s,r", word_constraint(words.bytes));
  Register word = pure_ptx(self, text, constraints, &offset), value;
  repack_registers(self, &word, 1, words.bytes, register_type(self, access.element), words.bytes, &value);
  return value;
}

// A masked-off load reads the table's start instead.
static Register load_parameter(Lowering *self, const Op *op, Access access, Register other) {
  int table = operand_of(op, ACCESS_POINTER)->type.element.table;
  Register offset = LLVMBuildSelect(self->builder, access.mask, access.pointer, int32(self, 0), "");
  if (op->access.cache == CACHE_CA)
    return LLVMBuildSelect(self->builder, access.mask, load_parameter_through_l1(self, table, access, offset), other,
                           "");
  Register loaded = LLVMBuildLoad2(self->builder, LLVMTypeOf(other),
                                   move_bytes(self, LLVMGetParam(self->function, table), offset), "");
  LLVMSetAlignment(loaded, element_bytes(access.element));
  return LLVMBuildSelect(self->builder, access.mask, loaded, other, "");
}

static Register *shared_with_copies(Lowering *self, Values one) {
  return exchange_tiles(self, tiles_of(self, one), one.items[0]->layout).columns[0];
}

void lower_share(Lowering *self, const Op *op) {
  self->registers[result_of(op)->id] = shared_with_copies(self, op->operands);
}

void lower_load(Lowering *self, const Op *op) {
  Element pointer = operand_of(op, ACCESS_POINTER)->type.element;
  Run run = pointer.space == SPACE_PARAMETER ? (Run){1, 1} : run_of(op);
  Register *results = define_registers(self, result_of(op));
  Register values[WIDEST_ACCESS] = {0};
  Register reading = op->access.read_once ? is_first_copy(self, result_of(op)->layout) : always(self);
  int repeating = register_of_index(result_of(op)->layout, (int)constant_bits(result_of(op)));
  for (int number = 0; number < count_of(result_of(op)); number++) {
    if (number & repeating) results[number] = results[number & ~repeating];
    if (number & repeating || !starts_run(run, number)) continue;
    Access access = access_at(self, op, number, run, values);
    access.mask = both(self, access.mask, reading);
    if (pointer.space == SPACE_PARAMETER)
      values[0] = load_parameter(self, op, access, values[0]);
    else
      load_vector(self, access, values);
    for (int i = 0; i < run.count; i++)
      results[number + i * run.stride] = values[i];
  }
}

static Register acts(Lowering *self, const Op *op) {
  return op->per_thread ? always(self) : is_first_copy(self, operand_of(op, ACCESS_POINTER)->layout);
}

void lower_store(Lowering *self, const Op *op) {
  Run run = run_of(op);
  Register acting = acts(self, op);
  Register values[WIDEST_ACCESS] = {0};
  for (int number = 0; number < count_of(operand_of(op, ACCESS_POINTER)); number++) {
    if (!starts_run(run, number)) continue;
    Access access = access_at(self, op, number, run, values);
    access.mask = both(self, access.mask, acting);
    store_vector(self, access, values);
  }
}

// Such as "add", or "add.noftz" for 16-bit floats, whose sums PTX has only with subnormals.
static const char *atomic_operation(const Op *op) {
  Type type = result_of(op)->type;
  bool adds_halves = op->atomic.kind == ATOMIC_ADD && is_float(type) && element_bytes(type.element) == 2;
  return adds_halves ? "add.noftz" : ATOMIC_NAMES[op->atomic.kind];
}

// Such as ".f32".
static const char *atomic_type(const Lowering *self, const Op *op) {
  Type type = result_of(op)->type;
  const char *prefix = "u";
  if (op->atomic.kind > ATOMIC_MAX)
    prefix = "b";
  else if (is_float(type))
    prefix = type.element.dtype == DTYPE_BF16 ? "bf" : "f";
  else if (op->atomic.kind != ATOMIC_ADD && is_signed(type))
    prefix = "s";
  return arena_format(self->arena, ".%s%d", prefix, dtype_bits(type.element.dtype));
}

// A masked-off atomic gives zero.
static Register call_atomic(Lowering *self, const Op *op, Access access, Register value, Register replacement) {
  bool masked = !is_known(access.mask, true);
  const char *word = word_constraint(element_bytes(access.element));
  const char *text =
      arena_format(self->arena, "%satom%s%s.%s%s $0, [$1], $2%s;", predicate(self, masked, 4), access.qualifiers,
                   SPACE_NAMES[access.space], atomic_operation(op), atomic_type(self, op), replacement ? ", $3" : "");
  const char *constraints = arena_format(self->arena, "=%s,%s,%s,%s%s", word, address_constraint(access.space), word,
                                         word, masked ? ",b,0" : "");
  Register old = NULL;
  call_ptx(self, text, constraints, false,
           (Register[]){access.pointer, value, replacement ? replacement : value, access.mask, int32(self, 0)}, &old);
  return reinterpret(self, old, LLVMTypeOf(value));
}

// Adds neighbouring floats with one instruction, for a caller that does not want the old ones.
static void add_vector(Lowering *self, const Op *op, Access access, const Register *values) {
  Words words = words_of(self, access, values);
  const char *type = atomic_type(self, op);
  const char *pairs = element_bytes(access.element) == 2 ? "x2" : "";
  static const char *const RESULTS[] = {[1] = "r0", [2] = "{r0, r1}", [4] = "{r0, r1, r2, r3}"};
  const char *results = RESULTS[words.count];
  const char *text = arena_format(self->arena, "{ .reg .b32 r<4>; @$%d atom%s.global.%s%s%s%s %s, [$%d], %s; }",
                                  words.count + 1, access.qualifiers, atomic_operation(op), vector_suffix(words), type,
                                  pairs, results, words.count, word_list(words));
  Register operands[COUNT_OF(words.items) + 2];
  memcpy(operands, words.items, sizeof words.items);
  operands[words.count] = access.pointer;
  operands[words.count + 1] = access.mask;
  call_ptx(self, text, arena_format(self->arena, "%s,b", word_constraints(self, words, "", access.space)), false,
           operands, NULL);
}

void lower_atomic(Lowering *self, const Op *op) {
  const Value *result = result_of(op);
  Run run = op->atomic.result_used ? (Run){1, 1} : run_of(op);
  Register *results = define_registers(self, result);
  Register acting = acts(self, op);
  Register values[WIDEST_ACCESS] = {0};
  for (int number = 0; number < count_of(result); number++) {
    if (!starts_run(run, number)) continue;
    Access access = access_at(self, op, number, run, values);
    access.mask = both(self, access.mask, acting);
    Register replacement =
        op->operands.count > ACCESS_REPLACEMENT ? operand_registers(self, op, ACCESS_REPLACEMENT)[number] : NULL;
    if (run.count > 1)
      add_vector(self, op, access, values);
    else
      results[number] = call_atomic(self, op, access, values[0], replacement);
  }
  if (op->atomic.result_used && !is_known(acting, true))
    self->registers[result->id] = shared_with_copies(self, op->results);
}
