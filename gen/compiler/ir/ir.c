// The table of operations, and walks over them.
#include "compiler/ir/ir.h"

const OpInfo OP_INFO[OP_COUNT] = {
#define AS_INFO(code, ...) [code] = {__VA_ARGS__},
    OPERATIONS(AS_INFO)
#undef AS_INFO
};

const char *const HINT_NAMES[] = {"multiple_of", "max_contiguous", "max_constancy", NULL};
const char *const CACHE_NAMES[] = {"", ".ca", ".cg", ".cs", ".cv", ".nc", ".wb", ".wt", NULL};
const char *const EVICTION_NAMES[] = {"", "evict_first", "evict_last", "evict_normal", "no_allocate", NULL};
const char *const ATOMIC_NAMES[] = {"add", "min", "max", "and", "or", "xor", "exch", "cas", NULL};
const char *const ORDER_NAMES[] = {"relaxed", "acquire", "release", "acq_rel", NULL};
const char *const SCOPE_NAMES[] = {"cta", "cluster", "gpu", "sys", NULL};
const char *const ENGINE_NAMES[] = {"plain", "mma", "wgmma", NULL};

bool is_volatile(const Op *load) {
  return load->access.is_volatile || load->access.cache == CACHE_CV;
}

Values *receivers_of(const Op *op) {
  // The exit of a map passes several elements of each result, so its operands have no receivers of their own.
  if (op->code == OP_EXIT) return op->target->code == OP_MAP ? NULL : &op->target->results;
  if (op->code == OP_REPEAT) return &op->target->regions[0]->arguments;
  return op->code == OP_LOOP ? &op->regions[0]->arguments : NULL;
}

OpCode simple_combiner(const Op *op) {
  const Region *region = op->regions[0];
  const Op *first = region->ops.items[0];
  if (op->operands.count != 1 || region->ops.count != 2 || first->operands.count != 2) return OP_COUNT;
  bool of_arguments =
      operand_of(first, 0)->op == op && operand_of(first, 1)->op == op && operand_of(first, 0) != operand_of(first, 1);
  bool commutes = first->code == OP_ADD || first->code == OP_MULTIPLY ||
                  (first->code >= OP_AND && first->code <= OP_XOR) || first->code == OP_MINIMUM ||
                  first->code == OP_MAXIMUM;
  return of_arguments && commutes ? first->code : OP_COUNT;
}

// Where threads have many results, two lanes that combine take half of them each, which halves the shuffles every time.
// But then each result depends on all rows, and ptxas can no longer save registers by taking a row at a time.
Layout reduced_layout(const Op *reduce, Layout layout) {
  enum { FEWEST_RESULTS = 4, FEWEST_LANE_BITS = 3 };
  Type type = operand_of(reduce, 0)->type;
  uint32_t bits = axis_bits(type.shape, reduce->along.axis);
  layout.registers &= ~bits;
  bool shares = is_float(type) && simple_combiner(reduce) != OP_COUNT && held_by(layout) >= FEWEST_RESULTS &&
                __builtin_popcount(lane_bits(layout) & bits) >= FEWEST_LANE_BITS && !reduce->along.crowded;
  for (int i = THREAD_BITS; i-- > 0;) {
    if (layout.threads[i] == NO_BIT || !(bits >> layout.threads[i] & 1)) continue;
    layout.threads[i] = NO_BIT;
    if (shares && i < LANE_BITS && layout.registers) give_to_thread(&layout, i, log2_floor(layout.registers));
  }
  return layout;
}

bool contains_op(Ops ops, const Op *op) {
  FOR_EACH (each, ops)
    if (*each == op) return true;
  return false;
}

static void collect_ops(Arena *arena, const Region *region, Ops *ops) {
  FOR_EACH (op, region->ops) {
    PUSH(arena, *ops, *op);
    FOR_REGIONS (child, *op)
      collect_ops(arena, *child, ops);
  }
}

Ops all_ops(Arena *arena, const Region *region) {
  Ops ops = {0};
  collect_ops(arena, region, &ops);
  return ops;
}

Partitions partitions_of(Arena *arena, const Kernel *kernel) {
  Ops ops = all_ops(arena, &kernel->body);
  Partitions all = {0};
  FOR_EACH (op, ops) {
    if ((*op)->code != OP_SPECIALIZE && (*op)->code != OP_CALL_TILE) continue;
    PUSH_ALL(arena, all, (*op)->partitions);
  }
  return all;
}

// As many as fit: each of 384 threads starts with 168 of the 65536.
int most_entry_registers(const CompileRequest *request, int threads) {
  enum { REGISTER_FILE = 65536, MOST_IN_A_THREAD = 255, STEP = 8 };
  int registers = REGISTER_FILE / threads / (request->min_blocks ? request->min_blocks : 1);
  int limit = request->max_registers ? request->max_registers : MOST_IN_A_THREAD;
  return (registers < limit ? registers : limit) / STEP * STEP;
}

static bool mark_operands(const Op *op, bool *marks) {
  const Values *receivers = receivers_of(op);
  bool any_result = false, changed = false;
  FOR_EACH (result, op->results)
    any_result |= marks[(*result)->id];
  for (size_t i = 0; i < op->operands.count; i++) {
    bool *mark = &marks[operand_of(op, i)->id];
    if (!*mark && (receivers ? marks[receivers->items[i]->id] : any_result)) changed = *mark = true;
  }
  return changed;
}

void mark_sources(Arena *arena, const Kernel *kernel, bool *marks) {
  Ops ops = all_ops(arena, &kernel->body);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = ops.count; i-- > 0;)
      changed |= mark_operands(ops.items[i], marks);
  }
}
