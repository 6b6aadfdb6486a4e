// Finds races between blocks in global memory.
//
// Clusters run one after another, so an access is compared with the last write and one read of the same bytes. One by
// an earlier cluster is ordered if that cluster released it and this one has acquired anything since. That can miss a
// race, as the flags need not be the same, but never invents one.
#include "sim/check/global.h"

#include "sim/check/overlap.h"

#include <inttypes.h>

enum { PAGE_BITS = 12, PAGE_BYTES = 1 << PAGE_BITS, WIDEST_CELL_BITS = 4, FIRST_CAPACITY = 64 };

// In place of a flag of shared memory's stamps: the write left the bytes as they were, so no read can tell when it
// came.
enum { STAMP_SILENT = STAMP_SEVERAL };

typedef struct {
  Stamp write, read;
} GlobalCell;

// Its cells are as wide as the narrowest access to it so far.
typedef struct {
  uint64_t number; // 1 + its address in pages; 0 for an empty place in the table.
  GlobalCell *cells;
  int cell_bits;
  bool writable;
} Page;

typedef struct {
  uint64_t index;
  uint32_t start_time;
  uint32_t *released; // Clocks; null until it releases.
} ClusterRecord;

struct GlobalShadow {
  Page *pages; // A hash table.
  size_t page_count, page_capacity;
  VECTOR(ClusterRecord) clusters; // In the order in which they ran.
  bool acquired;                  // By the cluster that is running.
};

GlobalShadow *sim_create_global_shadow(Machine *machine) {
  const uint32_t *grid = machine->launch->grid;
  if (grid[0] == 1 && grid[1] == 1 && grid[2] == 1) return NULL;
  return sim_allocate(&machine->pool, 1, sizeof(GlobalShadow));
}

void sim_begin_global_accesses(Machine *machine, uint64_t cluster) {
  GlobalShadow *shadow = machine->global;
  if (!shadow) return;
  size_t count = shadow->clusters.count;
  bool time_restarted = count && shadow->clusters.items[count - 1].start_time >= machine->start_time;
  if (time_restarted) *shadow = (GlobalShadow){0};
  PUSH(&machine->pool, shadow->clusters, (ClusterRecord){cluster, machine->start_time});
  shadow->acquired = false;
}

void sim_order_globally(Warp *warp, uint32_t flags, bool acquires, bool releases) {
  Machine *machine = warp->machine;
  GlobalShadow *shadow = machine->global;
  if (flags & (BLOCK_SCOPE | CLUSTER_SCOPE)) return;
  if (acquires) sim_wait_for_predecessor(warp);
  if (!shadow) return;
  shadow->acquired |= acquires;
  if (!releases) return;
  ClusterRecord *cluster = &shadow->clusters.items[shadow->clusters.count - 1];
  if (!cluster->released) cluster->released = sim_allocate(&machine->pool, machine->agent_capacity, sizeof(uint32_t));
  sim_publish(warp, cluster->released);
}

// Pages

static Page *probe(const GlobalShadow *shadow, uint64_t number) {
  for (size_t i = number * 0x9e3779b97f4a7c15U >> 32;; i++) {
    Page *page = &shadow->pages[i & (shadow->page_capacity - 1)];
    if (page->number == number || !page->number) return page;
  }
}

static void grow_pages(Machine *machine, GlobalShadow *shadow) {
  const Page *old = shadow->pages;
  size_t count = shadow->page_capacity;
  shadow->page_capacity = count ? 2 * count : FIRST_CAPACITY;
  shadow->pages = sim_allocate(&machine->pool, shadow->page_capacity, sizeof(Page));
  for (size_t i = 0; i < count; i++)
    if (old[i].number) *probe(shadow, old[i].number) = old[i];
}

static bool is_writable(const SimLaunch *launch, uint64_t start) {
  for (const SimRegion *region = launch->regions; region < launch->regions + launch->region_count; region++) {
    uint64_t base = (uintptr_t)region->base;
    if (region->writable && base < start + PAGE_BYTES && start < base + region->size) return true;
  }
  return false;
}

