// Keeps tile code's accesses to one tensor in program order.
//
// A tile program reads as if one processor ran it. That holds by itself while each element is touched by one and the
// same thread. Unless that is proved, a store could overtake another thread's load, or a load miss another thread's
// store, so a barrier goes between them:
//
//   x = tl.load(p + 127 - i)           x = tl.load(p + 127 - i)
//   tl.store(p + i, x)          =>     barrier
//                                      tl.store(p + i, x)
#include "compiler/analysis/addresses.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"

#include <limits.h>

enum { MOST_PENDING = 256 };

// An access that may have run since the last barrier.
typedef struct {
  const Op *access;
  int repeated; // The depth of the outermost loop that may have repeated since.
} Earlier;
typedef VECTOR(Earlier) Pending;

// What is pending at the jumps to an operation.
typedef struct Landing Landing;
struct Landing {
  const Op *op;
  Landing *outer;
  Pending at_exit, at_repeat;
};

typedef struct {
  Builder builder;
  const Origins *origins;
  Addresses *addresses;
  Origins written;
  Pending pending;
  Landing *landing;
  int depth;       // Of loops.
  bool revisiting; // This walk follows only what the last iteration of a loop left pending.
} Orderer;

static bool is_ordered_access(const Op *op) {
  return has_trait(op, TRAIT_ACCESS) && !op->per_thread && op->code != OP_COPY;
}
static const Value *pointer_of(const Op *access) {
  return operand_of(access, ACCESS_POINTER);
}
static Origins origins_of(const Orderer *orderer, const Op *access) {
  return orderer->origins[pointer_of(access)->id];
}
static bool has_copies(const Orderer *orderer, const Op *access) {
  return copy_bits(pointer_of(access)->layout, orderer->builder.kernel->threads);
}

// Only the first copy of a tile stores.
static bool repeats_in_threads(const Orderer *orderer, const Op *access) {
  return access->code == OP_LOAD && !access->access.read_once && has_copies(orderer, access);
}
static bool runs_in_first_thread(const Orderer *orderer, const Op *access) {
  return element_count(pointer_of(access)->type.shape) == 1 && !repeats_in_threads(orderer, access);
}

// Sums, extremes and bitwise operations commute with their own kind, as long as nobody looks at the old values.
static bool commute(const Op *first, const Op *second) {
  if (first->code != second->code || first->code == OP_STORE) return false;
  if (first->code == OP_LOAD) return true;
  Atomic one = first->atomic, other = second->atomic;
  bool alike = one.kind == other.kind && same_element(result_of(first)->type.element, result_of(second)->type.element);
  return alike && one.kind < ATOMIC_EXCHANGE && !one.result_used && !other.result_used;
}

static bool conflict(const Orderer *orderer, Earlier earlier, const Op *later) {
  const Op *first = earlier.access;
  if (!(origins_of(orderer, first) & origins_of(orderer, later)) || commute(first, later)) return false;
  if (runs_in_first_thread(orderer, first) && runs_in_first_thread(orderer, later)) return false;
  Meeting meeting = meeting_of(orderer->addresses, pointer_of(first), pointer_of(later), earlier.repeated);
  if (meeting != MEET_SAME_INDEX) return meeting == MEET_ANYWHERE;
  return !same_layout(pointer_of(first)->layout, pointer_of(later)->layout) || repeats_in_threads(orderer, first) ||
         repeats_in_threads(orderer, later);
}

static bool synchronises(const Op *op, MemoryOrder side) {
  return op->code == OP_ATOMIC && (op->atomic.order == side || op->atomic.order == ORDER_BOTH);
}

// One thread's atomic acquires or releases for the whole block, which takes a barrier on that side of it. A lock or a
// counter, which is a scalar, also covers the block's other atomics and its reads of what others may then overwrite.
static bool is_fenced(const Orderer *orderer, const Op *earlier, const Op *later) {
  bool first_alone = runs_in_first_thread(orderer, earlier);
  bool second_alone = runs_in_first_thread(orderer, later);
  if (first_alone && second_alone) return false;
  if (synchronises(earlier, ORDER_ACQUIRE) && (later->code != OP_ATOMIC || first_alone)) return true;
  if (!synchronises(later, ORDER_RELEASE)) return false;
  return earlier->code == OP_STORE || (second_alone && origins_of(orderer, earlier) & orderer->written);
}

