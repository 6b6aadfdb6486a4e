// Fits a call's arguments to a kernel: picks the specialisation, gives the dimensions values and checks the rest.
#ifndef TILECAST_BIND_H
#define TILECAST_BIND_H

#include "bundle/evaluate.h"
#include "bundle/status.h"

// Stand-ins for the outputs that a query leaves out.
typedef struct {
  tilecast_tensor tensors[MOST_ARGUMENTS];
  tilecast_shape shapes[MOST_ARGUMENTS];
} StandIns;

// A tensor that dispatch makes up, with the storage for its sizes.
typedef struct {
  tilecast_tensor tensor;
  int64_t shape[TILECAST_MAX_RANK], strides[TILECAST_MAX_RANK];
} TensorView;

typedef enum {
  WANT_VARIANT,
  WANT_SHAPES,
  WANT_LIKELY_SHAPES, // They are right if the call is. The requirements may go unchecked.
} Want;

// The caller sets `kernel`, `stand_ins`, `want`, `prechecked`, `device` and the GPU's slots, and resets the frame. It
// is large, so nothing else is cleared.
typedef struct {
  const BundleKernel *kernel;
  StandIns *stand_ins; // Null for a launch. With them, no tensor's device or data is looked at.
  Want want;
  uint64_t prechecked;    // A bit for each tensor of a callee whose memory its caller has checked.
  tilecast_device device; // Where a launch's tensors must be.
  const BundleSpecialisation *specialisation;
  uint64_t given_dimensions; // A bit for each that a tensor gave.
  uint64_t computed_shapes;  // A bit for each argument whose shape can be checked only once all dimensions are known.
  uint32_t item;             // Of the list that is being checked.
  Frame frame;
  TensorView joined[MOST_ARGUMENTS]; // Of a tensor whose rows came split over several axes: with the declared axes.
} BoundCall;

tilecast_status bind_call(BoundCall *bound, const tilecast_call *call);
// The shape that the call demands of an output. Leaves any fault in the frame.
tilecast_status output_shape(BoundCall *bound, size_t index, tilecast_shape *shape);

typedef enum {
  MISFIT_NONE,
  MISFIT_MISSING,
  MISFIT_UNUSED,
  MISFIT_KIND,
  MISFIT_EMPTY_LIST,
  MISFIT_DTYPE,
  MISFIT_SHAPE,
  // The rest do not depend on the specialisation.
  MISFIT_MALFORMED,
  MISFIT_RANGE,
  MISFIT_STRIDES,
  MISFIT_ALIASED,
  MISFIT_DEVICE,
  MISFIT_NULL,
  MISFIT_MISALIGNED,
} MisfitKind;

typedef struct {
  uint8_t kind, argument;
  uint32_t item;
} Misfit;

static inline MisfitKind fit_scalar(const BundleArgument *argument, const tilecast_value *value, int64_t *slot) {
  if (argument->kind == TILECAST_REAL) {
    if (value->kind != TILECAST_REAL && value->kind != TILECAST_INTEGER) return MISFIT_KIND;
    *slot = real_bits(argument->dtype, value->kind == TILECAST_REAL ? value->real : (double)value->integer);
    return MISFIT_NONE;
  }
  if (value->kind != TILECAST_INTEGER) return MISFIT_KIND;
  *slot = value->integer;
  return integer_fits(argument->dtype, value->integer) ? MISFIT_NONE : MISFIT_RANGE;
}

// What can be checked of each argument on its own. Sets `specialisation`, and writes no message.
Misfit fit_arguments(BoundCall *bound, const BundleSpecialisation *specialisation, const tilecast_call *call);
// What an argument's dtype must be, given the call's other arguments. `fallback` if any will do.
tilecast_dtype wanted_dtype(const BundleArgument *argument, const tilecast_call *call, tilecast_dtype fallback);

// Messages. Each sets the thread's error.
__attribute__((cold)) void report_misfit(BoundCall *bound, const tilecast_call *call);
__attribute__((cold)) void report_shape(const BoundCall *bound, size_t index, size_t item,
                                        const tilecast_tensor *tensor, const tilecast_shape *wanted);
__attribute__((cold)) void report_requirement(BoundCall *bound, const BundleRequirement *requirement);
__attribute__((cold)) void report_fault(const BoundCall *bound);
// " (tokens = 3, block = 0)": the dimensions and scalars that the program reads.
__attribute__((cold)) void message_add_inputs(Message *message, const BoundCall *bound, const Program *program);

static inline tilecast_status check_fault(const BoundCall *bound) {
  if (!bound->frame.fault) return TILECAST_OK;
  report_fault(bound);
  return TILECAST_ERROR_ARGUMENT;
}

#endif