// Adding a page may move the others.
static Page *find_page(Machine *machine, uint64_t address) {
  GlobalShadow *shadow = machine->global;
  if (2 * shadow->page_count >= shadow->page_capacity) grow_pages(machine, shadow);
  uint64_t number = (address >> PAGE_BITS) + 1;
  Page *page = probe(shadow, number);
  if (page->number) return page;
  shadow->page_count++;
  *page = (Page){number, .writable = is_writable(machine->launch, address >> PAGE_BITS << PAGE_BITS)};
  return page;
}

static void narrow_cells(Machine *machine, Page *page, int bits) {
  size_t count = PAGE_BYTES >> bits;
  GlobalCell *cells = sim_allocate(&machine->pool, count, sizeof *cells);
  for (size_t i = 0; page->cells && i < count; i++)
    cells[i] = page->cells[i >> (page->cell_bits - bits)];
  page->cells = cells;
  page->cell_bits = bits;
}

// Conflicts

static const ClusterRecord *cluster_of(const GlobalShadow *shadow, Stamp stamp) {
  size_t low = 0, high = shadow->clusters.count;
  while (high - low > 1) {
    size_t middle = (low + high) / 2;
    if (shadow->clusters.items[middle].start_time <= time_of(stamp))
      low = middle;
    else
      high = middle;
  }
  return &shadow->clusters.items[low];
}

// Within a block the compiler orders accesses, so they are not looked at.
INLINE bool is_unordered(const Warp *warp, Stamp earlier) {
  if (!earlier) return false;
  const Machine *machine = warp->machine;
  uint32_t time = time_of(earlier), agent = agent_of(earlier);
  if (time >= machine->start_time && (machine->warps[agent].block == warp->block || time < warp->clocks[agent]))
    return false;
  if (!machine->global->acquired) return true;
  const uint32_t *released = cluster_of(machine->global, earlier)->released;
  return !released || time >= released[agent];
}

const SimRegion *sim_region_at(const SimLaunch *launch, const uint8_t *host) {
  const SimRegion *found = NULL;
  for (const SimRegion *region = launch->regions; region < launch->regions + launch->region_count; region++)
    if ((uintptr_t)host - (uintptr_t)region->base < region->size && (!found || region->writable)) found = region;
  return found;
}

static _Noreturn void report(Warp *warp, const uint8_t *host, Stamp now, const char *verb, Stamp earlier,
                             const char *earlier_verb) {
  const Machine *machine = warp->machine;
  const uint32_t *grid = machine->launch->grid;
  const Warp *other = &machine->warps[agent_of(earlier)];
  uint64_t block = cluster_of(machine->global, earlier)->index * machine->block_count + other->block->rank;
  const SimRegion *region = sim_region_at(machine->launch, host);
  sim_say(sim_begin_fault(warp),
          "race between blocks at byte %zu of %s: no release and acquire order this %s after the %s by thread %u of "
          "block %" PRIu64 ",%" PRIu64 ",%" PRIu64 " at ",
          (size_t)(host - (const uint8_t *)region->base), region->name ? region->name : "a buffer", verb, earlier_verb,
          other->index * LANES + lane_of(earlier), block % grid[0], block / grid[0] % grid[1],
          block / grid[0] / grid[1]);
  sim_say_op(machine, op_of(machine, earlier));
  sim_end_fault(warp, lane_of(now), SIM_RACE);
}

// An atomic, relaxed or volatile read polls: it races with nothing, and its block has then seen the write.
INLINE void read_cell(Warp *warp, GlobalCell *cell, const uint8_t *host, Stamp now) {
  if (now & STAMP_STRONG) {
    if (is_unordered(warp, cell->write)) cell->write = 0;
    return;
  }
  if (!(cell->write & (STAMP_STRONG | STAMP_SILENT)) && is_unordered(warp, cell->write))
    report(warp, host, now, "read", cell->write, "write");
  if (!is_unordered(warp, cell->read)) cell->read = now;
}

INLINE void write_cell(Warp *warp, GlobalCell *cell, const uint8_t *host, Stamp now, bool changes) {
  if (!changes) {
    bool is_silent = !cell->write || cell->write & STAMP_SILENT;
    cell->write = is_silent ? now | STAMP_SILENT : now;
    return;
  }
  if (!(cell->write & now & STAMP_STRONG) && is_unordered(warp, cell->write))
    report(warp, host, now, "write", cell->write, "write");
  if (!(now & STAMP_STRONG) && is_unordered(warp, cell->read)) report(warp, host, now, "write", cell->read, "read");
  // Other blocks' atomics must still be ordered after the plain write that cleared their counter.
  bool follows_plain = now & STAMP_STRONG && cell->write && !(cell->write & STAMP_STRONG);
  if (!follows_plain) cell->write = now;
}

