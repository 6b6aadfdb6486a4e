// Writes a tile of addresses as a sum of scalars and of one step for each bit of an element's index, and compares two.
//
// In `p + start + tl.arange(0, 4) * 2` on 4-byte elements, the scalars are p and 4 * start, and the steps are 8 and 16.
// Where the steps have different lowest bits, two elements of the tile first differ in the lowest bit of some step:
// here bit 3 or bit 4. So the same tile, moved by a distance whose lowest bit is
//  - another one, as for 4 bytes, has no address in common with it;
//  - above both, as for any multiple of 32 bytes, can meet it only at the same index.
// The argument looks only at low bits, so it also holds where 32-bit offsets wrap.
#include "compiler/analysis/addresses.h"

#include "support/text.h"

enum { EXACT_BITS = 32, MOST_VISITS = 512 };

typedef struct {
  const Value *scalar;
  uint64_t factor;
} Term;

typedef struct {
  bool affine;
  uint64_t constant, steps[MAX_TILE_BITS];
  VECTOR(Term) terms;
} Sum;

struct Addresses {
  Arena *arena;
  int *depths; // By value, of the innermost loop whose iterations can change it.
  Sum **sums;  // By value, once asked for.
  int visits;  // Shared operands would make a walk take exponential time.
};

static void find_depths(int *depths, const Region *region, int depth) {
  FOR_EACH (argument, region->arguments)
    depths[(*argument)->id] = depth;
  FOR_EACH (item, region->ops) {
    const Op *op = *item;
    int own = has_trait(op, TRAIT_PURE) ? 0 : depth;
    FOR_EACH (operand, op->operands)
      own = most(own, depths[(*operand)->id]);
    FOR_EACH (result, op->results)
      depths[(*result)->id] = own;
    FOR_REGIONS (child, op)
      find_depths(depths, *child, depth + (op->code == OP_LOOP));
  }
}

Addresses *analyse_addresses(Arena *arena, const Kernel *kernel) {
  Addresses *addresses = NEW_WITH(arena, Addresses, arena, NEW_ARRAY(arena, int, kernel->value_count),
                                  NEW_ARRAY(arena, Sum *, kernel->value_count));
  find_depths(addresses->depths, &kernel->body, 0);
  return addresses;
}

static bool is_wide(Type type) {
  return is_pointer(type) || (is_integer(type) && element_bytes(type.element) * 8 >= EXACT_BITS);
}

static BitMap followed_by(BitMap first, BitMap second) {
  for (int bit = 0; bit < MAX_TILE_BITS; bit++)
    if (first.to[bit] != NO_BIT) first.to[bit] = second.to[first.to[bit]];
  return first;
}

static bool add_value(Addresses *addresses, Sum *sum, const Value *value, uint64_t factor, BitMap bits);

static bool add_opaque(Addresses *addresses, Sum *sum, const Value *value, uint64_t factor) {
  PUSH(addresses->arena, sum->terms, (Term){value, factor});
  return !value->type.shape.rank;
}

static bool add_binary(Addresses *addresses, Sum *sum, const Op *op, uint64_t factor, BitMap bits) {
  const Value *left = operand_of(op, 0);
  const Value *right = operand_of(op, 1);
  if (op->code == OP_MULTIPLY && is_constant(left))
    return add_value(addresses, sum, right, factor * (uint64_t)left->op->bits, bits);
  if (op->code == OP_MULTIPLY && is_constant(right))
    return add_value(addresses, sum, left, factor * (uint64_t)right->op->bits, bits);
  if (op->code == OP_SHIFT_LEFT && is_constant(right) && (uint64_t)right->op->bits < EXACT_BITS)
    return add_value(addresses, sum, left, factor << right->op->bits, bits);
  if (op->code == OP_MULTIPLY || op->code == OP_SHIFT_LEFT) return add_opaque(addresses, sum, result_of(op), factor);
  uint64_t scale = op->code == OP_OFFSET ? (uint64_t)dtype_bytes(left->type.element.dtype) : 1;
  uint64_t right_factor = op->code == OP_SUBTRACT ? -factor : factor * scale;
  return add_value(addresses, sum, left, factor, bits) && add_value(addresses, sum, right, right_factor, bits);
}

