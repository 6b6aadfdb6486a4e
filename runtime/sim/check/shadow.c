// Finds races in shared memory, and reads of bytes that nothing wrote.
//
// Two accesses race if one writes and no synchronisation orders them, whichever ran first. So a race shows under
// every schedule in which both happen. A cell keeps only the last write and two reads, which can miss a race but
// never invents one.
#include "sim/check/shadow.h"

INLINE uint32_t writer_bit(uint32_t agent) {
  return 1U << agent % 32;
}

INLINE bool is_ordered(const Warp *warp, Stamp earlier, Stamp now) {
  uint32_t time = time_of(earlier);
  uint32_t agent = agent_of(earlier);
  if (time < warp->clocks[agent]) return true;
  if (agent != warp->agent || time == TIME_IN_FLIGHT) return false;
  if (lane_of(earlier) == lane_of(now) && !(earlier & STAMP_SEVERAL)) return true;
  return time < warp->met[lane_of(now)][lane_of(earlier)];
}

INLINE bool conflicts(const Warp *warp, Stamp earlier, Stamp now) {
  return !(earlier & now & STAMP_STRONG) && !is_ordered(warp, earlier, now);
}

static _Noreturn void report(Warp *warp, uint32_t offset, Stamp now, bool writes, Stamp earlier, bool wrote) {
  const Machine *machine = warp->machine;
  uint32_t agent = agent_of(earlier);
  bool asynchronous = agent >= machine->warp_count || time_of(earlier) == TIME_IN_FLIGHT;
  const char *verb = writes ? "write" : "read";
  const char *other_verb = wrote ? "write" : "read";
  SimResult *result = sim_begin_fault(warp);
  offset -= SHARED_START;
  if (asynchronous) {
    sim_say(result, "%s of shared memory at offset %u without a wait for the asynchronous %s at ", verb, offset,
            other_verb);
  } else {
    const Warp *other = &machine->warps[agent];
    sim_say(result, "race in shared memory at offset %u: no barrier orders this %s after the %s by thread %u%s", offset,
            verb, other_verb, other->index * LANES + lane_of(earlier),
            earlier & STAMP_SEVERAL ? " and others of its warp" : "");
    if (other->block != warp->block) sim_say(result, " of block %u", other->block->id[0]);
    sim_say(result, " at ");
  }
  sim_say_op(machine, op_of(machine, earlier));
  sim_end_fault(warp, lane_of(now), asynchronous && !writes ? SIM_UNWRITTEN : SIM_RACE);
}

static _Noreturn void report_unwritten(Warp *warp, uint32_t offset, int lane) {
  sim_fault(warp, lane, SIM_UNWRITTEN, "read of unwritten shared memory at offset %u; is a barrier missing?",
            offset - SHARED_START);
}

INLINE void read_cell(Warp *warp, Cell *cell, uint32_t offset, Stamp now, uint32_t start_time) {
  if (time_of(cell->write) < start_time) report_unwritten(warp, offset, lane_of(now));
  if (conflicts(warp, cell->write, now) && !(cell->writers & writer_bit(warp->agent)))
    report(warp, offset, now, false, cell->write, true);
  Stamp last = cell->reads[0];
  if (!is_ordered(warp, last, now)) {
    if (agent_of(last) == warp->agent && (time_of(last) != TIME_IN_FLIGHT || time_of(now) == TIME_IN_FLIGHT))
      now |= STAMP_SEVERAL;
    else
      cell->reads[1] = last;
  }
  cell->reads[0] = now;
}

INLINE void write_cell(Warp *warp, Cell *cell, uint32_t offset, Stamp now, bool same_value) {
  if (conflicts(warp, cell->write, now)) {
    if (!same_value) report(warp, offset, now, true, cell->write, true);
    bool landed = time_of(cell->write) != TIME_IN_FLIGHT && time_of(now) != TIME_IN_FLIGHT;
    if (landed) cell->writers |= writer_bit(agent_of(cell->write)) | writer_bit(warp->agent);
    cell->write = now;
    return;
  }
  for (int i = 0; i < 2; i++)
    if (conflicts(warp, cell->reads[i], now)) report(warp, offset, now, true, cell->reads[i], false);
  if (now & STAMP_STRONG && agent_of(cell->write) == warp->agent && !is_ordered(warp, cell->write, now))
    now |= STAMP_SEVERAL;
  cell->write = now;
  cell->writers = 0;
}

static Cell *byte_cells(Machine *machine, Block *block, uint32_t offset) {
  if (!block->byte_cells) block->byte_cells = sim_allocate(&machine->pool, machine->shared_end + 4, sizeof(Cell));
  Cell *word = &block->word_cells[offset / 4];
  if (!word->split)
    for (int i = 0; i < 4; i++)
      block->byte_cells[offset / 4 * 4 + i] = *word;
  word->split = true;
  return &block->byte_cells[offset];
}

