// Chooses a layout for every spread tile, so that as few as possible have to change layout.
//
// A tile is flexible if it can be computed afresh in any layout: a range, a constant, a broadcast, or arithmetic on
// those. Addresses and masks mostly are. The other tiles fall into groups that arithmetic, loops and branches tie
// together, and each group gets one layout. The largest groups choose first, from the needs of their loads and stores.
// Each choice asks for operands in certain layouts; those requests pass through flexible tiles and become the wishes of
// the smaller groups behind them. At the end a flexible tile is copied, and any other converted, once for each request.
#include "ir/matrix.h"
#include "layout/passes.h"

#include <stdlib.h>

typedef enum { WISH_NONE, WISH_OF_USER, WISH_OF_PRODUCER, WISH_FIXED } Strength;

typedef struct {
  Layout layout;
  Value *value; // The tile in that layout, once it is made.
} Request;

typedef struct Tile {
  Value *value;
  bool flexible;
  VECTOR(Request) requests;
  struct Tile *parent; // Toward the tile that stands for its group. The rest belongs to that tile.
  Ops ops;             // Those that work in the group's layout if they can.
  int last_use;
  Layout layout;
  Strength wish;
  bool chosen;
} Tile;

typedef struct {
  Tile *tile;
  Layout layout;
} Pending;

typedef struct {
  Builder builder;
  Tile *tiles;
  VECTOR(Pending) pending;
} Assigner;

static Tile *tile_of(const Assigner *assigner, const Value *value) {
  return &assigner->tiles[value->id];
}
static bool is_grouped(const Assigner *assigner, const Value *value) {
  return is_spread(value->type) && !tile_of(assigner, value)->flexible;
}

static Tile *group_of(Tile *tile) {
  Tile *root = tile;
  while (root->parent) root = root->parent;
  for (Tile *next; tile != root; tile = next) next = tile->parent, tile->parent = root;
  return root;
}

static void tie(Assigner *assigner, const Value *first, const Value *second) {
  if (!is_grouped(assigner, first) || !is_grouped(assigner, second)) return;
  Tile *root = group_of(tile_of(assigner, first)), *other = group_of(tile_of(assigner, second));
  if (root != other) other->parent = root;
}

static bool is_flexible(const Assigner *assigner, const Op *op) {
  if (!has_trait(op, TRAIT_PURE) || op->results.count != 1 || !is_spread(result_of(op)->type)) return false;
  // Packed PTX may care which elements meet in a register.
  bool flexible = op->code != OP_MAP_PTX || op->number == 1;
  FOR_EACH (operand, op->operands) flexible &= op->code == OP_BROADCAST || !is_grouped(assigner, *operand);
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
  if (keeps_layout(op) || op->code == OP_REDUCE)
    FOR_EACH (result, op->results) tie(assigner, result_of(op), *result);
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

// The layout in which an operation that works in `layout` takes an operand.
static Layout operand_layout(const Assigner *assigner, const Op *op, size_t index, Layout layout) {
  Shape shape = operand_of(op, index)->type.shape;
  if (receivers_of(op)) return group_of(tile_of(assigner, receivers_of(op)->items[index]))->layout;
  if (op->code == OP_DOT && index != DOT_SUM) return fragment_layout(op, index);
  if (op->code == OP_BROADCAST) return map_layout(layout, narrowing_map(result_of(op)->type.shape, shape));
  if (op->code == OP_TRANSPOSE) return map_layout(layout, untransposing_map(shape, op->table));
  if (op->code == OP_GATHER && index == 0 && element_count(shape) != element_count(result_of(op)->type.shape))
    return plain_layout(assigner, shape, (Coalescing){-1});
  return layout;
}

static Layout result_layout(const Assigner *assigner, const Op *op, const Value *result) {
  if (op->regions[0] && !has_trait(op, TRAIT_REMOVABLE)) return group_of(tile_of(assigner, result))->layout;
  if (op->code == OP_HISTOGRAM) return group_of(tile_of(assigner, result))->layout;
  if (op->code != OP_REDUCE) return op->layout;
  Shape shape = operand_of(op, 0)->type.shape, reduced = shape;
  reduced.sizes[op->number] = 1;
  return map_layout(op->layout, narrowing_map(shape, reduced));
}

static void wish(Tile *tile, Layout layout, Strength strength) {
  Tile *group = group_of(tile);
  if (!group->chosen && strength > group->wish) group->layout = layout, group->wish = strength;
}

static Request *find_request(const Tile *tile, Layout layout) {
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
    if (!next.tile->flexible) wish(next.tile, next.layout, WISH_OF_USER);
    for (size_t i = 0; next.tile->flexible && i < op->operands.count; i++)
      request_operand(assigner, op, i, next.layout);
  }
}

