// The steps from a call to its launches, which the queries share with `tilecast_launch`.
#ifndef TILECAST_DISPATCH_H
#define TILECAST_DISPATCH_H

#include "dispatch/bind.h"
#include "dispatch/open_bundle.h"

enum {
  WORKSPACE_SPACING = 256, // Pieces begin at multiples of this, so that no two share a cache line.
  MOST_GRID_HEIGHT = 65535,
};

// Each step fills its own part, and nothing is cleared beforehand.
typedef struct {
  const tilecast_kernel *kernel;
  const tilecast_call *call;
  tilecast_call resized; // Holds a call that was compiled with another header.
  Context *context;
  const BundleVariant *variant;
  BoundCall bound;
  Workspace workspace;
} Dispatch;

// Finds the context, unless shapes alone are wanted and need none, and binds the call.
tilecast_status begin_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                               StandIns *stand_ins, Want want);
// Picks the variant and lays out its workspace.
tilecast_status choose_variant(Dispatch *dispatch);
// Computes and checks every launch's grid, and the parameters of all but the first. Launches nothing.
tilecast_status rehearse_launches(Dispatch *dispatch, size_t *count);

// The first condition of the guard that fails, or null. One that faults has failed, and leaves its fault in the frame.
static inline const Program *failed_condition(Frame *frame, const BundleVariant *variant) {
  FOR_ITEMS (condition, variant->conditions)
    if (!evaluate(frame, condition)) return condition;
  return NULL;
}

// Loads a variant whose guard holds, if it is about to be launched or only loading can tell whether its cluster fits.
static inline tilecast_status settle_variant(Dispatch *dispatch, const BundleVariant *variant, VariantState *state) {
  if (state->readiness != VARIANT_UNLOADED || (dispatch->bound.stand_ins && variant_cluster(variant) == 1))
    return TILECAST_OK;
  return load_variant(dispatch->kernel, dispatch->context, variant, state);
}

// Sets the message for a call that no variant takes.
__attribute__((cold)) tilecast_status refuse_variants(Dispatch *dispatch);

#endif
