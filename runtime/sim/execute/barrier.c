// Barriers of a warp, a block and a cluster, what they order, and what a warp's exit means to them.
#include "sim/check/shadow.h"

void sim_join_clocks(const Machine *machine, uint32_t *restrict into, const uint32_t *restrict from) {
  for (uint32_t agent = 0, count = machine->agent_count; agent < count; agent++)
    into[agent] = from[agent] > into[agent] ? from[agent] : into[agent];
}

void sim_publish(Warp *warp, uint32_t *into) {
  sim_join_clocks(warp->machine, into, warp->clocks);
  into[warp->agent] = warp->now = sim_tick(warp, warp->now);
}

HANDLER(warp_barrier) {
  uint32_t now = warp->now = sim_tick(warp, warp->now);
  if (mask == warp->live) {
    warp->clocks[warp->agent] = now;
    return;
  }
  uint32_t met[LANES] = {0};
  FOR_LANES(mask)
  for (int other = 0; other < LANES; other++)
    if (warp->met[lane][other] > met[other]) met[other] = warp->met[lane][other];
  FOR_LANES(mask) met[lane] = now;
  FOR_LANES(mask) memcpy(warp->met[lane], met, sizeof met);
}

static void finish_reduction(Warp *warp, const Barrier *barrier) {
  const Op *op = warp->op;
  if (op->combine == COMBINE_COUNT) {
    uint32_t votes[LANES];
    EACH_LANE votes[lane] = barrier->votes;
    put(warp, op, 0, votes, warp->live);
  } else if (op->combine) {
    bool holds = op->combine == COMBINE_AND ? barrier->votes == barrier->voters : barrier->votes != 0;
    put_predicate(warp, op, 0, holds ? ALL_LANES : 0, warp->live);
  }
}

static void release_if_complete(Machine *machine, Block *block, Barrier *barrier) {
  // A count that names the whole block is as good as none, so exited warps are not waited for.
  bool everyone = barrier->expected == machine->warps_per_block;
  if (!barrier->arrived || barrier->arrived < (everyone ? block->live_warps : barrier->expected)) return;
  if (everyone) sim_join_clocks(machine, barrier->clocks, block->exit_clocks);
  FOR_LANES(barrier->waiting) {
    Warp *warp = &block->warps[lane];
    sim_join_clocks(machine, warp->clocks, barrier->clocks);
    finish_reduction(warp, barrier);
    warp->state = WARP_READY;
  }
  memset(barrier->clocks, 0, machine->agent_count * sizeof(uint32_t));
  *barrier = (Barrier){.clocks = barrier->clocks};
}

static Barrier *arrive(Warp *warp, const Op *op, int slot, bool counted, Lanes mask) {
  int lane = first_lane(mask);
  uint32_t name = row(warp, op, slot)[lane];
  uint32_t threads = counted ? row(warp, op, slot + 1)[lane] : 0;
  if (name >= NAMED_BARRIERS || threads % LANES)
    sim_fault(warp, lane, SIM_ILLEGAL,
              "barrier %u for %u threads: the name must be below 16 and the count a multiple of 32", name, threads);
  Barrier *barrier = &warp->block->barriers[name];
  uint32_t whole = warp->machine->warps_per_block;
  uint32_t expected = threads ? threads / LANES : whole;
  if (barrier->arrived && barrier->expected != expected)
    sim_fault(warp, lane, SIM_ILLEGAL, "barrier %u is for %u threads here, but for %u where another warp arrived", name,
              expected * LANES, barrier->expected * LANES);
  barrier->expected = expected;
  barrier->arrived++;
  sim_publish(warp, barrier->clocks);
  warp->machine->counts.barrier_instructions++;
  return barrier;
}

// An aligned barrier promises that all who wait stand at one instruction.
static void check_alignment(Warp *warp, const Barrier *barrier) {
  if (!barrier->waiting) return;
  const Op *other = warp->block->warps[first_lane(barrier->waiting)].op;
  if (other == warp->op || !((other->flags | warp->op->flags) & ALIGNED)) return;
  sim_say(sim_begin_fault(warp), "warps meet at this aligned barrier from different branches; another waits at ");
  sim_say_op(warp->machine, other);
  sim_end_fault(warp, first_lane(warp->live), SIM_ILLEGAL);
}

static void wait_at(Warp *warp, Barrier *barrier) {
  check_alignment(warp, barrier);
  barrier->waiting |= 1U << warp->index;
  warp->state = WARP_AT_BARRIER;
  warp->yields = true;
  release_if_complete(warp->machine, warp->block, barrier);
}

HANDLER(block_barrier) {
  wait_at(warp, arrive(warp, op, 0, true, mask));
}

HANDLER(block_arrive) {
  release_if_complete(warp->machine, warp->block, arrive(warp, op, 0, true, mask));
}

HANDLER(block_reduce) {
  Barrier *barrier = arrive(warp, op, 1, op->slots == 4, mask);
  barrier->votes += __builtin_popcount(predicate(warp, op, op->slots - 1) & mask);
  barrier->voters += __builtin_popcount(mask);
  wait_at(warp, barrier);
}