static void settle(Assigner *assigner, Op *op, Layout layout) {
  int threads = assigner->builder.kernel->threads;
  if (has_trait(op, TRAIT_ACCESS) && !is_coalesced_enough(op, layout, threads))
    layout = plain_layout(assigner, operand_of(op, 0)->type.shape, best_coalescing(op, threads));
  op->layout = layout;
  for (size_t i = 0; i < op->operands.count; i++) request_operand(assigner, op, i, layout);
  pass_on_requests(assigner);
  if ((op->code == OP_REDUCE || has_fixed_layout(op)) && is_spread(result_of(op)->type))
    wish(tile_of(assigner, result_of(op)), result_layout(assigner, op, result_of(op)),
         has_fixed_layout(op) ? WISH_FIXED : WISH_OF_PRODUCER);
}

// The layout of the widest access among `ops`. Without one, the lanes go to the axis that is not being reduced.
static Layout own_layout(const Assigner *assigner, Ops ops, Shape shape) {
  Coalescing best = {-1};
  int packed = 0;
  FOR_EACH (item, ops) {
    const Op *op = *item;
    if (op->code == OP_MAP_PTX || op->code == OP_MAP_VOLATILE_PTX) packed = log2_floor(op->number);
    if (!has_trait(op, TRAIT_ACCESS)) continue;
    Coalescing wanted = best_coalescing(op, assigner->builder.kernel->threads);
    if (wanted.axis >= 0 && (best.axis < 0 || wanted.vector_bits > best.vector_bits))
      best = wanted, shape = operand_of(op, 0)->type.shape;
  }
  if (best.vector_bits < packed) best.vector_bits = packed;
  return plain_layout(assigner, shape, best);
}

// A user's wish often makes many copies of a small tile, which would multiply the work of a scan or a reduction.
static bool suits_group(const Tile *group, int threads) {
  bool costly = false;
  FOR_EACH (op, group->ops) costly |= (*op)->code == OP_SCAN || (*op)->code == OP_REDUCE || (*op)->code == OP_ATOMIC;
  int share = element_count(group->value->type.shape) / threads;
  return group->wish > WISH_OF_USER ||
         (group->wish && (!costly || register_count(group->value->type, group->layout) <= 2 * (share + 1)));
}

