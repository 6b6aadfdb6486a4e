// The state of a running launch. One cluster is resident at a time; a launch without clusters has clusters of one.
#ifndef TILECAST_SIM_MACHINE_H
#define TILECAST_SIM_MACHINE_H

#include "sim/program.h"

enum { NAMED_BARRIERS = 16, MAX_MBARRIERS = 64 };

typedef struct Machine Machine;
typedef struct Block Block;
typedef struct Cell Cell;
typedef struct GlobalShadow GlobalShadow;

// Lanes that stand at the same op.
typedef struct {
  const Op *op;
  Lanes lanes;
  bool parked; // At a collective whose other members have not come.
} Path;

typedef enum { WARP_READY, WARP_AT_BARRIER, WARP_AT_CLUSTER_BARRIER, WARP_WANTS_REGISTERS, WARP_EXITED } WarpState;

typedef enum { QUEUE_COPY, QUEUE_BULK, QUEUE_MATRIX, QUEUE_COUNT } QueueKind;

// How far a release, an acquire or a fence reaches. Between two blocks, both sides must reach over the cluster.
typedef enum { SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_COUNT } Scope;
// Beside the clocks of each scope are those of arrivals from other blocks that had only their own block's scope. As in
// CUTLASS, such an arrival lets a multicast through a tensor map overwrite what it followed, and orders nothing else.
enum { FOR_MULTICASTS = SCOPE_COUNT, CLOCK_KINDS };

// Shared memory that an asynchronous instruction holds until its group is waited for.
typedef struct {
  const Op *op;
  uint32_t offset, size, group;
  int lane;
} Transfer;

typedef struct {
  VECTOR(Transfer) transfers;
  uint32_t committed[LANES];
} Queue;

// What an op did to a watched register, and when: after `count` fences, or for a wgmma in the group of that number.
typedef struct {
  const Op *op;
  uint32_t count;
} RegisterEvent;

typedef struct {
  RegisterEvent written, accessed;       // The latest by other ops.
  RegisterEvent multiplied, accumulated; // The latest by a wgmma.
} WatchedRegister;

// Happens-before is tracked with vector clocks. An agent is a warp, or an mbarrier standing for the copies that
// complete on it. `clocks[a]` is a time before which everything that agent `a` did is ordered before what comes next.
// In a kernel with proxy fences, `clocks[warp_count + a]` says the same of warp `a` with such a fence in between.
struct Warp {
  uint8_t *banks[2]; // Registers and constants.
  const Op *op;      // The one being run.
  Machine *machine;
  Block *block;
  uint32_t *clocks;
  uint32_t *observed[CLOCK_KINDS]; // What its relaxed waits on mbarriers leave for a fence to acquire.
  uint32_t agent, now;
  uint32_t index; // In its block.
  Lanes live, carry;
  WarpState state;
  bool yields;              // Its time slice ends after this op.
  bool fenced[SCOPE_COUNT]; // It has run a fence, so its relaxed writes release.
  bool polled[SCOPE_COUNT]; // It has made a relaxed read, so its next fence acquires.
  bool waited;              // For the launch before this one, since the time `waited_at`.
  uint32_t waited_at;
  uint32_t cluster_arrivals, cluster_waits;
  uint32_t diverged_slices;
  uint32_t registers; // For each thread, as setmaxnreg counts them.
  uint8_t *frames;    // Local memory, lane after lane.
  int path_count;
  Path paths[LANES];
  Queue queues[QUEUE_COUNT];
  WatchedRegister *watched;
  uint32_t product_fences, products_done; // How many wgmma.fence it has run, and how many groups it has waited for.
  uint32_t met[LANES][LANES];             // When two lanes last synchronised without the whole warp.
};

typedef struct {
  uint32_t arrived, expected; // In warps.
  uint32_t waiting;           // One bit a warp.
  uint32_t votes, voters;
  uint32_t *clocks;
} Barrier;

// A thread at an op, for a fault that shows only later.
typedef struct {
  Warp *warp;
  const Op *op;
  int lane;
} Culprit;

typedef struct {
  uint32_t offset, agent, now;
  const Block *owner;
  bool valid;
  int64_t phase;
  int64_t expected, pending, bytes;
  Culprit expecter, bringer;      // The latest to add to `bytes`, and to take from it.
  const Op *sender, *last_sender; // What brought bytes from another block, in the current phase and in the last.
  // Of the current phase, and of those that are complete. The owner's part needs no more than SCOPE_BLOCK.
  uint32_t *gathered[CLOCK_KINDS], *clocks[CLOCK_KINDS];
} Mbarrier;