static void read_bytes(Warp *warp, Block *block, uint32_t offset, uint32_t size, Stamp stamp) {
  Cell *cells = byte_cells(warp->machine, block, offset);
  for (uint32_t i = 0; i < size; i++)
    read_cell(warp, &cells[i], offset + i, stamp, warp->machine->start_time);
}

static void write_bytes(Warp *warp, Block *block, uint32_t offset, const uint8_t *data, uint32_t size, Stamp stamp) {
  Cell *cells = byte_cells(warp->machine, block, offset);
  bool same_value = !memcmp(block->shared + offset, data, size);
  for (uint32_t i = 0; i < size; i++)
    write_cell(warp, &cells[i], offset + i, stamp, same_value);
  memcpy(block->shared + offset, data, size);
  if (size == 4 && !(stamp & STAMP_STRONG)) block->word_cells[offset / 4] = cells[0];
}

INLINE void read_words(Warp *warp, Block *block, uint32_t offset, uint32_t size, Stamp stamp, uint32_t start_time) {
  for (uint32_t end = offset + size; offset < end; offset += 4) {
    Cell *cell = &block->word_cells[offset / 4];
    if (cell->split)
      read_bytes(warp, block, offset, 4, stamp);
    else
      read_cell(warp, cell, offset, stamp, start_time);
  }
}

INLINE void write_words(Warp *warp, Block *block, uint32_t offset, const uint8_t *data, uint32_t size, Stamp stamp) {
  for (uint32_t end = offset + size; offset < end; offset += 4, data += 4) {
    Cell *cell = &block->word_cells[offset / 4];
    if (cell->split) {
      write_bytes(warp, block, offset, data, 4, stamp);
    } else {
      write_cell(warp, cell, offset, stamp, !memcmp(block->shared + offset, data, 4));
      memcpy(block->shared + offset, data, 4);
    }
  }
}

void sim_note_read(Warp *warp, Block *block, uint32_t offset, uint32_t size, Stamp stamp) {
  if (size < 4)
    read_bytes(warp, block, offset, size, stamp);
  else
    read_words(warp, block, offset, size, stamp, warp->machine->start_time);
}

void sim_write_shared(Warp *warp, Block *block, uint32_t offset, const void *data, uint32_t size, Stamp stamp) {
  if (size < 4)
    write_bytes(warp, block, offset, data, size, stamp);
  else
    write_words(warp, block, offset, data, size, stamp);
}

void sim_note_reads(Warp *warp, const uint32_t *offsets, uint32_t size, Lanes mask) {
  Block *block = warp->block;
  uint32_t start_time = warp->machine->start_time;
  uint32_t first = offsets[first_lane(mask)];
  Stamp stamp = stamp_now(warp, 0);
  Lanes same = 0;
  EACH_LANE same |= offsets[lane] == first ? lane_bit[lane] : 0;
  // Of a broadcast, two lanes tell as much as all: at most one of them can be the writer.
  if ((same & mask) == mask) mask = (mask & -mask) | 1U << (31 - __builtin_clz(mask));
  FOR_LANES(mask) {
    if (size < 4)
      read_bytes(warp, block, offsets[lane], size, stamp | lane << STAMP_LANE);
    else
      read_words(warp, block, offsets[lane], size, stamp | lane << STAMP_LANE, start_time);
  }
}

void sim_write_lanes(Warp *warp, const uint32_t *offsets, const uint8_t *data, uint32_t size, Lanes mask) {
  Block *block = warp->block;
  Stamp stamp = stamp_now(warp, 0);
  FOR_LANES(mask) {
    if (size < 4)
      write_bytes(warp, block, offsets[lane], data + lane * size, size, stamp | lane << STAMP_LANE);
    else
      write_words(warp, block, offsets[lane], data + lane * size, size, stamp | lane << STAMP_LANE);
  }
}

void sim_note_updates(Warp *warp, const uint32_t *offsets, uint32_t size, Lanes mask) {
  Block *block = warp->block;
  uint32_t start_time = warp->machine->start_time;
  Stamp stamp = stamp_now(warp, 0);
  FOR_LANES(mask) {
    for (uint32_t offset = offsets[lane]; offset < offsets[lane] + size; offset += 4) {
      Cell *word = &block->word_cells[offset / 4];
      Cell *cells = word->split ? &block->byte_cells[offset] : word;
      for (Cell *cell = cells; cell < cells + (word->split ? 4 : 1); cell++) {
        if (time_of(cell->write) < start_time) report_unwritten(warp, offset, (int)lane);
        write_cell(warp, cell, offset, stamp | lane << STAMP_LANE, false);
      }
    }
  }
}