static void pass_cluster_barrier(Warp *warp) {
  sim_join_clocks(warp->machine, warp->clocks, warp->machine->cluster_clocks[warp->cluster_waits++ % 2]);
  warp->state = WARP_READY;
}

static void advance_cluster(Machine *machine) {
  if (!machine->live_warps || machine->cluster_arrived < machine->live_warps) return;
  machine->cluster_phase++;
  machine->cluster_arrived = 0;
  for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++)
    if (warp->state == WARP_AT_CLUSTER_BARRIER) pass_cluster_barrier(warp);
}

HANDLER(cluster_arrive) {
  Machine *machine = warp->machine;
  if (warp->cluster_arrivals != warp->cluster_waits)
    sim_fault(warp, first_lane(mask), SIM_ILLEGAL, "a second arrival at the cluster barrier without a wait between");
  if (!(op->flags & RELAXED) || warp->fenced[SCOPE_CLUSTER])
    sim_publish(warp, machine->cluster_clocks[warp->cluster_arrivals % 2]);
  warp->cluster_arrivals++;
  machine->cluster_arrived++;
  machine->counts.barrier_instructions++;
  advance_cluster(machine);
}

HANDLER(cluster_wait) {
  if (warp->cluster_arrivals == warp->cluster_waits)
    sim_fault(warp, first_lane(mask), SIM_DEADLOCK,
              "deadlock: a wait at the cluster barrier without an arrival before it");
  warp->state = WARP_AT_CLUSTER_BARRIER;
  warp->yields = true;
  if (warp->cluster_waits < warp->machine->cluster_phase) pass_cluster_barrier(warp);
}

// Another block's access has already happened, but under another schedule it could have come after this exit.
static void check_visit(Machine *machine, const Block *block) {
  RemoteAccess remote = block->remote_access;
  if (!remote.warp || remote.time < block->exit_clocks[remote.warp->agent]) return;
  for (uint32_t i = 0; i < machine->warps_per_block; i++)
    if (block->warps[i].cluster_waits > remote.cluster_arrivals) return;
  Warp *accessor = &machine->warps[remote.warp->agent];
  accessor->op = remote.op;
  sim_fault(accessor, 0, SIM_EXITED_BLOCK,
            "access to the shared memory of block %u, which may have exited: no cluster barrier keeps it until then",
            block->id[0]);
}

void sim_retire_warp(Warp *warp) {
  Machine *machine = warp->machine;
  Block *block = warp->block;
  for (QueueKind kind = 0; kind < QUEUE_COUNT; kind++)
    sim_wait_groups(warp, kind, ALL_LANES, -1);
  sim_publish(warp, block->exit_clocks);
  warp->state = WARP_EXITED;
  block->live_warps--;
  machine->live_warps--;
  if (warp->cluster_arrivals > machine->cluster_phase)
    machine->cluster_arrived--;
  else if (machine->block_count > 1)
    sim_publish(warp, machine->cluster_clocks[machine->cluster_phase % 2]);
  for (int i = 0; i < NAMED_BARRIERS; i++)
    release_if_complete(machine, block, &block->barriers[i]);
  advance_cluster(machine);
  if (block->live_warps) return;
  check_visit(machine, block);
  sim_report_spare_bytes(block);
}

// Without `.aligned`, a warp's lanes may arrive at different copies of the instruction.
// `bar` is short for `barrier.aligned`.
static bool prepare_aligned(Op *op) {
  op->flags |= ALIGNED;
  return true;
}

static bool prepare_unaligned(Op *op) {
  if (op->flags & ALIGNED) op->flow = FLOW_WARP;
  return true;
}

#define REDUCE(how, type, operands)                                                                \
  {"bar.cta?.red." how "." type, operands, block_reduce, FLOW_WARP, .prepare = prepare_aligned}, { \
    "barrier.cta?.red." how ".aligned?." type, operands, block_reduce, FLOW_WARP                   \
  }

const Instruction sim_barrier_instructions[] = {
    {"bar.warp.sync", "i", warp_barrier, FLOW_MEMBERS},
    {"bar.cta?.sync", "i?i", block_barrier, FLOW_WARP, .prepare = prepare_aligned},
    {"barrier.cta?.sync.aligned?", "i?i", block_barrier, FLOW_ANY_COPY, .prepare = prepare_unaligned},
    {"bar|barrier.cta?.arrive.aligned?", "ii", block_arrive, FLOW_WARP},
    REDUCE("popc", "u32", "Tip"),
    REDUCE("popc", "u32", "Tiip"),
    REDUCE("and|or", "pred", "Tip"),
    REDUCE("and|or", "pred", "Tiip"),
    {"barrier.cluster.arrive.release|relaxed?.aligned?", "", cluster_arrive, FLOW_ANY_COPY,
     .prepare = prepare_unaligned},
    {"barrier.cluster.wait.acquire?.aligned?", "", cluster_wait, FLOW_ANY_COPY, .prepare = prepare_unaligned},
    {0},
};