// Adds `factor * value`, where `bits` maps the index bits of the addresses to those of `value`. Says if it is affine.
static bool add_value(Addresses *addresses, Sum *sum, const Value *value, uint64_t factor, BitMap bits) {
  const Op *op = value->op;
  if (++addresses->visits > MOST_VISITS) return false;
  if (op->code == OP_CONSTANT || op->code == OP_ARANGE) {
    sum->constant += factor * (uint64_t)(op->code == OP_ARANGE ? op->start : op->bits);
    for (int bit = 0; op->code == OP_ARANGE && bit < MAX_TILE_BITS; bit++)
      if (bits.to[bit] != NO_BIT) sum->steps[bit] += factor << bits.to[bit];
    return true;
  }
  const Value *source = op->operands.count ? operand_of(op, 0) : NULL;
  if (!source || op->per_thread || !is_wide(value->type) || !is_wide(source->type))
    return add_opaque(addresses, sum, value, factor);
  switch (op->code) {
  case OP_ADD:
  case OP_SUBTRACT:
  case OP_OFFSET:
  case OP_MULTIPLY:
  case OP_SHIFT_LEFT: return add_binary(addresses, sum, op, factor, bits);
  case OP_BROADCAST:
    if (source->type.shape.rank) bits = followed_by(bits, narrowing_map(value->type.shape, source->type.shape));
    break;
  case OP_TRANSPOSE: bits = followed_by(bits, untransposing_map(source->type.shape, op->order)); break;
  case OP_HINT: // A scalar's hint is worth more than its parts.
  case OP_RESHAPE:
    if (!value->type.shape.rank) return add_opaque(addresses, sum, value, factor);
    break;
  case OP_CAST:
  case OP_BITCAST:
  case OP_CONVERT: break;
  default: return add_opaque(addresses, sum, value, factor);
  }
  return add_value(addresses, sum, source, factor, bits);
}

static int index_bits(const Value *value) {
  return log2_floor(element_count(value->type.shape));
}

static const Sum *sum_of(Addresses *addresses, const Value *pointer) {
  Sum **sum = &addresses->sums[pointer->id];
  if (*sum) return *sum;
  BitMap own;
  for (int bit = 0; bit < MAX_TILE_BITS; bit++)
    own.to[bit] = bit < index_bits(pointer) ? bit : NO_BIT;
  *sum = NEW(addresses->arena, Sum);
  addresses->visits = 0;
  (*sum)->affine = add_value(addresses, *sum, pointer, 1, own);
  return *sum;
}

// Whether two scalars are the same arithmetic on the same values.
static bool same_scalar(Addresses *addresses, const Value *first, const Value *second) {
  if (first == second) return true;
  const Op *one = first->op, *other = second->op;
  bool comparable =
      one->code == OP_CONSTANT || one->code == OP_SPECIAL || (one->code >= OP_ADD && one->code <= OP_HINT);
  if (!comparable || one->code != other->code || !same_type(first->type, second->type)) return false;
  if (one->code == OP_CONSTANT) return one->bits == other->bits;
  if (one->code == OP_SPECIAL) return same_text(one->special.name, other->special.name);
  if (++addresses->visits > MOST_VISITS) return false;
  for (size_t i = 0; i < one->operands.count; i++)
    if (!same_scalar(addresses, operand_of(one, i), operand_of(other, i))) return false;
  return true;
}

static int term_divisibility(Term term) {
  return trailing_zeros((int64_t)term.factor) + term.scalar->facts->divisibility;
}

// Cancels the terms that two sums share, and gives the divisibility of what remains of their difference.
static int remaining_divisibility(Addresses *addresses, const Sum *earlier, const Sum *later, int repeated) {
  bool cancelled[MOST_VISITS] = {0};
  int divisibility = EXACT_BITS;
  addresses->visits = 0;
  FOR_EACH (term, earlier->terms) {
    bool unchanged = addresses->depths[term->scalar->id] < repeated, found = false;
    for (size_t i = 0; unchanged && !found && i < later->terms.count; i++) {
      Term other = later->terms.items[i];
      found = !cancelled[i] && other.factor == term->factor && same_scalar(addresses, term->scalar, other.scalar);
      cancelled[i] |= found;
    }
    if (!found) divisibility = least(divisibility, term_divisibility(*term));
  }
  for (size_t i = 0; i < later->terms.count; i++)
    if (!cancelled[i]) divisibility = least(divisibility, term_divisibility(later->terms.items[i]));
  return divisibility;
}

Meeting meeting_of(Addresses *addresses, const Value *earlier, const Value *later, int repeated) {
  const Sum *first = sum_of(addresses, earlier);
  const Sum *second = sum_of(addresses, later);
  bool alike = dtype_bytes(earlier->type.element.dtype) == dtype_bytes(later->type.element.dtype) &&
               index_bits(earlier) == index_bits(later);
  if (!alike || !first->affine || !second->affine) return MEET_ANYWHERE;
  uint64_t lowest_bits = 0;
  for (int bit = 0; bit < index_bits(earlier); bit++) {
    uint64_t step = first->steps[bit];
    uint64_t lowest = (uint32_t)(step & -step);
    if (step != second->steps[bit] || !lowest || lowest & lowest_bits) return MEET_ANYWHERE;
    lowest_bits |= lowest;
  }
  int unknown = remaining_divisibility(addresses, first, second, repeated);
  int known = trailing_zeros((int64_t)(first->constant - second->constant));
  if (known < unknown) return lowest_bits >> known & 1 ? MEET_ANYWHERE : MEET_NEVER;
  return lowest_bits >> unknown ? MEET_ANYWHERE : MEET_SAME_INDEX;
}