// An access that is not ordered at all is left to be reported as a race.
INLINE void require_fence_after(Warp *warp, uint32_t offset, Stamp now, Stamp earlier, const char *verb) {
  const Machine *machine = warp->machine;
  uint32_t agent = agent_of(earlier);
  uint32_t time = time_of(earlier);
  if (agent >= machine->warp_count || earlier & STAMP_COPIED || time < machine->start_time) return;
  if (machine->entry->uses_proxy_fences && time < warp->clocks[machine->warp_count + agent]) return;
  if (!is_ordered(warp, earlier, now)) return;
  SimResult *result = sim_begin_fault(warp);
  sim_say(result, "race in shared memory at offset %u: no fence.proxy.async orders this after the %s by thread %u at ",
          offset - SHARED_START, verb, machine->warps[agent].index * LANES + lane_of(earlier));
  sim_say_op(machine, op_of(machine, earlier));
  sim_end_fault(warp, lane_of(now), SIM_RACE);
}

void sim_require_proxy_fence(Warp *warp, int lane, Block *block, uint32_t offset, uint32_t size, bool writes) {
  Stamp now = stamp_now(warp, lane);
  for (uint32_t end = offset + size; offset < end; offset += 4) {
    const Cell *word = &block->word_cells[offset / 4];
    const Cell *cells = word->split ? &block->byte_cells[offset] : word;
    for (const Cell *cell = cells; cell < cells + (word->split ? 4 : 1); cell++) {
      require_fence_after(warp, offset, now, cell->write, "write");
      for (int i = 0; writes && i < 2; i++)
        require_fence_after(warp, offset, now, cell->reads[i], "read");
    }
  }
}

static void land_cell(Cell *cell, Stamp landed) {
  Stamp *stamps[] = {&cell->write, &cell->reads[0], &cell->reads[1]};
  for (size_t i = 0; i < COUNT_OF(stamps); i++)
    if (time_of(*stamps[i]) == TIME_IN_FLIGHT && agent_of(*stamps[i]) == agent_of(landed)) *stamps[i] = landed;
}

void sim_land(Warp *warp, const Transfer *transfer) {
  Block *block = warp->block;
  Stamp landed = (Stamp)warp->now << STAMP_TIME | (Stamp)(transfer->op - warp->machine->entry->ops) << STAMP_OP |
                 warp->agent << STAMP_AGENT | transfer->lane << STAMP_LANE | STAMP_COPIED;
  for (uint32_t offset = transfer->offset; offset < transfer->offset + transfer->size; offset += 4) {
    Cell *word = &block->word_cells[offset / 4];
    if (!word->split)
      land_cell(word, landed);
    else
      for (int i = 0; i < 4; i++)
        land_cell(&block->byte_cells[offset + i], landed);
  }
}

uint32_t sim_tick(Warp *warp, uint32_t time) {
  if (time + 2 >= TIME_IN_FLIGHT) sim_fault(warp, 0, SIM_LIMIT, "more barriers than the simulator can count: a hang?");
  return time + 1;
}

static void clear(Machine *machine) {
  size_t clock_bytes = machine->agent_capacity * sizeof(uint32_t);
  for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++) {
    memset(warp->met, 0, sizeof warp->met);
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
      memset(warp->observed[kind], 0, clock_bytes);
  }
  for (Block *block = machine->blocks; block < machine->blocks + machine->block_count; block++) {
    memset(block->word_cells, 0, (machine->shared_end / 4 + 1) * sizeof(Cell));
    memset(block->exit_clocks, 0, clock_bytes);
    memset(block->released, 0, clock_bytes);
    for (int i = 0; i < NAMED_BARRIERS; i++)
      memset(block->barriers[i].clocks, 0, clock_bytes);
  }
  memset(machine->released, 0, clock_bytes);
  for (int parity = 0; parity < 2; parity++)
    memset(machine->cluster_clocks[parity], 0, clock_bytes);
}

void sim_forget_accesses(Machine *machine) {
  uint32_t latest = machine->start_time;
  for (const Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++)
    if (warp->now > latest) latest = warp->now;
  for (const Block *block = machine->blocks; block < machine->blocks + machine->block_count; block++)
    for (int i = 0; i < block->mbarrier_count; i++)
      if (block->mbarriers[i].now > latest) latest = block->mbarriers[i].now;
  machine->start_time = latest + 1;
  if (machine->start_time < TIME_IN_FLIGHT / 4) return;
  clear(machine);
  machine->start_time = 1;
}