static void choose(Assigner *assigner, Tile *group) {
  if (!suits_group(group, assigner->builder.kernel->threads))
    group->layout = own_layout(assigner, group->ops, group->value->type.shape);
  group->chosen = true;
  FOR_EACH (item, group->ops) {
    Op *op = *item;
    const Values *receivers = receivers_of(op);
    if (!receivers) settle(assigner, op, group->layout);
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

static void join_group(Assigner *assigner, Op *op, const Value *member, int position) {
  Tile *group = group_of(tile_of(assigner, member));
  PUSH(assigner->builder.job->arena, group->ops, op);
  group->last_use = position;
}

static void place_op(Assigner *assigner, Op *op, int position) {
  const Values *receivers = receivers_of(op);
  const Value *spread = first_spread(op);
  for (size_t i = 0; receivers && i < receivers->count; i++)
    if (is_spread(operand_of(op, i)->type)) join_group(assigner, op, receivers->items[i], position);
  if (!spread || receivers || op->code == OP_IF || op->code == OP_SCOPE || is_flexible(assigner, op)) return;
  const Value *anchor = anchor_of(assigner, op);
  if (anchor)
    join_group(assigner, op, anchor, position);
  else if (op->code == OP_ENTER || op->code == OP_LEAVE)
    settle(assigner, op, row_per_thread_layout(spread->type.shape));
  else if (has_fixed_layout(op))
    settle(assigner, op, op->layout);
  else
    settle(assigner, op, own_layout(assigner, (Ops){&op, 1}, spread->type.shape));
}

// Larger groups first, and among equals those that are used last, so that wishes flow toward the producers.
static int compare_groups(const void *first, const void *second) {
  const Tile *left = *(Tile *const *)first, *right = *(Tile *const *)second;
  int larger = element_count(right->value->type.shape) - element_count(left->value->type.shape);
  return larger                              ? larger
         : left->last_use != right->last_use ? right->last_use - left->last_use
                                             : left->value->id - right->value->id;
}

static void choose_all(Assigner *assigner, int tile_count) {
  VECTOR(Tile *) groups = {0};
  for (Tile *tile = assigner->tiles; tile < assigner->tiles + tile_count; tile++)
    if (tile->value && is_grouped(assigner, tile->value) && !tile->parent)
      PUSH(assigner->builder.job->arena, groups, tile);
  if (groups.count) qsort(groups.items, groups.count, sizeof *groups.items, compare_groups);
  FOR_EACH (group, groups) choose(assigner, *group);
}

static Value *laid_out(Assigner *assigner, Value *value, const Value *original, Layout layout) {
  if (register_count(value->type, layout) > MOST_REGISTERS)
    fail(assigner->builder.job, value->op->at,
         "a tile of shape %s puts more than %d elements in each thread; use a smaller one or more warps",
         describe_shape(assigner->builder.job->arena, value->type.shape), MOST_REGISTERS);
  value->layout = layout;
  value->facts = original->facts;
  return value;
}

static void replace_operands(const Assigner *assigner, Op *op) {
  for (size_t i = 0; i < op->operands.count; i++)
    if (is_spread(operand_of(op, i)->type))
      op->operands.items[i] =
          find_request(tile_of(assigner, operand_of(op, i)), operand_layout(assigner, op, i, op->layout))->value;
}

static void copy_for_requests(Assigner *assigner, const Op *op) {
  Builder *builder = &assigner->builder;
  FOR_EACH (request, tile_of(assigner, result_of(op))->requests) {
    Value *copy = build(builder, op->code, result_of(op)->type, op->operands.items, op->operands.count);
    Op fresh = *copy->op;
    *copy->op = *op;
    copy->op->operands = fresh.operands, copy->op->results = fresh.results, copy->op->layout = request->layout;
    replace_operands(assigner, copy->op);
    request->value = laid_out(assigner, copy, result_of(op), request->layout);
  }
}

static void convert_for_requests(Assigner *assigner, Value *value, Layout layout) {
  laid_out(assigner, value, value, layout);
  FOR_EACH (request, tile_of(assigner, value)->requests) {
    request->value = value;
    if (!same_layout(request->layout, layout))
      request->value = laid_out(assigner, build(&assigner->builder, OP_CONVERT, value->type, OPERANDS(value)), value,
                                request->layout);
  }
}

static void rewrite(Assigner *assigner, Region *region) {
  Builder *builder = &assigner->builder;
  Ops ops = region->ops;
  region->ops = (Ops){0};
  builder->region = region;
  FOR_EACH (argument, region->arguments)
    if (is_spread((*argument)->type))
      convert_for_requests(assigner, *argument, group_of(tile_of(assigner, *argument))->layout);
  FOR_EACH (item, ops) {
    Op *op = *item;
    builder->at = op->at;
    if (op->results.count && tile_of(assigner, result_of(op))->flexible) {
      copy_for_requests(assigner, op);
      continue;
    }
    replace_operands(assigner, op);
    PUSH(builder->job->arena, region->ops, op);
    for (int i = 0; i < 2 && op->regions[i]; i++) rewrite(assigner, op->regions[i]);
    builder->region = region;
    FOR_EACH (result, op->results)
      if (is_spread((*result)->type)) convert_for_requests(assigner, *result, result_layout(assigner, op, *result));
  }
}

void assign_layouts(Job *job, Kernel *kernel) {
  Assigner assigner = {{job, kernel}, NEW_ARRAY(job->arena, Tile, kernel->value_count)};
  Ops ops = all_ops(job->arena, &kernel->body);
  FOR_EACH (op, ops) {
    FOR_EACH (result, (*op)->results) tile_of(&assigner, *result)->value = *result;
    if ((*op)->regions[0])
      FOR_EACH (argument, (*op)->regions[0]->arguments) tile_of(&assigner, *argument)->value = *argument;
    form_groups(&assigner, *op);
  }
  for (size_t i = 0; i < ops.count; i++) place_op(&assigner, ops.items[i], (int)i);
  choose_all(&assigner, kernel->value_count);
  rewrite(&assigner, &kernel->body);
}
