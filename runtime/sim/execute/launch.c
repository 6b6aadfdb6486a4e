// Runs a grid: checks the launch, then takes its clusters in a seeded order and interleaves the warps of each.
#include "sim/check/global.h"
#include "sim/check/overlap.h"

#include <fenv.h>
#include <inttypes.h>

// Without a limit from the caller, each cluster gets this many warp instructions.
#define DEFAULT_LIMIT (1ULL << 31)

enum { MAX_GRID_X = INT32_MAX, MAX_GRID_YZ = 65535, MAX_FAILED_POLLS = 1 << 14, LONG_SLICE = 4096, SHORT_SLICE = 32 };

// SplitMix64.
uint64_t sim_random(Machine *machine) {
  uint64_t bits = machine->random += 0x9e3779b97f4a7c15U;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
  return bits ^ bits >> 31;
}

__attribute__((format(printf, 3, 4))) static void require(Machine *machine, bool holds, const char *format, ...) {
  if (holds) return;
  sim_say(machine->escape.result, "cannot launch %s: ", machine->entry->name);
  va_list arguments;
  va_start(arguments, format);
  sim_vsay(machine->escape.result, format, arguments);
  va_end(arguments);
  sim_escape(&machine->escape, SIM_BAD_LAUNCH);
}

static void check_launch(Machine *machine) {
  const SimEntry *entry = machine->entry;
  const SimLaunch *launch = machine->launch;
  const uint32_t *grid = launch->grid;
  uint32_t threads = launch->threads, cluster = machine->block_count;
  uint32_t most = entry->max_threads && entry->max_threads < SIM_MAX_THREADS ? entry->max_threads : SIM_MAX_THREADS;
  uint64_t shared = (uint64_t)entry->static_shared_bytes + launch->shared_bytes;
  require(machine, grid[0] - 1 < MAX_GRID_X && grid[1] - 1 < MAX_GRID_YZ && grid[2] - 1 < MAX_GRID_YZ,
          "a grid of %u x %u x %u blocks is empty or too large", grid[0], grid[1], grid[2]);
  require(machine, threads && threads <= most, "a block has %u threads, not 1 to %u", threads, most);
  require(machine, !entry->required_threads || threads == entry->required_threads,
          "a block has %u threads, but the kernel requires %u", threads, entry->required_threads);
  require(machine, cluster <= TARGET_MAX_CLUSTER && grid[0] % cluster == 0,
          "a cluster of %u blocks must be at most %d and divide the grid's %u", cluster, TARGET_MAX_CLUSTER, grid[0]);
  require(machine, !entry->required_cluster || cluster == entry->required_cluster,
          "a cluster has %u blocks, but the kernel requires %u", cluster, entry->required_cluster);
  require(machine, shared <= TARGET_MAX_SHARED_BYTES, "%" PRIu64 " bytes of shared memory are over the limit of %d",
          shared, TARGET_MAX_SHARED_BYTES);
  require(machine,
          launch->parameter_bytes >= entry->parameter_bytes && launch->parameter_bytes <= SIM_MAX_PARAMETER_BYTES,
          "%zu bytes of parameters were given, but it takes %u", launch->parameter_bytes, entry->parameter_bytes);
}

static uint32_t *new_clocks(Machine *machine) {
  return sim_allocate(&machine->pool, machine->agent_capacity, sizeof(uint32_t));
}

static void build_block(Machine *machine, uint32_t rank) {
  const SimEntry *entry = machine->entry;
  Pool *pool = &machine->pool;
  Block *block = &machine->blocks[rank];
  block->rank = rank;
  block->warps = &machine->warps[rank * machine->warps_per_block];
  block->shared = sim_allocate(pool, machine->shared_end, 1);
  block->word_cells = sim_allocate(pool, machine->shared_end / 4 + 1, sizeof(Cell));
  block->exit_clocks = new_clocks(machine);
  block->released = new_clocks(machine);
  for (int i = 0; i < NAMED_BARRIERS; i++)
    block->barriers[i].clocks = new_clocks(machine);
  for (uint32_t i = 0; i < machine->warps_per_block; i++) {
    Warp *warp = &block->warps[i];
    warp->banks[0] = sim_allocate(pool, entry->register_bytes, 1);
    warp->banks[1] = entry->constants;
    warp->machine = machine;
    warp->block = block;
    warp->clocks = new_clocks(machine);
    for (int kind = 0; kind < CLOCK_KINDS; kind++)
      warp->observed[kind] = new_clocks(machine);
    warp->agent = warp - machine->warps;
    warp->index = i;
    warp->watched = sim_allocate(pool, entry->watched_registers, sizeof(WatchedRegister));
    warp->frames = sim_allocate(pool, LANES, entry->local_bytes);
  }
}

