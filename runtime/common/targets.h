// The one table of GPU targets. Whatever depends on the kind of GPU asks it, and never compares a capability.
#ifndef TILECAST_COMMON_TARGETS_H
#define TILECAST_COMMON_TARGETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// What not every target has.
typedef enum {
  FEATURE_FP8_CONVERSION,   // cvt to and from e4m3 and e5m2
  FEATURE_FP8_MMA,          // mma.sync of e4m3 and e5m2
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
    [FEATURE_FP8_MMA] = "fp8_mma",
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
  ADA_FEATURES = 1 << FEATURE_FP8_CONVERSION | 1 << FEATURE_FP8_MMA,
  HOPPER_FEATURES = ADA_FEATURES | 1 << FEATURE_CLUSTERS | 1 << FEATURE_BULK_COPY | 1 << FEATURE_DEPENDENT_LAUNCH |
                    1 << FEATURE_STMATRIX | 1 << FEATURE_MBARRIER_TRY_WAIT | 1 << FEATURE_BF16_ARITHMETIC |
                    1 << FEATURE_BF16_ATOMICS | 1 << FEATURE_VECTOR_ATOMICS,
};

#define KIBIBYTE ((size_t)1024)

// The most that any target allows.
enum { TARGET_MAX_SHARED_BYTES = 227 * 1024, TARGET_MAX_CLUSTER = 16 };

// The largest cluster that CUDA promises wherever there are clusters.
enum { PORTABLE_CLUSTER = 8 };

// PTX ISA 8.1 is the first to take kernel parameters past 4 KiB.
enum { LEAST_PTX_VERSION = 81 };

// What the compiler has asked about a target, and so all that its code depends on beside the target's base.
typedef struct {
  unsigned features;
  bool shared_limit;
  bool identity; // The capability, or whether it is exact.
} TargetQuestions;

typedef struct {
  const char *name;       // "sm_90a"
  int capability;         // 90
  bool exact;             // The "a" suffix: the code runs on that architecture alone.
  int base;               // The capability for which LLVM selects instructions.
  int ptx_version;        // 86 for PTX ISA 8.6.
  size_t shared_limit;    // Bytes of shared memory that one block can have.
  int cluster_limit;      // Blocks in a cluster.
  unsigned features;      // A bit for each TargetFeature.
  const char *relative;   // The target whose tunings it takes where it has none, or null.
  TargetQuestions *asked; // Set in the compiler's own copy of a row, to keep its questions.
} Target;

// From the oldest to the newest. Blackwell's own tensor-core instructions are not used.
static const Target TARGET_TABLE[] = {
    {"sm_80", 80, false, 80, LEAST_PTX_VERSION, 163 * KIBIBYTE, 1, 0, NULL},
    {"sm_86", 86, false, 80, LEAST_PTX_VERSION, 99 * KIBIBYTE, 1, 0, "sm_80"},
    {"sm_89", 89, false, 80, LEAST_PTX_VERSION, 99 * KIBIBYTE, 1, ADA_FEATURES, "sm_86"},
    {"sm_90", 90, false, 90, LEAST_PTX_VERSION, 227 * KIBIBYTE, 16, HOPPER_FEATURES, "sm_90a"},
    {"sm_90a", 90, true, 90, LEAST_PTX_VERSION, 227 * KIBIBYTE, 16, HOPPER_FEATURES | 1 << FEATURE_WGMMA, NULL},
    {"sm_100a", 100, true, 90, 86, 227 * KIBIBYTE, 16, HOPPER_FEATURES, "sm_90"},
    {"sm_120a", 120, true, 90, 87, 99 * KIBIBYTE, 8, HOPPER_FEATURES, "sm_89"},
};

enum { TARGET_ROWS = sizeof TARGET_TABLE / sizeof *TARGET_TABLE };

static inline bool target_supports(const Target *target, TargetFeature feature) {
  if (target->asked) target->asked->features |= 1U << feature;
  return target->features >> feature & 1;
}

static inline size_t target_shared_limit(const Target *target) {
  if (target->asked) target->asked->shared_limit = true;
  return target->shared_limit;
}

static inline bool answers_alike(const Target *first, const Target *second, TargetQuestions asked) {
  if (asked.identity || first->base != second->base) return false;
  if (asked.shared_limit && first->shared_limit != second->shared_limit) return false;
  return ((first->features ^ second->features) & asked.features) == 0;
}

// The row with the limits of a capability, which is the newest that is no newer: sm_120a for 121.
static inline const Target *limits_of(int64_t capability) {
  const Target *target = &TARGET_TABLE[TARGET_ROWS - 1];
  while (target > TARGET_TABLE && target->capability > capability)
    target--;
  return target;
}

// How well code for a capability suits a GPU: higher is nearer, and 0 means that the GPU cannot run it. Code that
// counts on no more shared memory than the GPU has comes first, then the newer, then the exact. So a GPU of
// capability 12.1, which has 99 KiB, prefers sm_89 to sm_90.
static inline int64_t target_fit(int64_t capability, bool exact, int gpu_capability) {
  bool runs = exact ? capability == gpu_capability : capability <= gpu_capability;
  bool has_room = limits_of(capability)->shared_limit <= limits_of(gpu_capability)->shared_limit;
  int64_t nearness = 2 * capability + exact;
  return runs ? (int64_t)has_room << 40 | nearness : 0;
}

// The target that suits a GPU best. One that can run none is given the oldest.
static inline const Target *nearest_target(int gpu_capability) {
  const Target *best = TARGET_TABLE;
  for (const Target *target = TARGET_TABLE; target < TARGET_TABLE + TARGET_ROWS; target++) {
    int64_t fit = target_fit(target->capability, target->exact, gpu_capability);
    if (fit > target_fit(best->capability, best->exact, gpu_capability)) best = target;
  }
  return best;
}

#endif
