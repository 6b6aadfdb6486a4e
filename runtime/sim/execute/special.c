// Special registers.
#include "sim/rows.h"

// Each is an expression of the `warp`, its `block`, the `launch`, the `cluster` size and the `lane`.
#define SPECIALS(X)                                               \
  X("%tid.x", (warp->index * LANES + lane))                       \
  X("%tid.y", 0)                                                  \
  X("%tid.z", 0)                                                  \
  X("%ntid.x", launch->threads)                                   \
  X("%ntid.y", 1)                                                 \
  X("%ntid.z", 1)                                                 \
  X("%ctaid.x", block->id[0])                                     \
  X("%ctaid.y", block->id[1])                                     \
  X("%ctaid.z", block->id[2])                                     \
  X("%nctaid.x", launch->grid[0])                                 \
  X("%nctaid.y", launch->grid[1])                                 \
  X("%nctaid.z", launch->grid[2])                                 \
  X("%laneid", lane)                                              \
  X("%warpid", warp->index)                                       \
  X("%nwarpid", 64)                                               \
  X("%smid", block->id[0] % SIM_MULTIPROCESSORS)                  \
  X("%nsmid", SIM_MULTIPROCESSORS)                                \
  X("%gridid", 1)                                                 \
  X("%lanemask_eq", lane_bit[lane])                               \
  X("%lanemask_lt", lane_bit[lane] - 1)                           \
  X("%lanemask_le", 2 * lane_bit[lane] - 1)                       \
  X("%lanemask_ge", -lane_bit[lane])                              \
  X("%lanemask_gt", -(2 * lane_bit[lane]))                        \
  X("%clusterid.x", block->id[0] / cluster)                       \
  X("%clusterid.y", block->id[1])                                 \
  X("%clusterid.z", block->id[2])                                 \
  X("%nclusterid.x", launch->grid[0] / cluster)                   \
  X("%nclusterid.y", launch->grid[1])                             \
  X("%nclusterid.z", launch->grid[2])                             \
  X("%cluster_ctaid.x", block->rank)                              \
  X("%cluster_ctaid.y", 0)                                        \
  X("%cluster_ctaid.z", 0)                                        \
  X("%cluster_nctaid.x", cluster)                                 \
  X("%cluster_nctaid.y", 1)                                       \
  X("%cluster_nctaid.z", 1)                                       \
  X("%cluster_ctarank", block->rank)                              \
  X("%cluster_nctarank", cluster)                                 \
  X("%dynamic_smem_size", launch->shared_bytes)                   \
  X("%total_smem_size", warp->machine->shared_end - SHARED_START) \
  X("%clock", warp->machine->counts.warp_instructions)            \
  X("%clock64", warp->machine->counts.warp_instructions)          \
  X("%globaltimer", warp->machine->counts.warp_instructions)

#define SPECIAL_NAME(name, value) name,
static const char *const names[] = {SPECIALS(SPECIAL_NAME)};

int sim_find_special(const char *name, size_t length) {
  for (size_t i = 0; i < COUNT_OF(names); i++)
    if (!strncmp(names[i], name, length) && !names[i][length]) return (int)i;
  return -1;
}

static void compute(const Warp *warp, int index, uint64_t *values) {
  const Block *block = warp->block;
  const SimLaunch *launch = warp->machine->launch;
  uint32_t cluster = warp->machine->block_count;
#define SPECIAL_VALUE(name, value) \
  if (!index--) EACH_LANE values[lane] = (value);
  SPECIALS(SPECIAL_VALUE)
}

void sim_fill_specials(Warp *warp) {
  const SimEntry *entry = warp->machine->entry;
  for (size_t i = 0; i < entry->special_count; i++) {
    uint64_t values[LANES] = {0};
    compute(warp, entry->specials[i].index, values);
    uint32_t *words = row_of(warp, entry->specials[i].operand);
    EACH_LANE words[lane] = values[lane];
    EACH_LANE words[LANES + lane] = values[lane] >> 32;
  }
}