static void build_machine(Machine *machine) {
  const SimEntry *entry = machine->entry;
  const SimModule *module = entry->module;
  machine->warps_per_block = (machine->launch->threads + LANES - 1) / LANES;
  machine->warp_count = machine->block_count * machine->warps_per_block;
  machine->warp_clocks = machine->warp_count * (entry->uses_proxy_fences ? 2 : 1);
  machine->agent_capacity = machine->warp_clocks + (entry->uses_mbarriers ? machine->block_count * MAX_MBARRIERS : 0);
  machine->shared_end = entry->dynamic_start + machine->launch->shared_bytes;
  machine->module_data = sim_allocate(&machine->pool, module->data.count, 1);
  if (module->data.count) memcpy(machine->module_data, module->data.items, module->data.count);
  machine->released = new_clocks(machine);
  machine->global = sim_create_global_shadow(machine);
  for (int parity = 0; parity < 2; parity++)
    machine->cluster_clocks[parity] = new_clocks(machine);
  machine->blocks = sim_allocate(&machine->pool, machine->block_count, sizeof(Block));
  machine->warps = sim_allocate(&machine->pool, machine->warp_count, sizeof(Warp));
  for (uint32_t rank = 0; rank < machine->block_count; rank++)
    build_block(machine, rank);
}

static void start_warp(Warp *warp) {
  const Machine *machine = warp->machine;
  uint32_t threads = machine->launch->threads - warp->index * LANES;
  warp->live = threads < LANES ? (1U << threads) - 1 : ALL_LANES;
  warp->paths[0] = (Path){machine->entry->ops, warp->live};
  warp->path_count = 1;
  warp->state = WARP_READY;
  warp->waited = false;
  for (Scope scope = 0; scope < SCOPE_COUNT; scope++)
    warp->fenced[scope] = warp->polled[scope] = false;
  warp->cluster_arrivals = warp->cluster_waits = warp->diverged_slices = 0;
  warp->registers = sim_first_registers(machine);
  warp->now = machine->start_time;
  for (uint32_t agent = 0; agent < machine->agent_capacity; agent++)
    warp->clocks[agent] = machine->start_time;
  sim_fill_specials(warp);
  sim_forget_registers(warp);
}

static void start_cluster(Machine *machine, uint64_t index) {
  const uint32_t *grid = machine->launch->grid;
  sim_forget_accesses(machine);
  sim_begin_global_accesses(machine, index);
  machine->agent_count = machine->warp_clocks;
  machine->live_warps = machine->warp_count;
  machine->cluster_phase = machine->cluster_arrived = machine->failed_polls = 0;
  for (uint32_t rank = 0; rank < machine->block_count; rank++) {
    Block *block = &machine->blocks[rank];
    uint64_t linear = index * machine->block_count + rank;
    block->id[0] = linear % grid[0];
    block->id[1] = linear / grid[0] % grid[1];
    block->id[2] = linear / grid[0] / grid[1];
    block->live_warps = machine->warps_per_block;
    block->mbarrier_count = 0;
    block->spare_registers = 0;
    block->remote_access = (RemoteAccess){0};
    block->releases_early = false;
    for (int i = 0; i < NAMED_BARRIERS; i++)
      block->barriers[i] = (Barrier){.clocks = block->barriers[i].clocks};
  }
  for (uint32_t i = 0; i < machine->warp_count; i++)
    start_warp(&machine->warps[i]);
}

// A step with which a walk from any start visits each of `count` things once.
static uint64_t random_step(Machine *machine, uint64_t count) {
  for (;;) {
    uint64_t step = 1 + sim_random(machine) % count;
    uint64_t divisor = count;
    for (uint64_t rest = step, next = 0; rest; divisor = rest, rest = next)
      next = divisor % rest;
    if (divisor == 1) return step;
  }
}

