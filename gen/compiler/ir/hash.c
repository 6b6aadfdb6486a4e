// Hashes a kernel's IR without its names and places.
//
// A value's hash is made from its operation and its operands' hashes, so no numbering of values enters. Operations that
// are not pure are also chained in their order. Pure ones count only through their uses: the order in which they are
// made follows that of C's function arguments in places, which differs between C compilers.
#include "support/hash.h"
#include "compiler/ir/matrix.h"

typedef struct {
  Arena *arena;
  uint64_t *values; // By id.
  uint64_t chain;   // Of the operations so far that are not pure.
  VECTOR(const Op *) enclosing;
} Hasher;

static void define_values(Hasher *hasher, Values values, uint64_t origin) {
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.items[i];
    uint64_t hash = hash_number(origin, i);
    hash = hash_text(hash, describe_type(hasher->arena, value->type));
    hash = hash_number(hash, value->type.local);
    hasher->values[value->id] = hash_text(hash, describe_layout(hasher->arena, value->layout));
  }
}

// What a dump shows, and what it leaves out or shortens. An assertion's message holds its place, so it does not count.
static uint64_t hash_attributes(Arena *arena, uint64_t hash, const Op *op) {
  if (op->code == OP_ASSERT) return hash;
  hash = hash_text(hash, describe_attributes(arena, op));
  if (has_trait(op, TRAIT_PTX)) {
    hash = hash_text(hash, op->ptx.text);
    hash = hash_text(hash, op->ptx.constraints);
    return hash_number(hash, op->ptx.pack);
  }
  if (has_trait(op, TRAIT_MATRIX)) return hash_number(hash, op->matrix->inner_axis);
  switch (op->code) {
  case OP_CONSTANT: return hash_number(hash, op->bits);
  case OP_MULTIPLY: return hash_number(hash, op->fuses_in != NULL);
  case OP_SHARED: return hash_number(hash, op->allocation.alignment);
  case OP_LOOP: return hash_number(hash, op->loop.unroll_factor);
  case OP_CALL_TILE:
  case OP_SPECIALIZE:
    FOR_EACH (partition, op->partitions)
      hash = hash_number(hash, hash_kernel(arena, partition->kernel));
    return hash;
  case OP_DOT:
    hash = hash_text(hash, dtype_name(op->product->dtype));
    return hash_number(hash, op->product->imprecise_depth);
  default: return hash;
  }
}

static void hash_region(Hasher *hasher, const Region *region);

static void hash_op(Hasher *hasher, const Op *op, uint64_t region_hash) {
  uint64_t hash = hash_text(region_hash, OP_INFO[op->code].name);
  hash = hash_attributes(hasher->arena, hash, op);
  FOR_EACH (operand, op->operands)
    hash = hash_number(hash, hasher->values[(*operand)->id]);
  for (size_t depth = 0; depth < hasher->enclosing.count; depth++)
    if (hasher->enclosing.items[depth] == op->target) hash = hash_number(hash, depth);
  if (!has_trait(op, TRAIT_PURE)) {
    hasher->chain = hash_number(hasher->chain, hash);
    PUSH(hasher->arena, hasher->enclosing, op);
    for (size_t i = 0; i < COUNT_OF(op->regions) && op->regions[i]; i++)
      hash_region(hasher, op->regions[i]);
    hasher->enclosing.count--;
    hash = hasher->chain;
  }
  define_values(hasher, op->results, hash);
}

static void hash_region(Hasher *hasher, const Region *region) {
  hasher->chain = hash_text(hasher->chain, "{");
  uint64_t region_hash = hasher->chain;
  define_values(hasher, region->arguments, region_hash);
  FOR_EACH (op, region->ops)
    hash_op(hasher, *op, region_hash);
  hasher->chain = hash_text(hasher->chain, "}");
}

uint64_t hash_kernel(Arena *arena, const Kernel *kernel) {
  uint64_t hash = hash_number(HASH_START, kernel->threads);
  hash = hash_number(hash, kernel->request->min_blocks);
  hash = hash_number(hash, kernel->request->max_registers);
  // The facts about the parameters decide the widths of accesses, which the IR does not show.
  FOR_EACH (parameter, kernel->parameters) {
    const Binding *binding = *parameter;
    int64_t facts[] = {binding->length,  binding->nullable, binding->divisor,
                       binding->bounded, binding->lowest,   binding->highest};
    hash = hash_bytes(hash, facts, sizeof facts);
  }
  Hasher hasher = {arena, NEW_ARRAY(arena, uint64_t, kernel->value_count), hash};
  hash_region(&hasher, &kernel->body);
  return hasher.chain;
}
