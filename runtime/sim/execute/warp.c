// Runs one warp for a time slice: the interpreter's loop, lanes that part and meet again, and collectives that
// assemble.
#include "sim/rows.h"

// After this many time slices in a row apart, lanes of higher rank get to run too, in case the others spin on them.
enum { PATIENCE = 16, MAX_COLLECTIVE_SLOTS = 8 };

static void add_path(Warp *warp, const Op *op, Lanes lanes, bool parked) {
  if (!lanes) return;
  Path *path = warp->paths, *end = path + warp->path_count;
  while (path < end && (path->op != op || path->parked != parked))
    path++;
  if (path == end) warp->paths[warp->path_count++] = (Path){op, 0, parked};
  path->lanes |= lanes;
}

static void remove_lanes(Warp *warp, Lanes lanes) {
  for (int i = warp->path_count - 1; i >= 0; i--)
    if (!(warp->paths[i].lanes &= ~lanes)) warp->paths[i] = warp->paths[--warp->path_count];
}

static Lanes members_of(const Warp *warp, const Op *op, int lane) {
  return op->flow != FLOW_MEMBERS ? ALL_LANES : row(warp, op, op->slots - 1)[lane];
}

static Lanes lanes_naming(const Warp *warp, const Op *op, Lanes members) {
  if (op->flow != FLOW_MEMBERS) return members == ALL_LANES ? ALL_LANES : 0;
  const uint32_t *named = row(warp, op, op->slots - 1);
  Lanes lanes = 0;
  EACH_LANE lanes |= named[lane] == members ? lane_bit[lane] : 0;
  return lanes;
}

static bool is_assembled(const Warp *warp, const Op *op, Lanes mask) {
  Lanes members = members_of(warp, op, first_lane(mask));
  return (members & warp->live) == mask && (lanes_naming(warp, op, members) & mask) == mask;
}

// Lanes in different arms of a branch may meet at two copies of one instruction, unless it is `.aligned`.
static bool can_meet(const Op *a, const Op *b) {
  return a == b || (a->flow != FLOW_WARP && b->flow != FLOW_WARP && a->run == b->run && a->variant == b->variant &&
                    a->combine == b->combine && a->types[0] == b->types[0] && a->slots == b->slots);
}

static void copy_slot(const Op *op, int slot, uint32_t *to, const uint32_t *from, Lanes flip, Lanes lanes) {
  if (op->predicates >> slot & 1) {
    *to = (*to & ~lanes) | ((*from ^ flip) & lanes);
    return;
  }
  put_row(to, from, lanes);
  if (op->written >> slot & 1) return; // No collective has a result of 64 bits.
  put_row(to + LANES, from + LANES, lanes);
}

// Runs the copies as one op whose operands are gathered in a scratch bank.
static void run_copies(Warp *warp, const Path *copies, int count, Lanes group) {
  uint32_t scratch[MAX_COLLECTIVE_SLOTS][2 * LANES] = {{0}};
  Operand operands[MAX_COLLECTIVE_SLOTS];
  Op merged = *copies->op;
  merged.operands = operands;
  merged.widened = 0;
  for (int slot = 0; slot < merged.slots; slot++) {
    operands[slot] = slot * sizeof scratch[0];
    for (const Path *copy = copies; copy < copies + count; copy++) {
      Lanes flip = copy->op->operands[slot] & OPERAND_MARKED ? ALL_LANES : 0;
      copy_slot(&merged, slot, scratch[slot], row(warp, copy->op, slot), flip, copy->lanes);
    }
  }
  uint8_t *registers = warp->banks[0];
  warp->banks[0] = (uint8_t *)scratch;
  merged.run(warp, &merged, group);
  warp->banks[0] = registers;
  for (int slot = 0; slot < merged.slots; slot++)
    for (const Path *copy = copies; copy < copies + count && merged.written >> slot & 1; copy++)
      copy_slot(&merged, slot, row(warp, copy->op, slot), scratch[slot], 0, copy->lanes);
}

// Runs the collective at which `lane` is parked, if all its members are there. Returns the lanes that are.
static Lanes try_collective(Warp *warp, const Op *op, int lane, bool *ran) {
  Lanes members = members_of(warp, op, lane);
  Lanes present = 0;
  warp->op = op;
  if (!(members >> lane & 1))
    sim_fault(warp, lane, SIM_ILLEGAL, "lane %d is not in its own member mask 0x%08x", lane, members);
  Path copies[LANES];
  int count = 0;
  for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
    Lanes lanes =
        path->parked && can_meet(op, path->op) ? path->lanes & members & lanes_naming(warp, path->op, members) : 0;
    if (lanes) copies[count++] = (Path){path->op, lanes};
    present |= lanes;
  }
  if (!count || present != (members & warp->live)) return present;
  if (count == 1)
    op->run(warp, op, present);
  else
    run_copies(warp, copies, count, present);
  remove_lanes(warp, present);
  for (int i = 0; i < count; i++)
    add_path(warp, copies[i].op + 1, copies[i].lanes, false);
  *ran = true;
  return present;
}

static void run_assembled(Warp *warp) {
  Lanes tried = 0;
  for (int i = 0; i < warp->path_count;) {
    Lanes lanes = warp->paths[i].parked ? warp->paths[i].lanes & ~tried : 0;
    bool ran = false;
    if (lanes) tried |= try_collective(warp, warp->paths[i].op, first_lane(lanes), &ran);
    i = ran ? 0 : i + !lanes;
  }
}