// Some causes leave other warps waiting too, so they are looked for first.
static void report_cause_of_deadlock(Machine *machine) {
  for (Warp *warp = machine->warps; warp < machine->warps + machine->warp_count; warp++)
    if (warp->state == WARP_WANTS_REGISTERS)
      sim_fault(warp, 0, SIM_DEADLOCK, "deadlock: setmaxnreg waits for more registers than the other warps give up");
  sim_report_missing_bytes(machine);
}

static _Noreturn void report_deadlock(Machine *machine) {
  report_cause_of_deadlock(machine);
  Warp *warp = machine->warps;
  while (warp->state == WARP_EXITED)
    warp++;
  SimResult *result = sim_begin_fault(warp);
  sim_say(result, "deadlock: every warp waits at a barrier that cannot complete");
  for (const Warp *other = warp; other < machine->warps + machine->warp_count; other++) {
    if (other->state == WARP_EXITED || other->op == warp->op) continue;
    sim_say(result, "; warp %u of block %u waits at ", other->index, other->block->id[0]);
    sim_say_op(machine, other->op);
    break;
  }
  sim_end_fault(warp, first_lane(warp->live), SIM_DEADLOCK);
}

// Long time slices are kind to the host's caches; short ones shake out assumptions about order.
static void run_time_slice(Machine *machine, Warp *warp) {
  uint64_t random = sim_random(machine);
  uint32_t failed_polls = machine->failed_polls;
  SimCounts before = machine->counts;
  sim_run_warp(warp, 1 + (int64_t)((random >> 8) % (random % 4 ? LONG_SLICE : SHORT_SLICE)));
  bool worked = machine->counts.warp_instructions > before.warp_instructions + SHORT_SLICE ||
                machine->counts.barrier_instructions > before.barrier_instructions;
  if (worked && machine->failed_polls == failed_polls) machine->failed_polls = 0;
  if (machine->failed_polls > MAX_FAILED_POLLS) {
    report_cause_of_deadlock(machine);
    sim_fault(warp, first_lane(warp->live), SIM_DEADLOCK, "deadlock: the phase of this mbarrier never completes");
  }
  if (machine->counts.warp_instructions > machine->limit)
    sim_fault(warp, warp->live ? first_lane(warp->live) : 0, SIM_LIMIT,
              "still running at the instruction limit: a hang, or too large a problem");
}

static void run_cluster(Machine *machine) {
  uint64_t limit = machine->launch->instruction_limit;
  machine->limit = limit ? limit : machine->counts.warp_instructions + DEFAULT_LIMIT;
  while (machine->live_warps) {
    uint32_t count = machine->warp_count;
    uint32_t step = random_step(machine, count);
    uint32_t slices = 0;
    for (uint32_t i = 0, index = sim_random(machine) % count; i < count; i++, index = (index + step) % count) {
      if (machine->warps[index].state != WARP_READY) continue;
      run_time_slice(machine, &machine->warps[index]);
      slices++;
    }
    if (!slices) report_deadlock(machine);
  }
}

static void run_grid(Machine *machine) {
  if (setjmp(machine->escape.target)) return;
  check_launch(machine);
  build_machine(machine);
  sim_join_chain(machine);
  const uint32_t *grid = machine->launch->grid;
  uint64_t count = (uint64_t)(grid[0] / machine->block_count) * grid[1] * grid[2];
  uint64_t step = random_step(machine, count);
  for (uint64_t i = 0, index = sim_random(machine) % count; i < count; i++, index = (index + step) % count) {
    start_cluster(machine, index);
    run_cluster(machine);
    sim_note_releases(machine);
  }
  sim_leave_chain(machine);
}

SimStatus sim_launch(const SimEntry *entry, const SimLaunch *launch, SimResult *result) {
  *result = (SimResult){SIM_OK};
  Machine machine = {.escape.result = result, .entry = entry, .launch = launch, .random = launch->seed};
  machine.pool.escape = &machine.escape;
  uint32_t cluster = launch->cluster ? launch->cluster : entry->required_cluster;
  machine.block_count = cluster ? cluster : 1;
  fenv_t callers; // It may flush subnormals or round another way.
  (void)fegetenv(&callers);
  (void)fesetenv(FE_DFL_ENV);
  run_grid(&machine);
  (void)fesetenv(&callers);
  sim_release(&machine.pool);
  result->counts = machine.counts;
  return result->status;
}
