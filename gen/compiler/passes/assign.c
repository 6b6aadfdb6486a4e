// Chooses a layout for every spread tile, so that the kernel's estimated cost is low.
//
// A tile is flexible if it can be computed afresh in any layout: a range, a constant, a broadcast, or arithmetic on
// those. Addresses and masks mostly are. The other tiles fall into groups that arithmetic, loops and branches tie
// together, and each group gets one layout: the cheapest of those that its accesses or its neighbours would like. The
// largest groups choose first. Each choice asks for operands in certain layouts; those requests pass through flexible
// tiles and become the wishes of the groups behind them. At the end a flexible tile is copied, and any other
// converted, once for each request.
//
//   %x = load %rows             %x <lanes along a row> = load %rows
//   store %columns, %x    =>    %y <lanes along a column> = convert %x
//                               store %columns, %y
#include "compiler/passes/assign.h"
#include "compiler/ir/matrix.h"

#include <stdlib.h>

enum { MOST_CANDIDATES = 8, ITERATIONS_OF_A_LOOP = 8, MOST_WEIGHT = 4096 };

static bool is_grouped(const Assigner *assigner, const Value *value) {
  return is_spread(value->type) && !tile_of(assigner, value)->flexible;
}

Tile *group_of(Tile *tile) {
  Tile *root = tile;
  while (root->parent)
    root = root->parent;
  for (Tile *next; tile != root; tile = next) {
    next = tile->parent;
    tile->parent = root;
  }
  return root;
}

static void tie(Assigner *assigner, const Value *first, const Value *second) {
  if (!is_grouped(assigner, first) || !is_grouped(assigner, second)) return;
  Tile *root = group_of(tile_of(assigner, first));
  Tile *other = group_of(tile_of(assigner, second));
  if (root != other) other->parent = root;
}

static bool is_flexible(const Assigner *assigner, const Op *op) {
  if (!has_trait(op, TRAIT_PURE) || op->results.count != 1 || !is_spread(result_of(op)->type)) return false;
  // Packed PTX may care which elements meet in a register.
  bool flexible = op->code != OP_MAP_PTX || op->ptx.pack == 1;
  FOR_EACH (operand, op->operands)
    flexible &= op->code == OP_BROADCAST || !is_grouped(assigner, *operand);
  return flexible;
}

static bool keeps_layout(const Op *op) {
  return has_trait(op, TRAIT_ELEMENTWISE) || op->code == OP_RESHAPE || op->code == OP_SCAN;
}

static void form_groups(Assigner *assigner, const Op *op) {
  if (is_flexible(assigner, op)) tile_of(assigner, result_of(op))->flexible = true;
  const Values *receivers = receivers_of(op);
  const Value *first = keeps_layout(op) ? result_of(op) : NULL;
  for (size_t i = 0; i < op->operands.count; i++) {
    Value *operand = operand_of(op, i);
    if (receivers) tie(assigner, receivers->items[i], operand);
    if (!first && op->code == OP_REDUCE && is_grouped(assigner, operand)) first = operand;
    if (first) tie(assigner, first, operand);
  }
  if (op->code == OP_ATOMIC) tie(assigner, result_of(op), operand_of(op, ACCESS_VALUE));
  if (keeps_layout(op) || op->code == OP_REDUCE)
    FOR_EACH (result, op->results)
      tie(assigner, result_of(op), *result);
}

static bool has_fixed_layout(const Op *op) {
  return op->code == OP_ENTER || op->code == OP_LEAVE || op->code == OP_DOT || op->code == OP_AWAIT;
}

// The tile whose group gives an operation its layout, or null if it must choose for itself.
static const Value *anchor_of(const Assigner *assigner, const Op *op) {
  bool follows_operands =
      op->code == OP_REDUCE || op->code == OP_HISTOGRAM || !op->results.count || !is_spread(result_of(op)->type);
  if (has_fixed_layout(op) || op->code == OP_COPY) return NULL;
  if (!follows_operands) return result_of(op);
  for (size_t i = op->operands.count; i-- > 0;)
    if (is_grouped(assigner, operand_of(op, i))) return operand_of(op, i);
  return NULL;
}

static Layout plain_layout(const Assigner *assigner, Shape shape, Coalescing coalescing) {
  return blocked_layout(shape, coalescing.axis < 0 ? shape.rank - 1 : coalescing.axis, coalescing.vector_bits,
                        assigner->builder.kernel->threads);
}