static void branch_by_table(Warp *warp, const Op *op, Lanes mask) {
  FOR_LANES(mask) {
    uint32_t index = row(warp, op, 0)[lane];
    if (index >= op->slots - 1U) sim_fault(warp, lane, SIM_ILLEGAL, "branch index %u is outside its table", index);
    add_path(warp, warp->machine->entry->ops + op->operands[1 + index], lane_bit[lane], false);
  }
}

// The lanes in `mask` take the op, after which the path is no longer one.
static void part(Warp *warp, const Op *op, Lanes mask) {
  switch (op->flow) {
  case FLOW_BRANCH: add_path(warp, warp->machine->entry->ops + op->operands[0], mask, false); return;
  case FLOW_TABLE: branch_by_table(warp, op, mask); return;
  case FLOW_EXIT: warp->live &= ~mask; break;
  default: add_path(warp, op, mask, true); break;
  }
  run_assembled(warp);
}

// Ranks rise along every path but the one from a loop's end back to its beginning.
static void mark_op(uint8_t *marks, const Op *ops, const Op *op, Lanes lanes, Lanes mask) {
  if (mask) marks[op - ops] |= SIM_MARK_RAN;
  if (op->flow == FLOW_BRANCH && mask && ops[op->operands[0]].rank <= op->rank)
    marks[op->operands[0]] |= SIM_MARK_REPEATED;
  bool falls_through = op->flow < FLOW_BRANCH || mask != lanes;
  if (falls_through && op[1].rank < op->rank) marks[op + 1 - ops] |= SIM_MARK_REPEATED;
}

// Runs lanes together until they part, wait or reach others. Returns how many ops that took.
static int64_t run_path(Warp *warp, const Op *op, Lanes lanes, uint32_t others_rank, int64_t budget) {
  const Op *ops = warp->machine->entry->ops;
  uint8_t *marks = warp->machine->launch->marks;
  for (int64_t issued = 1;; issued++) {
    Lanes mask = op->guarded ? lanes & predicate_of(warp, op->guard) : lanes;
    warp->op = op;
    if (marks) mark_op(marks, ops, op, lanes, mask);
    if (op->watched_count && mask) sim_check_registers(warp, op);
    if (!mask) {
      op++;
    } else if (op->flow == FLOW_PLAIN) {
      op->run(warp, op, mask);
      op++;
    } else if (op->flow == FLOW_BRANCH && mask == lanes) {
      op = ops + op->operands[0];
    } else if (op->flow == FLOW_POLL || (op->flow < FLOW_BRANCH && is_assembled(warp, op, mask))) {
      op->run(warp, op, mask);
      op++;
      if (warp->yields) budget = 0;
    } else {
      add_path(warp, op + 1, lanes & ~mask, false);
      part(warp, op, mask);
      return issued;
    }
    if (issued < budget && op->rank < others_rank) continue;
    add_path(warp, op, lanes, false);
    return issued;
  }
}

static _Noreturn void report_missing_lanes(Warp *warp) {
  const Path *path = warp->paths, *other = warp->paths + warp->path_count - 1;
  int lane = first_lane(path->lanes);
  warp->op = path->op;
  Lanes members = members_of(warp, path->op, lane);
  Lanes missing = members & warp->live & ~(path->lanes & lanes_naming(warp, path->op, members));
  while (other > path && !(other->lanes & missing))
    other--;
  sim_say(sim_begin_fault(warp), "deadlock: this waits for lanes 0x%08x of its warp, which wait %sat ", missing,
          other == path ? "with another member mask " : "");
  sim_say_op(warp->machine, other->op);
  sim_end_fault(warp, lane, SIM_DEADLOCK);
}

static int64_t run_next_path(Warp *warp, bool any, int64_t budget) {
  const Path *chosen = NULL;
  uint32_t others_rank = UINT32_MAX, ready = 0;
  for (const Path *path = warp->paths; path < warp->paths + warp->path_count; path++) {
    if (path->parked) continue;
    bool better = !chosen || (any ? sim_random(warp->machine) % (ready + 1) == 0 : path->op->rank < chosen->op->rank);
    const Path *loser = better ? chosen : path;
    if (loser && loser->op->rank < others_rank) others_rank = loser->op->rank;
    if (better) chosen = path;
    ready++;
  }
  if (!chosen) report_missing_lanes(warp);
  if (ready == 1) warp->diverged_slices = 0;
  Path path = *chosen;
  remove_lanes(warp, path.lanes);
  return run_path(warp, path.op, path.lanes, any ? UINT32_MAX : others_rank, budget);
}

void sim_run_warp(Warp *warp, int64_t budget) {
  Machine *machine = warp->machine;
  if (machine->entry->reads_time) sim_fill_specials(warp);
  warp->diverged_slices++;
  bool any = warp->diverged_slices > PATIENCE && warp->diverged_slices % 2;
  int64_t issued = 0;
  for (warp->yields = false; warp->live && !warp->yields && issued < budget; any = false)
    issued += run_next_path(warp, any, budget - issued);
  machine->counts.warp_instructions += issued;
  if (!warp->live) sim_retire_warp(warp);
}
