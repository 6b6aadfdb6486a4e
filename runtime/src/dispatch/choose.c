// The first half of a launch: binds the call, picks a variant and lays out its workspace.
#include "dispatch/dispatch.h"

#include <inttypes.h>

static inline tilecast_status take_call(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                                        bool needs_gpu) {
  if (!kernel || !call) return REFUSE(TILECAST_ERROR_ARGUMENT, "the kernel or the call is null");
  if (call->struct_size != sizeof *call) {
    TRY(read_sized(&dispatch->own_call, sizeof *call, call, "tilecast_call"));
    call = &dispatch->own_call;
  }
  dispatch->kernel = kernel;
  dispatch->call = call;
  return needs_gpu ? current_context(kernel->bundle, call, &dispatch->context) : TILECAST_OK;
}

tilecast_status bind_to_gpu(Dispatch *dispatch, const Gpu *gpu, StandIns *stand_ins, Want want) {
  BoundCall *bound = &dispatch->bound;
  bound->kernel = dispatch->kernel->model;
  bound->stand_ins = stand_ins;
  bound->want = want;
  bound->device = gpu->location;
  bound->frame.slots[SLOT_MULTIPROCESSORS] = gpu->multiprocessors;
  bound->frame.slots[SLOT_SHARED_LIMIT] = gpu->shared_limit;
  bound->frame.slots[SLOT_CAPABILITY] = gpu->capability;
  reset_frame(&bound->frame);
  return bind_call(bound, dispatch->call);
}

tilecast_status begin_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                               StandIns *stand_ins, Want want) {
  static const Gpu NO_GPU;
  bool needs_gpu = want == WANT_VARIANT || (kernel && kernel->shapes_need_gpu);
  TRY(take_call(dispatch, kernel, call, needs_gpu));
  dispatch->bound.prechecked = 0;
  return bind_to_gpu(dispatch, needs_gpu ? &dispatch->context->gpu : &NO_GPU, stand_ins, want);
}

tilecast_status begin_bare_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call) {
  TRY(take_call(dispatch, kernel, call, true));
  dispatch->bound.prechecked = UINT64_MAX;
  return bind_to_gpu(dispatch, &dispatch->context->gpu, NULL, WANT_VARIANT);
}

// Pieces of 200, 0 and 40 bytes lie at 0, 0 and 256, and take 296 bytes in all.
static tilecast_status lay_out_workspace(Dispatch *dispatch) {
  Workspace *workspace = &dispatch->workspace;
  workspace->base = dispatch->call->workspace;
  workspace->bytes = 0;
  for (size_t i = 0; i < dispatch->variant->workspace.count; i++) {
    const Program *program = &dispatch->variant->workspace.items[i].bytes;
    int64_t size = evaluate(&dispatch->bound.frame, program);
    TRY(check_fault(&dispatch->bound));
    workspace->offsets[i] = size ? workspace->bytes + spacing_gap(workspace->bytes) : 0;
    workspace->sizes[i] = (size_t)size;
    int64_t end;
    if (size < 0 || __builtin_add_overflow(workspace->offsets[i], size, &end))
      return REFUSE(TILECAST_ERROR_ARGUMENT, "%s: a workspace of `%s` = %" PRId64 " bytes is impossible",
                    dispatch->bound.kernel->name, program->text, size);
    if (size) workspace->bytes = (size_t)end;
  }
  return TILECAST_OK;
}

tilecast_status take_variant(Dispatch *dispatch, const BundleVariant *variant) {
  dispatch->variant = variant;
  TRY(lay_out_workspace(dispatch));
  return variant->has_calls ? choose_callees(dispatch) : TILECAST_OK;
}

// The specialisation's conditions that this call has evaluated so far, a bit for each.
typedef struct {
  uint64_t passed, failed;
} ConditionCache;

// For a guard with the conditions 0b1101 of which 0b0001 have passed, this evaluates conditions 2 and 3.
static bool guard_holds(BoundCall *bound, const BundleVariant *variant, ConditionCache *cache) {
  if (variant->shared_conditions & cache->failed) return false;
  for (uint64_t unknown = variant->shared_conditions & ~cache->passed; unknown; unknown &= unknown - 1) {
    int index = __builtin_ctzll(unknown);
    uint64_t bit = UINT64_C(1) << index;
    if (!evaluate(&bound->frame, bound->specialisation->conditions[index])) {
      cache->failed |= bit;
      return false;
    }
    cache->passed |= bit;
  }
  return !variant->own_conditions || !failed_condition(&bound->frame, variant);
}

tilecast_status choose_variant(Dispatch *dispatch) {
  ConditionCache cache = {0};
  const BundleSpecialisation *specialisation = dispatch->bound.specialisation;
  VariantState *state = &dispatch->context->variants[specialisation->first_variant];
  const char *forced = dispatch->call->variant;
  for (size_t i = 0; i < specialisation->variants.count; i++, state++) {
    const BundleVariant *variant = &specialisation->variants.items[i];
    bool wanted = forced ? strcmp(forced, variant->name) == 0 : state->offered;
    if (!wanted || state->readiness > VARIANT_READY) continue;
    if (!guard_holds(&dispatch->bound, variant, &cache)) {
      dispatch->bound.frame.fault = FAULT_NONE;
      continue;
    }
    if (variant->stands_in && !forced) {
      TRY(settle_variant(dispatch, variant - 1, state - 1));
      if (!is_needed(variant, state)) continue;
    }
    TRY(settle_variant(dispatch, variant, state));
    if (state->readiness > VARIANT_READY) continue;
    dispatch->state = state;
    tilecast_status status = take_variant(dispatch, variant);
    if (status != TILECAST_ERROR_NO_VARIANT) return status;
  }
  return refuse_variants(dispatch);
}