Layout operand_layout(const Assigner *assigner, const Op *op, size_t index, Layout layout) {
  Shape shape = operand_of(op, index)->type.shape;
  if (receivers_of(op)) return group_of(tile_of(assigner, receivers_of(op)->items[index]))->layout;
  if (op->code == OP_DOT && index != DOT_SUM) return fragment_layout(op, index);
  if (op->code == OP_BROADCAST) return map_layout(layout, narrowing_map(result_of(op)->type.shape, shape));
  if (op->code == OP_TRANSPOSE) return map_layout(layout, untransposing_map(shape, op->order));
  if (op->code == OP_GATHER && index == 0 && element_count(shape) != element_count(result_of(op)->type.shape))
    return plain_layout(assigner, shape, (Coalescing){-1});
  return layout;
}

Layout result_layout(const Assigner *assigner, const Op *op, const Value *result) {
  if (op->regions[0] && !has_trait(op, TRAIT_REMOVABLE)) return group_of(tile_of(assigner, result))->layout;
  if (op->code == OP_HISTOGRAM) return group_of(tile_of(assigner, result))->layout;
  if (op->code != OP_REDUCE) return op->layout;
  Shape shape = operand_of(op, 0)->type.shape;
  Shape reduced = shape;
  reduced.sizes[op->along.axis] = 1;
  return map_layout(reduced_layout(op, op->layout), narrowing_map(shape, reduced));
}

static void wish(Assigner *assigner, Tile *tile, Layout layout, bool made) {
  Tile *group = group_of(tile);
  if (!group->chosen) PUSH(assigner->builder.job->arena, group->wishes, (Wish){tile, layout, made});
}

Request *find_request(const Tile *tile, Layout layout) {
  FOR_EACH (request, tile->requests)
    if (same_layout(request->layout, layout)) return request;
  return NULL;
}

static void request_operand(Assigner *assigner, const Op *op, size_t index, Layout layout) {
  Value *operand = operand_of(op, index);
  if (!is_spread(operand->type)) return;
  PUSH(assigner->builder.job->arena, assigner->pending,
       (Pending){tile_of(assigner, operand), operand_layout(assigner, op, index, layout)});
}

static void pass_on_requests(Assigner *assigner) {
  while (assigner->pending.count) {
    Pending next = assigner->pending.items[--assigner->pending.count];
    if (find_request(next.tile, next.layout)) continue;
    PUSH(assigner->builder.job->arena, next.tile->requests, (Request){next.layout});
    const Op *op = next.tile->value->op;
    if (!next.tile->flexible) wish(assigner, next.tile, next.layout, false);
    for (size_t i = 0; next.tile->flexible && i < op->operands.count; i++)
      request_operand(assigner, op, i, next.layout);
  }
}

static Layout best_access_layout(const Assigner *assigner, const Op *access) {
  return plain_layout(assigner, operand_of(access, 0)->type.shape,
                      best_coalescing(access, assigner->builder.kernel->threads));
}

// The cost of an operation whose tiles are in `*layout`. An access moves to a layout of its own where that pays.
static int64_t cost_at_best(const Assigner *assigner, const Op *op, Layout *layout) {
  const Kernel *kernel = assigner->builder.kernel;
  int64_t in_place = receivers_of(op) ? 0 : operation_cost(kernel, op, *layout);
  if (!has_trait(op, TRAIT_ACCESS)) return in_place;
  Layout own = best_access_layout(assigner, op);
  int64_t apart = access_cost(op, own);
  if (apart < in_place && op->code == OP_LOAD) apart += change_cost(kernel, result_of(op), own, *layout);
  FOR_EACH (operand, op->operands)
    if (apart < in_place && is_grouped(assigner, *operand)) apart += change_cost(kernel, *operand, *layout, own);
  if (apart >= in_place) return in_place;
  *layout = own;
  return apart;
}

static void settle(Assigner *assigner, Op *op, Layout layout) {
  op->layout = layout;
  for (size_t i = 0; i < op->operands.count; i++)
    request_operand(assigner, op, i, layout);
  pass_on_requests(assigner);
  if ((op->code != OP_REDUCE && !has_fixed_layout(op)) || !is_spread(result_of(op)->type)) return;
  FOR_EACH (result, op->results)
    wish(assigner, tile_of(assigner, *result), result_layout(assigner, op, *result), true);
  group_of(tile_of(assigner, result_of(op)))->has_fixed_source |= has_fixed_layout(op);
}

// Whether the group's loads feed a reduction, with no product to fill the time that they take.
static bool waits_for_loads(const Tile *group) {
  bool reduces = false;
  FOR_EACH (work, group->work)
    reduces |= work->op->code == OP_REDUCE;
  return reduces && !group->has_fixed_source;
}

