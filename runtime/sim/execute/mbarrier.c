// Barrier objects in shared memory. Their state is kept beside that memory, and the state operand is a phase number.
#include "sim/check/address.h"

#include <inttypes.h>

enum { MBARRIER_BYTES = 8, MAX_COUNT = (1 << 20) - 1 };

static Place locate(Warp *warp, int lane, Space space, uint64_t address) {
  Place place = sim_locate(warp, lane, (Access){space, address, MBARRIER_BYTES, MBARRIER_BYTES, true, true});
  if (!place.block) sim_fault(warp, lane, SIM_ILLEGAL, "an mbarrier must be in shared memory");
  return place;
}

static Mbarrier *search(Place place) {
  for (int i = 0; i < place.block->mbarrier_count; i++)
    if (place.block->mbarriers[i].offset == place.offset) return &place.block->mbarriers[i];
  return NULL;
}

Mbarrier *sim_find_mbarrier(Warp *warp, int lane, Space space, uint64_t address) {
  Place place = locate(warp, lane, space, address);
  Mbarrier *barrier = search(place);
  if (!barrier || !barrier->valid)
    sim_fault(warp, lane, SIM_UNWRITTEN, "the mbarrier at offset %u is not initialised; is a barrier missing?",
              place.offset - SHARED_START);
  sim_note_read(warp, place.block, place.offset, MBARRIER_BYTES, stamp_now(warp, lane) | STAMP_STRONG);
  return barrier;
}

static Mbarrier *add_mbarrier(Warp *warp, int lane, Place place) {
  Machine *machine = warp->machine;
  if (place.block->mbarrier_count == MAX_MBARRIERS)
    sim_fault(warp, lane, SIM_LIMIT, "the simulator allows a block %d mbarriers", MAX_MBARRIERS);
  Mbarrier *barrier = &place.block->mbarriers[place.block->mbarrier_count++];
  size_t agents = machine->agent_capacity, words = 2 * agents * CLOCK_KINDS;
  uint32_t *clocks = barrier->clocks[0] ? barrier->clocks[0] : sim_allocate(&machine->pool, words, sizeof(uint32_t));
  memset(clocks, 0, words * sizeof(uint32_t));
  *barrier = (Mbarrier){place.offset, machine->agent_count++, machine->start_time, place.block};
  for (int kind = 0; kind < CLOCK_KINDS; kind++, clocks += 2 * agents) {
    barrier->clocks[kind] = clocks;
    barrier->gathered[kind] = clocks + agents;
  }
  return barrier;
}

HANDLER(initialise) {
  FOR_LANES(mask) {
    Place place = locate(warp, lane, op->space, address_at(warp, op, 0, lane));
    uint64_t count = row(warp, op, 2)[lane];
    if (!count || count > MAX_COUNT)
      sim_fault(warp, lane, SIM_ILLEGAL, "an mbarrier's count must be 1 to %d", MAX_COUNT);
    sim_write(warp, lane, place, &count, MBARRIER_BYTES);
    Mbarrier *barrier = search(place);
    if (!barrier) barrier = add_mbarrier(warp, lane, place);
    barrier->valid = true;
    barrier->phase = barrier->bytes = 0;
    barrier->sender = barrier->last_sender = NULL;
    barrier->pending = barrier->expected = (int64_t)count;
  }
}

static Mbarrier *operand(Warp *warp, const Op *op, int slot, int lane) {
  return sim_find_mbarrier(warp, lane, op->space, address_at(warp, op, slot, lane));
}

HANDLER(invalidate) {
  FOR_LANES(mask) {
    Mbarrier *barrier = search(locate(warp, lane, op->space, address_at(warp, op, 0, lane)));
    if (barrier) barrier->valid = false;
  }
}

static Warp *blame(Culprit culprit) {
  culprit.warp->op = culprit.op;
  return culprit.warp;
}

static _Noreturn void report_spare_bytes(const Mbarrier *barrier) {
  sim_fault(blame(barrier->bringer), barrier->bringer.lane, SIM_ILLEGAL,
            "wrong byte count: copies bring %" PRId64 " more bytes than the mbarrier at offset %u expects",
            -barrier->bytes, barrier->offset - SHARED_START);
}

void sim_report_spare_bytes(const Block *block) {
  for (const Mbarrier *barrier = block->mbarriers; barrier < block->mbarriers + block->mbarrier_count; barrier++)
    if (barrier->bytes < 0) report_spare_bytes(barrier);
}

void sim_report_missing_bytes(Machine *machine) {
  for (const Block *block = machine->blocks; block < machine->blocks + machine->block_count; block++)
    for (const Mbarrier *barrier = block->mbarriers; barrier < block->mbarriers + block->mbarrier_count; barrier++)
      if (!barrier->pending && barrier->bytes > 0)
        sim_fault(blame(barrier->expecter), barrier->expecter.lane, SIM_DEADLOCK,
                  "deadlock: the mbarrier at offset %u expects %" PRId64
                  " more bytes than copies bring, so its phase never completes",
                  barrier->offset - SHARED_START, barrier->bytes);
}

static void advance(Warp *warp, int lane, Mbarrier *barrier) {
  warp->machine->failed_polls = 0;
  if (barrier->pending < 0) sim_fault(warp, lane, SIM_ILLEGAL, "more arrivals than the mbarrier's phase expects");
  if (barrier->bytes > MAX_COUNT || barrier->bytes < -MAX_COUNT)
    sim_fault(warp, lane, SIM_ILLEGAL, "an mbarrier can track at most %d bytes", MAX_COUNT);
  // On a GPU the bytes come bit by bit, so the phase might end before the last of them.
  if (!barrier->pending && barrier->bytes < 0) report_spare_bytes(barrier);
  if (barrier->pending || barrier->bytes) return;
  barrier->now = sim_tick(warp, barrier->now);
  barrier->gathered[barrier->sender ? SCOPE_CLUSTER : SCOPE_BLOCK][barrier->agent] = barrier->now;
  for (int kind = 0; kind < CLOCK_KINDS; kind++)
    sim_join_clocks(warp->machine, barrier->clocks[kind], barrier->gathered[kind]);
  barrier->last_sender = barrier->sender;
  barrier->sender = NULL;
  barrier->pending = barrier->expected;
  barrier->phase++;
}

