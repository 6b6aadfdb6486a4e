// What a call would do, without doing it: its outputs, its workspace, its variant and why not another.
#include "dispatch/dispatch.h"

#include <string.h>

#define REQUIRE_PLACE(pointer)                                                        \
  do {                                                                                \
    if (!(pointer)) return REFUSE(TILECAST_ERROR_ARGUMENT, "'%s' is null", #pointer); \
  } while (0)

static tilecast_status find_shapes(const tilecast_kernel *kernel, const tilecast_call *call, Want want,
                                   tilecast_shape *shapes) {
  Dispatch dispatch;
  StandIns stand_ins;
  REQUIRE_PLACE(shapes);
  TRY(begin_dispatch(&dispatch, kernel, call, &stand_ins, want));
  for (size_t i = 0; i < dispatch.bound.specialisation->arguments.count; i++) {
    const BundleArgument *argument = &dispatch.bound.specialisation->arguments.items[i];
    shapes[i] = (tilecast_shape){.ndim = -1};
    if (argument->role == TILECAST_OUT && argument->presence != TILECAST_UNUSED)
      TRY(output_shape(&dispatch.bound, i, &shapes[i]));
  }
  return check_fault(&dispatch.bound);
}

tilecast_status tilecast_output_shapes(const tilecast_kernel *kernel, const tilecast_call *call,
                                       tilecast_shape *shapes) {
  return find_shapes(kernel, call, WANT_SHAPES, shapes);
}

bool likely_output_shapes(const tilecast_kernel *kernel, const tilecast_call *call, tilecast_shape *shapes) {
  return find_shapes(kernel, call, WANT_LIKELY_SHAPES, shapes) == TILECAST_OK;
}

tilecast_status tilecast_workspace_size(const tilecast_kernel *kernel, const tilecast_call *call, size_t *bytes) {
  Dispatch dispatch;
  StandIns stand_ins;
  Callee callees[callee_room(kernel)];
  dispatch.callees = &(Callees){callees};
  REQUIRE_PLACE(bytes);
  TRY(begin_dispatch(&dispatch, kernel, call, &stand_ins, WANT_VARIANT));
  TRY(choose_variant(&dispatch));
  *bytes = dispatch.workspace.bytes;
  return TILECAST_OK;
}

tilecast_status tilecast_choose(const tilecast_kernel *kernel, const tilecast_call *call, tilecast_choice *choice) {
  Dispatch dispatch;
  StandIns stand_ins;
  Callee callees[callee_room(kernel)];
  dispatch.callees = &(Callees){callees};
  REQUIRE_PLACE(choice);
  if (choice->struct_size < sizeof(size_t))
    return REFUSE(TILECAST_ERROR_ARGUMENT, "set struct_size to sizeof(tilecast_choice)");
  TRY(begin_dispatch(&dispatch, kernel, call, &stand_ins, WANT_VARIANT));
  TRY(choose_variant(&dispatch));
  tilecast_choice result = {choice->struct_size,
                            (size_t)(dispatch.bound.specialisation - kernel->model->specialisations.items),
                            dispatch.variant->name, dispatch.context->target->name, dispatch.workspace.bytes};
  TRY(rehearse_launches(&dispatch, &result.launch_count));
  memcpy(choice, &result, choice->struct_size < sizeof result ? choice->struct_size : sizeof result);
  return TILECAST_OK;
}

static VariantState *state_of(const Dispatch *dispatch, const BundleVariant *variant) {
  const BundleSpecialisation *specialisation = dispatch->bound.specialisation;
  return &dispatch->context
              ->variants[specialisation->first_variant + (size_t)(variant - specialisation->variants.items)];
}

// Tries the variant's calls and forgets them again. If they fail, the thread's error says why.
static bool callees_refuse(Dispatch *dispatch, const BundleVariant *variant) {
  size_t earlier = dispatch->callees->count;
  tilecast_status status = take_variant(dispatch, variant);
  dispatch->callees->count = earlier;
  dispatch->bound.frame.fault = FAULT_NONE;
  return status == TILECAST_ERROR_NO_VARIANT;
}

// Adds why the variant cannot take the call, or returns false if it can.
static bool add_obstacle(Message *message, Dispatch *dispatch, const BundleVariant *variant) {
  Frame *frame = &dispatch->bound.frame;
  const Gpu *gpu = &dispatch->context->gpu;
  const Program *failed = failed_condition(frame, variant);
  if (failed) {
    message_add(message, "`%s` %s", failed->text, frame->fault ? arithmetic_fault_text(frame->fault) : "is false");
    message_add_inputs(message, &dispatch->bound, failed);
    frame->fault = FAULT_NONE;
  } else if (state_of(dispatch, variant)->readiness == VARIANT_TOO_MUCH_SHARED) {
    message_add(message,
                "it needs %u bytes of shared memory a block, but the GPU (%s) has %d; build for this GPU's own target, "
                "or with smaller tiles",
                variant_shared_bytes(variant), gpu->name, gpu->shared_limit);
  } else if (state_of(dispatch, variant)->readiness == VARIANT_UNSCHEDULABLE) {
    message_add(message, "the GPU (%s) cannot schedule its clusters of %u blocks", gpu->name, variant_cluster(variant));
  } else if (variant->has_calls && callees_refuse(dispatch, variant)) {
    message_add(message, "%s", tilecast_last_error());
  } else {
    return false;
  }
  return true;
}

static bool is_candidate(const Dispatch *dispatch, const BundleVariant *variant) {
  const VariantState *state = state_of(dispatch, variant);
  if (!dispatch->call->variant) return state->offered && is_needed(variant, state);
  return state->readiness != VARIANT_OTHER_TARGET && strcmp(dispatch->call->variant, variant->name) == 0;
}

static tilecast_status refuse_name(const Dispatch *dispatch) {
  Message known = {0};
  FOR_ITEMS (variant, dispatch->bound.specialisation->variants)
    if (state_of(dispatch, variant)->readiness != VARIANT_OTHER_TARGET)
      message_add(&known, "%s%s", known.size ? ", " : "", variant->name);
  return REFUSE(TILECAST_ERROR_NOT_FOUND, "%s: there is no variant '%s' for %s and these arguments; there are: %s",
                dispatch->bound.kernel->name, dispatch->call->variant, dispatch->context->target->name, known.text);
}

// Trying a variant's calls changes the dispatch and its callees, so this works on copies.
void add_obstacles(Message *message, const Dispatch *dispatch, const BundleVariant *end) {
  Dispatch trial = *dispatch;
  Callee callees[callee_room(dispatch->kernel)];
  trial.callees = &(Callees){callees};
  FOR_ITEMS (variant, trial.bound.specialisation->variants) {
    if (variant == end) break;
    // A tuned variant repeats the guard of one that is not.
    if (!is_candidate(&trial, variant) || (end && variant->gpu)) continue;
    message_add(message, "\n  %s: ", variant->name);
    add_obstacle(message, &trial, variant);
  }
}

tilecast_status refuse_variants(Dispatch *dispatch) {
  Message reasons = {0};
  add_obstacles(&reasons, dispatch, NULL);
  if (dispatch->call->variant && !reasons.size) return refuse_name(dispatch);
  return REFUSE(TILECAST_ERROR_NO_VARIANT, "%s: %s for %s %s this call%s", dispatch->bound.kernel->name,
                dispatch->call->variant ? "the forced variant" : "no variant", dispatch->context->target->name,
                dispatch->call->variant ? "cannot take" : "can take", reasons.text);
}

static void add_passed_over(Message *message, const Dispatch *dispatch, const BundleVariant *variant) {
  if (is_candidate(dispatch, variant))
    message_add(message, "an earlier variant takes the call");
  else if (dispatch->call->variant)
    message_add(message, "another variant is forced");
  else if (!is_needed(variant, state_of(dispatch, variant)))
    message_add(message, "it stands in for %s, whose clusters the GPU can schedule", variant[-1].name);
  else if (variant->forced_only)
    message_add(message, "it runs only when forced");
  else
    message_add(message, "it was tuned for another GPU (%s)", variant->gpu);
}

tilecast_status tilecast_explain(const tilecast_kernel *kernel, const tilecast_call *call,
                                 void (*report)(void *user, const tilecast_verdict *verdict), void *user) {
  Dispatch dispatch;
  StandIns stand_ins;
  Callee callees[callee_room(kernel)];
  dispatch.callees = &(Callees){callees};
  REQUIRE_PLACE(report);
  TRY(begin_dispatch(&dispatch, kernel, call, &stand_ins, WANT_VARIANT));
  bool taken = false;
  FOR_ITEMS (variant, dispatch.bound.specialisation->variants) {
    if (state_of(&dispatch, variant)->readiness == VARIANT_OTHER_TARGET) continue;
    VariantState *state = state_of(&dispatch, variant);
    if (!failed_condition(&dispatch.bound.frame, variant)) {
      if (variant->stands_in) TRY(settle_variant(&dispatch, variant - 1, state - 1));
      TRY(settle_variant(&dispatch, variant, state));
    }
    Message reason = {0};
    bool holds = !add_obstacle(&reason, &dispatch, variant);
    bool chosen = holds && !taken && is_candidate(&dispatch, variant);
    if (holds && !chosen) add_passed_over(&reason, &dispatch, variant);
    report(user, &(tilecast_verdict){variant->name, variant->guard ? variant->guard : "", holds, chosen,
                                     chosen ? NULL : reason.text});
    taken |= chosen;
  }
  return TILECAST_OK;
}
