// The steps from a call to its launches, which the queries share with `tilecast_launch`.
#ifndef TILECAST_DISPATCH_H
#define TILECAST_DISPATCH_H

#include "dispatch/bind.h"
#include "dispatch/open_bundle.h"

enum {
  WORKSPACE_SPACING = 256, // Pieces begin at multiples of this, so that no two share a cache line.
  MOST_GRID_HEIGHT = 65535,
  // A variant that has both pieces and calls moves its workspace up to a multiple of the spacing, which takes this much
  // at most. A callee's guards then see the same alignment in a query as in a launch.
  WORKSPACE_SLACK = WORKSPACE_SPACING - WORKSPACE_ALIGNMENT,
};

// The distance from an offset or an address up to the next multiple of the spacing: 56 for 200, and 0 for 256.
static inline size_t spacing_gap(size_t place) {
  return -place % WORKSPACE_SPACING;
}

typedef struct Callee Callee;

// The calls that the chosen variants make, in the order in which they run. A callee's own calls follow it.
typedef struct {
  Callee *items; // With room for the outermost kernel's `most_calls`.
  size_t count;
} Callees;

// Each step fills its own part, and nothing is cleared beforehand.
typedef struct {
  const tilecast_kernel *kernel;
  const tilecast_call *call;
  tilecast_call own_call; // Holds a callee's call, or one that was compiled with another header.
  Context *context;
  const BundleVariant *variant;
  VariantState *state; // The chosen variant's.
  Callees *callees;    // Whoever chooses a variant sets this first.
  BoundCall bound;
  Workspace workspace;
} Dispatch;

struct Callee {
  const Dispatch *caller;
  const BundleLaunch *step;
  Dispatch dispatch;
  tilecast_value values[MOST_ARGUMENTS];
  TensorView pieces[MOST_WORKSPACE_PIECES];
};

// The length of an array on the stack that holds a kernel's callees. It is at least 1.
static inline size_t callee_room(const tilecast_kernel *kernel) {
  return kernel && kernel->model->most_calls ? kernel->model->most_calls : 1;
}

// choose.c

// Finds the context, unless shapes alone are wanted and need none, and binds the call.
tilecast_status begin_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call,
                               StandIns *stand_ins, Want want);
// The same for `launch_bare`.
tilecast_status begin_bare_dispatch(Dispatch *dispatch, const tilecast_kernel *kernel, const tilecast_call *call);
// Binds `dispatch->call`, once that and the kernel are set.
tilecast_status bind_to_gpu(Dispatch *dispatch, const Gpu *gpu, StandIns *stand_ins, Want want);
// Picks the variant and those of its callees, and lays out their workspace.
tilecast_status choose_variant(Dispatch *dispatch);
// The same for a given variant, whose guard holds. TILECAST_ERROR_NO_VARIANT says that a callee has none.
tilecast_status take_variant(Dispatch *dispatch, const BundleVariant *variant);

// calls.c

// Binds each call that the variant makes, chooses the callee's variant, and adds its workspace to the caller's.
tilecast_status choose_callees(Dispatch *dispatch);

// launch.c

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

// False for a stand-in whose original the GPU can run. The original must have been settled.
static inline bool is_needed(const BundleVariant *variant, const VariantState *state) {
  return !variant->stands_in || state[-1].readiness > VARIANT_READY;
}

// fallback.c

// Whether the chosen variant, or that of a callee, is a fallback that is being watched.
static inline bool has_fallback(const Dispatch *dispatch) {
  bool found = atomic_load_explicit(&dispatch->state->is_watched, memory_order_relaxed);
  for (size_t i = 0; i < dispatch->callees->count; i++)
    found |= atomic_load_explicit(&dispatch->callees->items[i].dispatch.state->is_watched, memory_order_relaxed);
  return found;
}
__attribute__((cold)) tilecast_status report_fallbacks(Dispatch *dispatch);

// query.c

// Adds a line for each variant before `end`, or with null for all, that says why it cannot take the call.
void add_obstacles(Message *message, const Dispatch *dispatch, const BundleVariant *end);
// Sets the message for a call that no variant takes.
__attribute__((cold)) tilecast_status refuse_variants(Dispatch *dispatch);

#endif