// The latest access to a block's shared memory from another block.
typedef struct {
  const Warp *warp;
  const Op *op;
  uint32_t time, cluster_arrivals;
} RemoteAccess;

struct Block {
  uint32_t id[3], rank;
  Warp *warps;
  uint32_t live_warps;
  uint32_t spare_registers; // What its warps have given up, in the same unit as theirs.
  uint8_t *shared;          // Indexed by shared address, as are the cells.
  Cell *word_cells, *byte_cells;
  uint32_t *exit_clocks;
  uint32_t *released; // What its fences and releasing writes have published.
  Barrier barriers[NAMED_BARRIERS];
  Mbarrier mbarriers[MAX_MBARRIERS];
  int mbarrier_count;
  RemoteAccess remote_access;
  bool releases_early; // It lets the next launch start before it has waited for the one before.
};

struct Machine {
  Escape escape;
  Pool pool;
  const SimEntry *entry;
  const SimLaunch *launch;
  SimCounts counts;
  uint64_t random, limit;
  uint8_t *module_data;
  uint8_t *panel;                     // Room for the bytes of one tensor copy, made by the first.
  const SimRegion *recent_regions[2]; // For reading and for writing.
  GlobalShadow *global;
  SimChain *chain;    // Null unless this launch is a part of one.
  bool releases_late; // Some block lets the next launch start only after it has waited.
  Block *blocks;
  Warp *warps;
  uint32_t block_count, warps_per_block, warp_count, live_warps;
  uint32_t shared_end;
  uint32_t warp_clocks, agent_count, agent_capacity; // The mbarriers' clocks follow those of the warps.
  uint32_t start_time;         // No clock of this cluster is earlier, and none of the last one as late.
  uint32_t *released;          // What fences and releasing writes have published beyond their block.
  uint32_t cluster_phase;      // How many cluster barriers are complete.
  uint32_t cluster_arrived;    // Live warps that have arrived at the next.
  uint32_t *cluster_clocks[2]; // By the parity of the phase.
  uint32_t failed_polls;       // Waits for an mbarrier that failed since any warp last got on with its work.
};

// The scope at which the warp synchronises with those that wait on the mbarrier.
static inline Scope scope_between(const Warp *warp, const Mbarrier *barrier) {
  return barrier->owner == warp->block ? SCOPE_BLOCK : SCOPE_CLUSTER;
}

// execute/launch.c
uint64_t sim_random(Machine *machine);

// check/fault.c: ends the launch, blaming the op that the warp is running.
__attribute__((format(printf, 4, 5))) _Noreturn void sim_fault(Warp *warp, int lane, SimStatus status,
                                                               const char *format, ...);
// The same in steps, for a message that names a second place.
SimResult *sim_begin_fault(const Warp *warp);
void sim_say_op(const Machine *machine, const Op *op);
_Noreturn void sim_end_fault(Warp *warp, int lane, SimStatus status);

// check/accumulators.c
void sim_check_registers(Warp *warp, const Op *op);  // Before an op that has watched registers.
void sim_finish_products(Warp *warp, uint32_t left); // All groups of wgmma but the last `left`.
void sim_forget_registers(Warp *warp);

// execute/special.c
void sim_fill_specials(Warp *warp);

// execute/registers.c: what each thread starts with, or 0 where ptxas would ignore setmaxnreg.
uint32_t sim_first_registers(const Machine *machine);

// execute/warp.c
void sim_run_warp(Warp *warp, int64_t budget);

// execute/barrier.c
void sim_join_clocks(const Machine *machine, uint32_t *into, const uint32_t *from);
void sim_publish(Warp *warp, uint32_t *into); // Orders all that the warp has done before whoever joins `into`.

void sim_retire_warp(Warp *warp);

// execute/atomic.c: what a relaxed, acquiring or releasing access orders.
void sim_order_access(Warp *warp, uint32_t flags, bool reads, bool writes);

// execute/mbarrier.c: each faults if an mbarrier's count of bytes is wrong in that way.
void sim_report_missing_bytes(Machine *machine); // In a deadlock.
void sim_report_spare_bytes(const Block *block); // When the block has exited.

// execute/copy.c
void sim_hold(Warp *warp, QueueKind kind, int lane, uint32_t offset, uint32_t size);
void sim_commit_group(Warp *warp, QueueKind kind, Lanes mask);
void sim_wait_groups(Warp *warp, QueueKind kind, Lanes mask, int64_t left); // -1 takes uncommitted ones too.

#endif
