// The tensors of a routing or an alignment call, and their comparison with the oracles.
#ifndef TESTS_MOE_CALLS_H
#define TESTS_MOE_CALLS_H

#include "oracle.h"
#include "rig.h"

typedef struct {
  const char *name;
  Router router;
  bool narrow_logits, half_logits, narrow_bias, wide_ids; // bf16, f16, bf16, i64.
  bool engine_options;                                    // has_image_bias, data_parallel and pack.
} RouteConfig;

typedef enum {
  ROW_NORMAL,
  ROW_TIES,
  ROW_ROUNDED,
  ROW_LOW,
  ROW_WIDE,
  ROW_ONE_LANE,
  ROW_BROKEN,
  ROW_BLANK,
  ROW_KINDS
} RowKind;
typedef enum { BIAS_SMALL, BIAS_ZERO, BIAS_LARGE, BIAS_BROKEN, BIAS_KINDS } BiasKind;

typedef struct {
  const RouteConfig *config;
  int64_t tokens;
  Tensor *logits, *bias, *valid_tokens, *is_padding, *token_ids, *table, *weights, *ids;
  Tensor *image_bias, *rank_tokens, *packed;
} RouteCall;

enum { FIRST_IMAGE_ID = 10, LAST_IMAGE_ID = 25 };
#define ROUTE_SCALE 2.5
#define SHARED_WEIGHT 0.25
#define IMAGE_ID(call, name, id) ((call).image_bias ? ARG_INTEGER(name, id) : ARG(name, NULL))
#define ROUTE_ARGUMENTS(call)                                                                               \
  ARG("logits", (call).logits), ARG("bias", (call).bias), ARG_REAL("scale", ROUTE_SCALE),                   \
      ARG_REAL("shared_weight", SHARED_WEIGHT), ARG("valid_tokens", (call).valid_tokens),                   \
      ARG("is_padding", (call).is_padding), ARG("token_ids", (call).token_ids), ARG("table", (call).table), \
      ARG("image_bias", (call).image_bias), IMAGE_ID(call, "first_image_id", FIRST_IMAGE_ID),               \
      IMAGE_ID(call, "last_image_id", LAST_IMAGE_ID), ARG("rank_tokens", (call).rank_tokens),               \
      ARG("weights", (call).weights), ARG("ids", (call).ids), ARG("packed", (call).packed)

// The inside of a spec's `with`.
const char *route_constants(Rig *rig, const RouteConfig *config);
// Rows take turns at every kind. `awkward` pads the row strides and aligns the tensors only to their elements.
RouteCall make_route_call(Rig *rig, const RouteConfig *config, int64_t tokens, BiasKind bias, bool awkward);
void pad_some_rows(Rig *rig, RouteCall *call);
void check_routes(const RouteCall *call, const char *variant);

typedef struct {
  AlignProblem problem; // Its arrays and id count are filled in by `check_alignment`.
  Tensor *ids, *expert_map, *sorted_ids, *expert_ids, *padded_count;
} AlignCall;

#define ALIGN_ARGUMENTS(call)                                                                             \
  ARG_INTEGER("block", (call).problem.block), ARG_INTEGER("num_experts", (call).problem.experts),         \
      ARG("expert_map", (call).expert_map), ARG_INTEGER("ignore_invalid", (call).problem.ignore_invalid), \
      ARG("sorted_ids", (call).sorted_ids), ARG("expert_ids", (call).expert_ids),                         \
      ARG("padded_count", (call).padded_count)

// `problem.capacity` counts the places beyond the worst case. The map, if any, has entries out of range too.
AlignCall make_align_call(Rig *rig, Tensor *ids, AlignProblem problem, bool with_map);
void check_alignment(const AlignCall *call, const char *variant);

// A hash of the elements' bits, to compare runs.
uint64_t fingerprint(const Tensor *tensor);

#endif