static int64_t group_cost(const Assigner *assigner, const Tile *group, Layout layout) {
  bool waits = waits_for_loads(group);
  int64_t cost = 0;
  FOR_EACH (work, group->work) {
    Layout own = layout;
    cost += work->weight * cost_at_best(assigner, work->op, &own);
    if (waits && work->op->code == OP_LOAD) cost += work->weight * waiting_cost(work->op, own);
  }
  FOR_EACH (each, group->wishes)
    cost += each->tile->weight * change_cost(assigner->builder.kernel, each->tile->value,
                                             each->made ? each->layout : layout, each->made ? layout : each->layout);
  return cost;
}

typedef struct {
  uint32_t packed; // Index bits that packed PTX needs in one thread.
  int count;
  Layout items[MOST_CANDIDATES];
} Candidates;

static void add_candidate(Candidates *candidates, Layout layout) {
  for (int i = 0; i < candidates->count; i++)
    if (same_layout(candidates->items[i], layout)) return;
  if (candidates->count < MOST_CANDIDATES && !(candidates->packed & ~layout.registers))
    candidates->items[candidates->count++] = layout;
}

static Candidates candidates_of(const Assigner *assigner, const Tile *group) {
  Candidates candidates = {0};
  FOR_EACH (work, group->work)
    if (work->op->code == OP_MAP_PTX || work->op->code == OP_MAP_VOLATILE_PTX)
      candidates.packed |= work->op->ptx.pack - 1;
  FOR_EACH (each, group->wishes)
    add_candidate(&candidates, each->layout);
  FOR_EACH (work, group->work) {
    if (has_trait(work->op, TRAIT_ACCESS)) add_candidate(&candidates, best_access_layout(assigner, work->op));
    if (has_trait(work->op, TRAIT_MATRIX))
      add_candidate(&candidates, staging_layout(assigner->builder.kernel, work->op->matrix));
  }
  Layout plain =
      plain_layout(assigner, group->value->type.shape, (Coalescing){-1, __builtin_popcount(candidates.packed)});
  candidates.packed = 0;
  add_candidate(&candidates, plain);
  return candidates;
}

// Of two that cost the same, the one with fewer copies wins, since it takes fewer registers.
static Layout cheapest_layout(const Assigner *assigner, const Tile *group) {
  // A sum that wgmma is still computing cannot be moved.
  FOR_EACH (each, group->wishes) {
    const Op *source = each->tile->value->op;
    if (source->code == OP_DOT && source->product->engine == ENGINE_WGMMA) return source->layout;
  }
  Candidates candidates = candidates_of(assigner, group);
  int best = 0;
  int64_t least = INT64_MAX;
  for (int i = 0; i < candidates.count && candidates.count > 1; i++) {
    int64_t cost = group_cost(assigner, group, candidates.items[i]);
    bool has_fewer_copies = held_by(candidates.items[i]) < held_by(candidates.items[best]);
    if (cost < least || (cost == least && has_fewer_copies)) {
      best = i;
      least = cost;
    }
  }
  return candidates.items[best];
}

// A transposition is free in the layout that follows from its operand's.
static void offer_transposed(Assigner *assigner, const Op *op, Layout layout) {
  int order[MAX_RANK];
  for (int axis = 0; axis < result_of(op)->type.shape.rank; axis++)
    order[op->order[axis]] = axis;
  wish(assigner, tile_of(assigner, result_of(op)),
       map_layout(layout, untransposing_map(result_of(op)->type.shape, order)), true);
}

static void choose(Assigner *assigner, Tile *group) {
  group->layout = cheapest_layout(assigner, group);
  group->chosen = true;
  FOR_EACH (op, group->transpositions)
    offer_transposed(assigner, *op, group->layout);
  FOR_EACH (work, group->work) {
    Op *op = work->op;
    const Values *receivers = receivers_of(op);
    Layout layout = group->layout;
    cost_at_best(assigner, op, &layout);
    if (!receivers) settle(assigner, op, layout);
    for (size_t i = 0; receivers && i < receivers->count; i++)
      if (is_spread(operand_of(op, i)->type) && group_of(tile_of(assigner, receivers->items[i])) == group)
        request_operand(assigner, op, i, group->layout);
    pass_on_requests(assigner);
  }
}

static const Value *first_spread(const Op *op) {
  FOR_EACH (operand, op->operands)
    if (is_spread((*operand)->type)) return *operand;
  FOR_EACH (result, op->results)
    if (is_spread((*result)->type)) return *result;
  return NULL;
}

