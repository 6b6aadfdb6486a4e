// Finishes an entry: resolves labels, gives registers their rows and builds the constants.
//
// Compilers emit a new register for every value. Those that live inside one basic block share rows, which keeps a
// warp's registers small enough for the host's caches.
#include "sim/ptx/reader.h"

#include <string.h>

// Handlers may load operands, and high words, that their op does not have. So every op has this many slots, the spare
// ones naming the first row, and each bank ends with spare rows.
enum { LEAST_SLOTS = 4 };

static void copy_ops(Reader *reader) {
  const Body *body = &reader->body;
  SimEntry *entry = body->entry;
  Pool *pool = &reader->module->pool;
  entry->op_count = body->ops.count;
  entry->ops = sim_allocate(pool, entry->op_count, sizeof(Op));
  entry->origins = sim_allocate(pool, entry->op_count, sizeof(Origin));
  Operand *slots = sim_allocate(pool, body->slots.count + (size_t)LEAST_SLOTS * entry->op_count, sizeof(Operand));

  for (size_t i = 0, next = 0; i < entry->op_count; i++) {
    entry->origins[i] = body->origins.items[i];
    entry->ops[i] = body->ops.items[i];
    entry->ops[i].operands = slots;
    int count = entry->ops[i].slots;
    for (int slot = 0; slot < count; slot++)
      slots[slot] = body->slots.items[next++];
    slots += count > LEAST_SLOTS ? count : LEAST_SLOTS;
  }
}

static void resolve_jumps(Reader *reader) {
  const Body *body = &reader->body;
  for (size_t i = 0; i < body->jumps.count; i++) {
    Jump jump = body->jumps.items[i];
    const Symbol *label = sim_look_up(reader, jump.scope, jump.label.text, jump.label.length);
    if (!label || label->kind != SYMBOL_LABEL) sim_refuse(reader, jump.label.line, "no label '%.*s'", SHOW(jump.label));
    body->entry->ops[jump.op].operands[jump.slot] = label->value;
    body->entry->ops[label->value].joins = true;
  }
}

static void find_lifetimes(Body *body) {
  uint32_t block = 0, op = 0;
  for (size_t i = 0; i < body->uses.count; i++) {
    Use use = body->uses.items[i];
    // Lanes that stay on the straight path past a branch keep their rows, so only a label starts a new block.
    while (op < use.op)
      block += body->entry->ops[++op].joins;
    Register *value = &body->registers.items[use.number];
    bool first_op = !value->seen || value->first_op == use.op;
    value->lasting |= value->bits == 1 || (first_op ? !use.replaces : value->block != block);
    if (!value->seen) value->first_op = use.op;
    value->seen = true;
    value->block = block;
    value->last_op = use.op;
  }
}

typedef struct {
  VECTOR(Operand) free[2]; // Single rows, and pairs.
  uint32_t predicate_end, end;
} Rows;

static Operand take_row(Rows *rows, const Register *value) {
  bool wide = value->bits == 64;
  if (value->bits == 1) return (rows->predicate_end += sizeof(Lanes)) - sizeof(Lanes);
  if (!value->lasting && rows->free[wide].count) return rows->free[wide].items[--rows->free[wide].count];
  Operand row = rows->end;
  rows->end += wide ? 2 * ROW_BYTES : ROW_BYTES;
  return row;
}

static void free_rows(Reader *reader, Rows *rows, size_t first_use, size_t end_use) {
  Body *body = &reader->body;
  for (size_t i = first_use; i < end_use; i++) {
    Register *value = &body->registers.items[body->uses.items[i].number];
    if (value->lasting || value->last_op != body->uses.items[i].op) continue;
    PUSH(&reader->scratch, rows->free[value->bits == 64], value->operand);
    value->lasting = true; // An op may name it twice.
  }
}

static void place_registers(Reader *reader) {
  Body *body = &reader->body;
  Rows rows = {0};
  for (size_t i = 0; i < body->registers.count; i++)
    if (body->registers.items[i].seen && body->registers.items[i].bits == 1) rows.end += sizeof(Lanes);
  rows.end = round_up(rows.end + 1, ROW_BYTES);
  for (size_t i = 0, first_use = 0; i < body->uses.count; i++) {
    Use use = body->uses.items[i];
    if (use.op != body->uses.items[first_use].op) {
      free_rows(reader, &rows, first_use, i);
      first_use = i;
    }
    Register *value = &body->registers.items[use.number];
    if (!value->placed) value->operand = take_row(&rows, value);
    value->placed = true;
    Op *op = &body->entry->ops[use.op];
    *(use.slot == GUARD_SLOT ? &op->guard : &op->operands[use.slot]) |= value->operand;
  }
  body->entry->register_bytes = rows.end + 2 * ROW_BYTES;
}

static void list_specials(Reader *reader) {
  const Body *body = &reader->body;
  SimEntry *entry = body->entry;

  entry->specials = sim_allocate(&reader->module->pool, body->specials.count, sizeof(SpecialUse));
  for (size_t i = 0; i < body->specials.count; i++) {
    SpecialUse use = body->specials.items[i];
    const Register *value = &body->registers.items[use.operand];
    if (value->placed) entry->specials[entry->special_count++] = (SpecialUse){value->operand, use.index};
  }
}

static void build_constants(Reader *reader) {
  const Body *body = &reader->body;
  body->entry->constants = sim_allocate(&reader->module->pool, body->constant_bytes + 2 * ROW_BYTES, 1);
  for (size_t i = 0; i < body->constant_capacity; i++) {
    Constant constant = body->constants[i];
    if (!constant.used) continue;
    uint32_t *words = (uint32_t *)(body->entry->constants + (constant.operand & ~OPERAND_FLAGS));
    for (int word = 0; word < (constant.wide ? 2 : 1) * LANES; word++)
      words[word] = constant.value >> word / LANES * 32;
  }
}

void sim_link_entry(Reader *reader) {
  Body *body = &reader->body;
  SimEntry *entry = body->entry;
  copy_ops(reader);
  resolve_jumps(reader);
  find_lifetimes(body);
  place_registers(reader);
  sim_watch_registers(reader);
  list_specials(reader);
  build_constants(reader);
  sim_rank_ops(&reader->scratch, entry);
  entry->local_bytes = round_up(entry->local_bytes, 16);
  entry->static_shared_bytes = body->shared_end - SHARED_START;
  entry->dynamic_start = round_up(body->shared_end, reader->dynamic_alignment);
}