INLINE bool differs(const uint8_t *first, const uint8_t *second, uint32_t size) {
  if (size == 16) return memcmp(first, second, 16) != 0;
  if (size == 4) return memcmp(first, second, 4) != 0;
  if (size == 2) return memcmp(first, second, 2) != 0;
  return memcmp(first, second, size) != 0;
}

// A write gives its `data`, or else surely changes the bytes.
INLINE void note_in_page(Warp *warp, Page *page, const uint8_t *host, uint32_t size, Stamp now, bool writes,
                         const uint8_t *data) {
  uint32_t offset = (uintptr_t)host % PAGE_BYTES;
  int bits = __builtin_ctz(offset | size | 1 << WIDEST_CELL_BITS);
  if (!page->cells || bits < page->cell_bits) narrow_cells(warp->machine, page, bits);
  uint32_t width = 1U << page->cell_bits;
  GlobalCell *cell = &page->cells[offset >> page->cell_bits];
  for (uint32_t at = 0; at < size; at += width, cell++) {
    if (writes)
      write_cell(warp, cell, host + at, now, !data || differs(host + at, data + at, width));
    else
      read_cell(warp, cell, host + at, now);
  }
}

static void note_range(Warp *warp, const uint8_t *host, uint32_t size, Stamp now, bool writes, const uint8_t *data) {
  for (uint32_t done = 0; warp->machine->global && done < size;) {
    uint32_t room = PAGE_BYTES - (uintptr_t)(host + done) % PAGE_BYTES;
    uint32_t part = size - done < room ? size - done : room;
    Page *page = find_page(warp->machine, (uintptr_t)(host + done));
    if (page->writable) note_in_page(warp, page, host + done, part, now, writes, data ? data + done : NULL);
    done += part;
  }
}

void sim_note_global(Warp *warp, int lane, const uint8_t *host, const uint8_t *data, uint32_t size) {
  if (warp->machine->launch->scratch) sim_trace_access(warp, host, size, !data, data);
  if (warp->machine->chain) sim_note_overlap(warp, lane, host, size, data, warp->op->flags & STRONG);
  note_range(warp, host, size, stamp_now(warp, lane), data != NULL, data);
}

void sim_note_global_update(Warp *warp, int lane, const uint8_t *host, uint32_t size, bool changed) {
  if (warp->machine->launch->scratch) sim_trace_access(warp, host, size, warp->op->combine != COMBINE_EXCHANGE, true);
  if (warp->machine->chain) sim_note_overlap(warp, lane, host, size, changed, true);
  note_range(warp, host, size, stamp_now(warp, lane) | STAMP_STRONG, changed, NULL);
}

void sim_note_global_lanes(Warp *warp, const uint64_t *hosts, const uint8_t *data, uint32_t size, Lanes mask) {
  const SimScratch *scratch = warp->machine->launch->scratch;
  if (scratch && hosts[first_lane(mask)] - (uintptr_t)scratch->base < scratch->size)
    FOR_LANES(mask) sim_trace_access(warp, (const uint8_t *)(uintptr_t)hosts[lane], size, !data, data);
  if (warp->machine->chain && sim_chain_memory(warp->machine->chain, hosts[first_lane(mask)])) {
    bool strong = warp->op->flags & STRONG;
    FOR_LANES(mask) sim_note_overlap(warp, lane, (const uint8_t *)(uintptr_t)hosts[lane], size, data, strong);
  }
  if (!warp->machine->global) return;
  Page *page = find_page(warp->machine, hosts[first_lane(mask)]);
  if (!page->writable) return;
  Stamp stamp = stamp_now(warp, 0);
  FOR_LANES(mask) {
    if ((hosts[lane] >> PAGE_BITS) + 1 != page->number) page = find_page(warp->machine, hosts[lane]);
    if (page->writable)
      note_in_page(warp, page, (const uint8_t *)(uintptr_t)hosts[lane], size, stamp | lane << STAMP_LANE, data != NULL,
                   data ? data + lane * size : NULL);
  }
}