static void join_group(Assigner *assigner, Work work, const Value *member) {
  Tile *group = group_of(tile_of(assigner, member));
  PUSH(assigner->builder.job->arena, group->work, work);
  group->last_use = assigner->position;
}

static void place_op(Assigner *assigner, Work work) {
  Op *op = work.op;
  const Values *receivers = receivers_of(op);
  const Value *spread = first_spread(op);
  for (size_t i = 0; receivers && i < receivers->count; i++)
    if (is_spread(operand_of(op, i)->type)) join_group(assigner, work, receivers->items[i]);
  if (!spread || receivers || op->code == OP_IF || op->code == OP_SCOPE || is_flexible(assigner, op)) return;
  if (op->code == OP_TRANSPOSE)
    PUSH(assigner->builder.job->arena, group_of(tile_of(assigner, spread))->transpositions, op);
  const Value *anchor = anchor_of(assigner, op);
  if (anchor)
    join_group(assigner, work, anchor);
  else if (op->code == OP_ENTER || op->code == OP_LEAVE)
    settle(assigner, op, row_per_thread_layout(spread->type.shape));
  else if (has_fixed_layout(op))
    settle(assigner, op, op->layout);
  else if (has_trait(op, TRAIT_ACCESS))
    settle(assigner, op, best_access_layout(assigner, op));
  else if (op->code == OP_WRITE)
    settle(assigner, op, staging_layout(assigner->builder.kernel, op->matrix));
  else
    settle(assigner, op, plain_layout(assigner, spread->type.shape, (Coalescing){-1}));
}

static void place_region(Assigner *assigner, const Region *region, int weight) {
  FOR_EACH (argument, region->arguments)
    tile_of(assigner, *argument)->weight = weight;
  FOR_EACH (item, region->ops) {
    Op *op = *item;
    assigner->position++;
    FOR_EACH (result, op->results)
      tile_of(assigner, *result)->weight = weight;
    place_op(assigner, (Work){op, weight});
    bool repeats = op->code == OP_LOOP && weight < MOST_WEIGHT;
    FOR_REGIONS (child, op)
      place_region(assigner, *child, repeats ? weight * ITERATIONS_OF_A_LOOP : weight);
  }
}

// A shared tile can be written from any layout, so a transposition that goes into one may as well be free.
static bool follows_source(const Tile *group) {
  bool transposes = false;
  bool writes = false;
  FOR_EACH (work, group->work) {
    transposes |= work->op->code == OP_TRANSPOSE;
    writes |= work->op->code == OP_WRITE && is_shared_tile(work->op->matrix);
  }
  return transposes && writes;
}

// Larger groups first. Among equals, those whose layout is all but fixed, and then those that are used last, so that
// wishes flow toward the producers.
static int compare_groups(const void *first, const void *second) {
  const Tile *left = *(Tile *const *)first;
  const Tile *right = *(Tile *const *)second;
  const int orders[] = {element_count(right->value->type.shape) - element_count(left->value->type.shape),
                        right->has_fixed_source - left->has_fixed_source, follows_source(left) - follows_source(right),
                        right->last_use - left->last_use};
  for (size_t i = 0; i < COUNT_OF(orders); i++)
    if (orders[i]) return orders[i];
  return left->value->id - right->value->id;
}

static void choose_all(Assigner *assigner, int tile_count) {
  VECTOR(Tile *) groups = {0};
  for (Tile *tile = assigner->tiles; tile < assigner->tiles + tile_count; tile++)
    if (tile->value && is_grouped(assigner, tile->value) && !tile->parent)
      PUSH(assigner->builder.job->arena, groups, tile);
  if (groups.count) qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
  FOR_EACH (group, groups)
    choose(assigner, *group);
}

void assign_layouts(Job *job, Kernel *kernel) {
  Assigner assigner = {{job, kernel}, NEW_ARRAY(job->arena, Tile, kernel->value_count)};
  Ops ops = all_ops(job->arena, &kernel->body);
  FOR_EACH (op, ops) {
    FOR_EACH (result, (*op)->results)
      tile_of(&assigner, *result)->value = *result;
    if ((*op)->regions[0])
      FOR_EACH (argument, (*op)->regions[0]->arguments)
        tile_of(&assigner, *argument)->value = *argument;
    form_groups(&assigner, *op);
  }
  place_region(&assigner, &kernel->body, 1);
  choose_all(&assigner, kernel->value_count);
  apply_layouts(&assigner, &kernel->body);
}
