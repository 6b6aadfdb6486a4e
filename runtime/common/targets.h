// The one table of GPU targets. Whatever depends on the kind of GPU asks it, and never compares a capability.
#ifndef TILECAST_COMMON_TARGETS_H
#define TILECAST_COMMON_TARGETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What not every target has.
typedef enum {
  FEATURE_FP8_CONVERSION,   // cvt to and from e4m3 and e5m2
  FEATURE_CLUSTERS,         // Clusters of blocks, their barriers, and each other's shared memory
  FEATURE_BULK_COPY,        // cp.async.bulk, and the mbarriers that count its bytes
  FEATURE_DEPENDENT_LAUNCH, // griddepcontrol
  FEATURE_STMATRIX,
  FEATURE_MBARRIER_TRY_WAIT,
  FEATURE_BF16_ARITHMETIC, // add and mul, where older targets have only fma
  FEATURE_BF16_ATOMICS,
  FEATURE_VECTOR_ATOMICS,
  FEATURE_WGMMA,
  FEATURE_COUNT
} TargetFeature;

// As `supports` in op.yaml and `tc.supports` in a template spell them.
static const char *const FEATURE_NAMES[FEATURE_COUNT] = {
    [FEATURE_FP8_CONVERSION] = "fp8_conversion",
    [FEATURE_CLUSTERS] = "clusters",
    [FEATURE_BULK_COPY] = "bulk_copy",
    [FEATURE_DEPENDENT_LAUNCH] = "dependent_launch",
    [FEATURE_STMATRIX] = "stmatrix",
    [FEATURE_MBARRIER_TRY_WAIT] = "mbarrier_try_wait",
    [FEATURE_BF16_ARITHMETIC] = "bf16_arithmetic",
    [FEATURE_BF16_ATOMICS] = "bf16_atomics",
    [FEATURE_VECTOR_ATOMICS] = "vector_atomics",
    [FEATURE_WGMMA] = "wgmma",
};

enum {
  ADA_FEATURES = 1 << FEATURE_FP8_CONVERSION,
  HOPPER_FEATURES = ADA_FEATURES | 1 << FEATURE_CLUSTERS | 1 << FEATURE_BULK_COPY | 1 << FEATURE_DEPENDENT_LAUNCH |
                    1 << FEATURE_STMATRIX | 1 << FEATURE_MBARRIER_TRY_WAIT | 1 << FEATURE_BF16_ARITHMETIC |
                    1 << FEATURE_BF16_ATOMICS | 1 << FEATURE_VECTOR_ATOMICS,
};

#define KIBIBYTE ((size_t)1024)

// The most that any target allows.
enum { TARGET_MAX_SHARED_BYTES = 227 * 1024, TARGET_MAX_CLUSTER = 16 };

typedef struct {
  const char *name;    // "sm_90a"
  int capability;      // 90
  bool exact;          // The "a" suffix: the code runs on that architecture alone.
  int ptx_version;     // 81 for PTX ISA 8.1, which is the first to take kernel parameters past 4 KiB.
  size_t shared_limit; // Bytes of shared memory that one block can have.
  int cluster_limit;   // Blocks in a cluster.
  unsigned features;   // A bit for each TargetFeature.
} Target;

// From the oldest to the newest.
static const Target TARGET_TABLE[] = {
    {"sm_80", 80, false, 81, 163 * KIBIBYTE, 1, 0},
    {"sm_86", 86, false, 81, 99 * KIBIBYTE, 1, 0},
    {"sm_89", 89, false, 81, 99 * KIBIBYTE, 1, ADA_FEATURES},
    {"sm_90", 90, false, 81, TARGET_MAX_SHARED_BYTES, TARGET_MAX_CLUSTER, HOPPER_FEATURES},
    {"sm_90a", 90, true, 81, TARGET_MAX_SHARED_BYTES, TARGET_MAX_CLUSTER, HOPPER_FEATURES | 1 << FEATURE_WGMMA},
};

enum { TARGET_ROWS = sizeof TARGET_TABLE / sizeof *TARGET_TABLE };

static inline bool target_supports(const Target *target, TargetFeature feature) {
  return target->features >> feature & 1;
}

// How well code for a capability suits a GPU: higher is nearer, and 0 means that the GPU cannot run it.
// On an H100, sm_80 gives 160, sm_90 gives 180 and sm_90a gives 181.
static inline int64_t target_fit(int64_t capability, bool exact, int gpu_capability) {
  bool runs = exact ? capability == gpu_capability : capability <= gpu_capability;
  return runs ? 2 * capability + exact : 0;
}

// The newest target that a GPU can run. One that can run none is given the oldest.
static inline const Target *nearest_target(int gpu_capability) {
  const Target *target = &TARGET_TABLE[TARGET_ROWS - 1];
  while (target > TARGET_TABLE && !target_fit(target->capability, target->exact, gpu_capability))
    target--;
  return target;
}

#endif
