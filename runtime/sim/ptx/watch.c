// Finds the registers that wgmma uses, and gives each op that names one a list of them for check/accumulators.c.
//
// Compilers copy an accumulator with `mov` at every step, and ptxas gives all the copies one register. So every
// register that a chain of such moves connects to a wgmma is watched too.
#include "sim/ptx/reader.h"

enum { A_REGISTERS = 4 };

typedef struct {
  uint32_t parent;  // In a tree of the registers that moves connect.
  bool multiplied;  // Of a root: a wgmma uses one of them.
  uint32_t watched; // 1 + its number among the watched, or 0.
} Node;

static Node *root_of(Node *nodes, uint32_t number) {
  while (nodes[number].parent != number) {
    nodes[number].parent = nodes[nodes[number].parent].parent;
    number = nodes[number].parent;
  }
  return &nodes[number];
}

static RegisterRole role_of(const Op *op, Use use) {
  if (!(op->flags & IS_WGMMA)) return use.writes ? ROLE_WRITTEN : ROLE_READ;
  if (use.slot < op->lists[0]) return ROLE_ACCUMULATOR;
  bool is_a = op->lists[1] == A_REGISTERS && use.slot < op->lists[0] + A_REGISTERS;
  return is_a ? ROLE_FACTOR : ROLE_READ;
}

// Neither a guard nor the sink.
static bool is_data(Use use) {
  return use.slot != GUARD_SLOT && use.number != 0;
}

static Node *connect(Reader *reader) {
  const Body *body = &reader->body;
  const Use *uses = body->uses.items;
  Node *nodes = sim_allocate(&reader->scratch, body->registers.count, sizeof *nodes);
  for (uint32_t i = 0; i < body->registers.count; i++)
    nodes[i].parent = i;
  for (size_t i = 1; i < body->uses.count; i++) {
    bool is_move = uses[i - 1].op == uses[i].op && body->entry->ops[uses[i].op].flags & IS_MOVE;
    if (is_move && is_data(uses[i - 1]) && is_data(uses[i]))
      root_of(nodes, uses[i].number)->parent = root_of(nodes, uses[i - 1].number)->parent;
  }
  for (size_t i = 0; i < body->uses.count; i++)
    if (is_data(uses[i]) && role_of(&body->entry->ops[uses[i].op], uses[i]) >= ROLE_FACTOR)
      root_of(nodes, uses[i].number)->multiplied = true;
  return nodes;
}

void sim_watch_registers(Reader *reader) {
  const Body *body = &reader->body;
  SimEntry *entry = body->entry;
  if (!entry->uses_wgmma) return;
  Node *nodes = connect(reader);
  // The uses of one op lie together, so its list is a part of this array.
  WatchedUse *next = sim_allocate(&reader->module->pool, body->uses.count, sizeof *next);
  for (size_t i = 0; i < body->uses.count; i++) {
    Use use = body->uses.items[i];
    if (!is_data(use) || !root_of(nodes, use.number)->multiplied) continue;
    Node *node = &nodes[use.number];
    if (!node->watched) node->watched = ++entry->watched_registers;
    Op *op = &entry->ops[use.op];
    if (!op->watched_count++) op->watched = next;
    *next++ = (WatchedUse){node->watched - 1, role_of(op, use)};
  }
}
