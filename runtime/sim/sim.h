// The PTX simulator: runs a kernel on the host and checks what a GPU would let pass silently.
//
// Device addresses are host addresses. A loaded module is immutable, so many threads may launch from it at once.
// Nothing here prints, exits or aborts.
#ifndef TILECAST_SIM_SIM_H
#define TILECAST_SIM_SIM_H

#include "common/targets.h"
#include "common/tensor_map.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The simulated GPU has the limits of an H100.
enum {
  SIM_MULTIPROCESSORS = 132,
  SIM_MAX_THREADS = 1024,
  SIM_MAX_PARAMETER_BYTES = 32764,
};

typedef enum {
  SIM_OK,
  SIM_BAD_PTX,    // Malformed text, or an instruction that the simulator does not know.
  SIM_BAD_LAUNCH, // The GPU would refuse this grid, block, cluster, shared size or parameter size.
  SIM_OUT_OF_MEMORY,
  SIM_OUT_OF_BOUNDS,
  SIM_MISALIGNED,
  SIM_READ_ONLY,
  SIM_UNWRITTEN, // A read of shared memory that nothing wrote, or whose asynchronous copy was not waited for.
  SIM_RACE,
  SIM_DEADLOCK,
  SIM_EXITED_BLOCK,
  SIM_ILLEGAL, // An instruction used against its rules, such as a lane missing from its own member mask.
  SIM_TRAP,
  SIM_LIMIT,
} SimStatus;

typedef struct SimModule SimModule;
typedef struct SimEntry SimEntry;

// Global memory that a launch may touch. Regions may overlap; an access must lie wholly inside one.
typedef struct {
  const void *base;
  size_t size;
  bool writable;
  const char *name; // For messages; may be null.
} SimRegion;

enum { SIM_MESSAGE_BYTES = 768 };

// Memory that starts unwritten, and that launches may share. Reading it too early is noted, and is no fault.
typedef struct {
  const void *base;
  size_t size;
  uint8_t *written;                   // A flag for each byte.
  char first_read[SIM_MESSAGE_BYTES]; // Empty until an unwritten byte is read.
  bool by_thread; // That read is a thread's own, which goes before any earlier one by the copy engine.
} SimScratch;

// Memory that one launch may write and another touch. Each byte has the numbers of the last to read it and to write it.
typedef struct {
  const void *base;
  size_t size;
  uint8_t *readers, *writers;
} SimShared;

enum { SIM_CHAIN_LAUNCHES = 127 }; // Later ones are not checked.

// The launches of one call, numbered from 1. All but the memory starts as zero.
typedef struct {
  SimShared memory[2];
  uint8_t launches, oldest_running;
  const SimEntry *entries[SIM_CHAIN_LAUNCHES + 1];
} SimChain;

// What a launch notes of an instruction: some lane ran it, or came back to it from the end of a loop.
enum { SIM_MARK_RAN = 1, SIM_MARK_REPEATED = 2 };

typedef struct {
  uint32_t grid[3];       // In blocks.
  uint32_t threads;       // Blocks are one-dimensional.
  uint32_t cluster;       // Blocks along x; 0 means 1.
  uint32_t shared_bytes;  // Dynamic shared memory.
  const void *parameters; // Each at its natural alignment, as for CU_LAUNCH_PARAM_BUFFER_POINTER.
  size_t parameter_bytes;
  const SimRegion *regions;
  size_t region_count;
  uint64_t seed;              // Decides the order of blocks and how warps interleave.
  uint64_t instruction_limit; // Warp instructions in the whole launch; 0 means a default that only a hang reaches.
  void (*print)(void *context, const char *text); // Receives each thread's vprintf output; may be null.
  void *print_context;
  uint8_t *marks;      // Null, or `sim_mark_count` of them, to which the launch adds.
  SimScratch *scratch; // May be null.
  SimChain *chain;     // May be null.
  bool dependent;      // It may start before the launch ahead of it in the chain has ended.
} SimLaunch;

typedef struct {
  uint64_t warp_instructions;    // Each issue to a warp counts once, however many lanes take part.
  uint64_t barrier_instructions; // Arrivals of a warp at a block or cluster barrier.
} SimCounts;

typedef struct {
  SimStatus status;
  char message[SIM_MESSAGE_BYTES]; // "file:line:column: what happened (kernel, block, thread, PTX line)"; empty on
                                   // success.
  SimCounts counts;
} SimResult;

// Returns null and fills `result` on failure. The text needs no final zero byte and is not kept.
SimModule *sim_load(const char *ptx, size_t size, SimResult *result);
void sim_unload(SimModule *module);

// Null if the module has no such entry. An entry lives as long as its module.
const SimEntry *sim_find_entry(const SimModule *module, const char *name);

// Writes the simulator's own form of a map, in TENSOR_MAP_BYTES. False if the driver would refuse the map.
bool sim_encode_tensor_map(const TensorMap *map, void *encoded);

size_t sim_mark_count(const SimEntry *entry);
// Tells, with its line in the source, whether each instruction ran, and whether each loop that began ran twice. A file
// has one address for as long as the module lives.
typedef enum { SIM_CODE_OTHER, SIM_CODE_ACCESS, SIM_CODE_LOOP, SIM_CODE_KINDS } SimCodeKind;
typedef void SimMarkReport(void *context, const char *file, uint32_t line, SimCodeKind kind, bool done);
void sim_report_marks(const SimEntry *entry, const uint8_t *marks, SimMarkReport *report, void *context);

// Runs the whole grid before it returns. Returns `result->status`.
SimStatus sim_launch(const SimEntry *entry, const SimLaunch *launch, SimResult *result);

#endif
