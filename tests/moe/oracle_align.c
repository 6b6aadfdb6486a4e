// Alignment by a comparison sort, and FP8 quantisation by rounding to the format's grid.
#include <math.h>
#include <stdlib.h>

#include "oracle.h"

enum { DROPPED = -2 };
static const double FP8_LARGEST = 448, FP8_LEAST_NORMAL = 0x1p-6;

typedef struct {
  int64_t expert, index;
} Pair;

static int compare_pairs(const void *first, const void *second) {
  const Pair *left = first, *right = second;
  if (left->expert != right->expert) return left->expert < right->expert ? -1 : 1;
  return (left->index > right->index) - (left->index < right->index);
}

static int64_t mapped(const AlignProblem *problem, int64_t expert) {
  double target = problem->expert_map[expert];
  return target >= 0 && target < (double)problem->experts ? (int64_t)target : -1;
}

static int64_t expert_at(const AlignProblem *problem, int64_t index) {
  double id = problem->ids[index];
  if (id < -1 || id >= (double)problem->experts) return DROPPED;
  int64_t expert = (int64_t)id;
  if (expert >= 0 && problem->expert_map && problem->ignore_invalid) expert = mapped(problem, expert);
  return expert == -1 && (problem->vllm || problem->ignore_invalid) ? DROPPED : expert;
}

int64_t worst_capacity(const AlignProblem *problem) {
  int64_t buckets = problem->experts + !problem->vllm;
  return problem->id_count + (problem->id_count < buckets ? problem->id_count : buckets) * (problem->block - 1);
}

int64_t expected_alignment(const AlignProblem *problem, double *sorted_ids, double *expert_ids) {
  int64_t block = problem->block, end = 0;
  for (int64_t place = 0; place < problem->capacity; place++) {
    sorted_ids[place] = (double)problem->id_count;
    expert_ids[place / block] = -1;
  }
  Pair *pairs = calloc((size_t)problem->id_count + 1, sizeof *pairs);
  if (!pairs) abort();
  for (int64_t index = 0; index < problem->id_count; index++)
    pairs[index] = (Pair){expert_at(problem, index), index};
  qsort(pairs, (size_t)problem->id_count, sizeof *pairs, compare_pairs);
  for (int64_t rank = 0; rank < problem->id_count; rank++) {
    int64_t expert = pairs[rank].expert;
    if (expert == DROPPED) continue;
    expert_ids[end / block] =
        (double)(problem->expert_map && !problem->ignore_invalid ? mapped(problem, expert) : expert);
    sorted_ids[end++] = (double)pairs[rank].index;
    if (rank + 1 == problem->id_count || pairs[rank + 1].expert != expert) end = (end + block - 1) / block * block;
  }
  free(pairs);
  return end;
}

double expected_fp8(const double *values, bool power_of_two, double *quantised) {
  double amax = 1e-10F;
  for (int column = 0; column < FP8_GROUP; column++)
    amax = fmax(amax, fabs(values[column]));
  double scale = (float)(amax / FP8_LARGEST);
  if (power_of_two) scale = exp2(ceil(log2(scale)));
  for (int column = 0; column < FP8_GROUP; column++) {
    double quotient = fmin(fmax((float)(values[column] / scale), -FP8_LARGEST), FP8_LARGEST);
    double step = exp2(floor(log2(fmax(fabs(quotient), FP8_LEAST_NORMAL))) - 3);
    quantised[column] = isnan(values[column]) ? NAN : nearbyint(quotient / step) * step;
  }
  return scale;
}