static void expect_bytes(Warp *warp, int lane, Mbarrier *barrier, int64_t bytes) {
  barrier->expecter = (Culprit){warp, warp->op, lane};
  barrier->bytes += bytes;
}

void sim_complete_bytes(Warp *warp, int lane, Mbarrier *barrier, int64_t bytes) {
  barrier->bringer = (Culprit){warp, warp->op, lane};
  barrier->bytes -= bytes;
  advance(warp, lane, barrier);
}

static Scope scope_of(const Op *op) {
  return op->flags & CLUSTER_SCOPE ? SCOPE_CLUSTER : SCOPE_BLOCK;
}

HANDLER(arrive) {
  const Mbarrier *last = NULL;
  FOR_LANES(mask) {
    Mbarrier *barrier = operand(warp, op, 1, lane);
    uint32_t value = row(warp, op, 3)[lane];
    uint32_t count = op->given == 3 && !(op->flags & EXPECT_BYTES) ? value : 1;
    Scope needed = scope_between(warp, barrier);
    bool releases = scope_of(op) >= needed && (!(op->flags & RELAXED) || warp->fenced[needed]);
    if (barrier != last && releases) sim_publish(warp, barrier->gathered[needed]);
    if (scope_of(op) < needed && !(op->flags & RELAXED)) sim_publish(warp, barrier->gathered[FOR_MULTICASTS]);
    last = barrier;
    row(warp, op, 0)[lane] = (uint32_t)barrier->phase;
    row(warp, op, 0)[LANES + lane] = 0;
    if (op->flags & EXPECT_BYTES) expect_bytes(warp, lane, barrier, value);
    if (op->variant) barrier->expected -= count;
    barrier->pending -= count;
    advance(warp, lane, barrier);
  }
}

HANDLER(count_bytes) {
  FOR_LANES(mask) {
    int64_t bytes = row(warp, op, 2)[lane];
    Mbarrier *barrier = operand(warp, op, 0, lane);
    if (op->flags & EXPECT_BYTES) {
      expect_bytes(warp, lane, barrier, bytes);
      advance(warp, lane, barrier);
    } else {
      sim_complete_bytes(warp, lane, barrier, bytes);
    }
  }
}

// The thread's copies count as done at once, and are ordered before the phase's end.
HANDLER(arrive_after_copies) {
  sim_wait_groups(warp, QUEUE_COPY, mask, -1);
  FOR_LANES(mask) {
    Mbarrier *barrier = operand(warp, op, 0, lane);
    sim_publish(warp, barrier->gathered[SCOPE_BLOCK]);
    barrier->pending -= (op->flags & NO_INCREMENT) != 0;
    advance(warp, lane, barrier);
  }
}

static void acquire_phase(Warp *warp, const Op *op, int lane, const Mbarrier *barrier) {
  if (barrier->last_sender && scope_of(op) == SCOPE_BLOCK) {
    sim_say(sim_begin_fault(warp), "this wait needs the scope .cluster, since another block sent it data at ");
    sim_say_op(warp->machine, barrier->last_sender);
    sim_end_fault(warp, lane, SIM_RACE);
  }
  for (Scope scope = 0; scope <= scope_of(op); scope++)
    sim_join_clocks(warp->machine, op->flags & RELAXED ? warp->observed[scope] : warp->clocks, barrier->clocks[scope]);
  if (warp->machine->block_count > 1)
    sim_join_clocks(warp->machine, warp->observed[FOR_MULTICASTS], barrier->clocks[FOR_MULTICASTS]);
}

HANDLER(test_phase) {
  Lanes complete = 0;
  const Mbarrier *last = NULL;
  FOR_LANES(mask) {
    const Mbarrier *barrier = operand(warp, op, 1, lane);
    uint32_t asked = row(warp, op, 3)[lane];
    if (op->flags & PARITY ? (asked & 1) == (barrier->phase & 1) : asked == (uint32_t)barrier->phase) continue;
    complete |= lane_bit[lane];
    if (barrier != last) acquire_phase(warp, op, lane, barrier);
    last = barrier;
  }
  put_predicate(warp, op, 0, complete, mask);
  if (complete == mask) return;
  warp->machine->failed_polls++;
  warp->yields = true;
}

#define OBJECT ".$order?.cta|cluster?.$shared?.b64"

const Instruction sim_mbarrier_instructions[] = {
    {"mbarrier.init.$shared?.b64", "ai", initialise},
    {"mbarrier.inval.$shared?.b64", "a", invalidate},
    {"mbarrier.arrive.expect_tx|noComplete?" OBJECT, "Ta?i", arrive, .variant = false},
    {"mbarrier.arrive_drop.expect_tx|noComplete?" OBJECT, "Ta?i", arrive, .variant = true},
    {"mbarrier.expect_tx|complete_tx" OBJECT, "ai", count_bytes},
    {"mbarrier.test_wait|try_wait" OBJECT, "Pat?i", test_phase, FLOW_POLL},
    {"mbarrier.test_wait|try_wait.parity" OBJECT, "Pai?i", test_phase, FLOW_POLL},
    {"cp.async.mbarrier.arrive.noinc?.$shared?.b64", "a", arrive_after_copies},
    {0},
};