static bool needs_barrier(const Orderer *orderer, const Op *access) {
  if (orderer->pending.count > MOST_PENDING) return true;
  FOR_EACH (earlier, orderer->pending)
    if (is_fenced(orderer, earlier->access, access) || conflict(orderer, *earlier, access)) return true;
  return false;
}

// A barrier that a loop needs only for its first iteration goes before it.
static bool needs_barrier_before(const Orderer *orderer, const Op *op) {
  if (is_ordered_access(op)) return needs_barrier(orderer, op);
  if (op->code != OP_LOOP || op->per_thread || !orderer->pending.count) return false;
  Ops inside = all_ops(orderer->builder.job->arena, op->regions[0]);
  FOR_EACH (inner, inside)
    if (is_ordered_access(*inner) && needs_barrier(orderer, *inner)) return true;
  return false;
}

static void add_pending(Arena *arena, Pending *pending, Earlier earlier) {
  FOR_EACH (known, *pending) {
    if (known->access != earlier.access) continue;
    known->repeated = least(known->repeated, earlier.repeated);
    return;
  }
  PUSH(arena, *pending, earlier);
}

// A load of a tensor that nothing writes conflicts with nothing.
static void remember(Orderer *orderer, const Op *access) {
  if (!orderer->revisiting && origins_of(orderer, access) & orderer->written)
    add_pending(orderer->builder.job->arena, &orderer->pending, (Earlier){access, INT_MAX});
}

static void follow_jump(Orderer *orderer, const Op *jump) {
  Landing *landing = orderer->landing;
  while (landing->op != jump->target)
    landing = landing->outer;
  Pending *arriving = jump->code == OP_EXIT ? &landing->at_exit : &landing->at_repeat;
  FOR_EACH (earlier, orderer->pending)
    add_pending(orderer->builder.job->arena, arriving, *earlier);
}

static void order_region(Orderer *orderer, Region *region, Pending at_start);

// A loop's body is walked once from the loop's start, and once more from the end of an iteration.
static void order_nested(Orderer *orderer, const Op *op) {
  Landing landing = {op, orderer->landing};
  Pending before = orderer->pending;
  orderer->landing = &landing;
  orderer->depth += op->code == OP_LOOP;
  FOR_REGIONS (child, op)
    order_region(orderer, *child, before);
  if (landing.at_repeat.count && !orderer->revisiting) {
    FOR_EACH (earlier, landing.at_repeat)
      earlier->repeated = least(earlier->repeated, orderer->depth);
    orderer->revisiting = true;
    order_region(orderer, op->regions[0], landing.at_repeat);
    orderer->revisiting = false;
  }
  orderer->depth -= op->code == OP_LOOP;
  orderer->landing = landing.outer;
  orderer->pending = landing.at_exit;
}

static void order_region(Orderer *orderer, Region *region, Pending at_start) {
  Builder *builder = &orderer->builder;
  Ops ops = take_ops(region);
  orderer->pending = (Pending){0};
  PUSH_ALL(builder->job->arena, orderer->pending, at_start);
  FOR_EACH (item, ops) {
    Op *op = *item;
    builder->region = region;
    builder->at = op->at;
    if (needs_barrier_before(orderer, op)) {
      add_op(builder, OP_BARRIER, NULL, 0);
      orderer->pending.count = 0;
    }
    append_op(builder, op);
    if (is_ordered_access(op)) remember(orderer, op);
    if (has_barrier(builder->kernel, op)) orderer->pending.count = 0;
    if (is_jump(op)) follow_jump(orderer, op);
    if (op->regions[0] && !op->per_thread && !has_trait(op, TRAIT_REMOVABLE)) order_nested(orderer, op);
  }
}

static void note_used_atomics(Arena *arena, const Kernel *kernel) {
  Ops ops = all_ops(arena, &kernel->body);
  FOR_EACH (op, ops)
    FOR_EACH (operand, (*op)->operands)
      if ((*operand)->op->code == OP_ATOMIC) (*operand)->op->atomic.result_used = true;
}

void order_accesses(Job *job, Kernel *kernel) {
  Orderer orderer = {{job, kernel}, trace_origins(job->arena, kernel), analyse_addresses(job->arena, kernel)};
  orderer.written = written_origins(job->arena, kernel, orderer.origins);
  note_used_atomics(job->arena, kernel);
  order_region(&orderer, &kernel->body, (Pending){0});
}
