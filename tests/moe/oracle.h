// What the MoE operators must give, as plain loops in double precision that share nothing with the templates.
#ifndef TESTS_MOE_ORACLE_H
#define TESTS_MOE_ORACLE_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_EXPERTS = 1024, FP8_GROUP = 128 };

typedef enum { SOFTMAX, SIGMOID, SQRT_SOFTPLUS } Scoring;

typedef struct {
  int experts, topk;
  Scoring scoring;
  bool has_bias, keep_raw, hash; // `keep_raw` is renormalize: false.
  int groups, topk_groups;       // 0 for no groups.
  int shared_experts;
  double epsilon;
} Router;

typedef struct {
  const double *logits, *bias;
  const double *entries; // With `hash`: the table's row.
  bool padding;
  double scale, shared_weight;
  const double *ids, *weights; // The result to judge.
} RoutedRow;

// Null if the row is right, or else what is wrong. Near ties may fall either way, so there is no one right answer.
const char *judge_route(const Router *router, const RoutedRow *row);

typedef struct {
  bool vllm, ignore_invalid;
  int64_t experts, block, id_count, capacity;
  const double *ids, *expert_map;
} AlignProblem;

int64_t worst_capacity(const AlignProblem *problem);
// Fills both arrays whole, and returns the padded count.
int64_t expected_alignment(const AlignProblem *problem, double *sorted_ids, double *expert_ids);

// Quantises FP8_GROUP values to what their E4M3 codes stand for, and returns their scale.
double expected_fp8(const double *values, bool power_of_two, double *quantised);

#endif
