// The GPU models that the simulator can stand for. The figures are NVIDIA's published ones.
#ifndef TILECAST_COMMON_GPUS_H
#define TILECAST_COMMON_GPUS_H

#include "common/targets.h"

#include <strings.h>

typedef struct {
  const char *name;        // As users give it, in any letter case.
  const char *driver_name; // As tuning files have it.
  int capability, multiprocessors;
  int cluster_limit; // An H20 has too few multiprocessors side by side for the 16 blocks that its target allows.
} GpuModel;

static const GpuModel GPU_TABLE[] = {
    {"A100", "NVIDIA A100-SXM4-80GB", 80, 108, 1},
    {"L40S", "NVIDIA L40S", 89, 142, 1},
    {"H20", "NVIDIA H20", 90, 78, PORTABLE_CLUSTER},
    {"H100", "NVIDIA H100 80GB HBM3", 90, 132, TARGET_MAX_CLUSTER},
    {"H200", "NVIDIA H200", 90, 132, TARGET_MAX_CLUSTER},
    {"B200", "NVIDIA B200", 100, 148, TARGET_MAX_CLUSTER},
    {"RTX5090", "NVIDIA GeForce RTX 5090", 120, 170, PORTABLE_CLUSTER},
};

enum { GPU_ROWS = sizeof GPU_TABLE / sizeof *GPU_TABLE };

// Null if there is none.
static inline const GpuModel *find_gpu_model(const char *name) {
  for (const GpuModel *model = GPU_TABLE; model < GPU_TABLE + GPU_ROWS; model++)
    if (strcasecmp(name, model->name) == 0) return model;
  return NULL;
}

#endif
