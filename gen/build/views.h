// The tensors that a launch's `args` pass whole or as tensor maps, and what such a map demands of a call.
#ifndef TILECAST_BUILD_VIEWS_H
#define TILECAST_BUILD_VIEWS_H

#include "build/facts.h"
#include "build/stages.h"

// A tensor argument or a workspace piece, with the shape and the strides that the kernel sees. All are folded.
typedef struct {
  bool is_absent; // Nothing else is set then.
  bool is_piece, is_writable;
  uint32_t index;
  DType dtype;
  Exprs shape, strides;
  Exprs needs;                  // Conditions without which it is no such view.
  int box[TENSOR_MAP_MAX_RANK]; // Of a map.
} View;

View find_view(Job *job, const StepSite *site, const LaunchValue *value);

// What the launch's views need and the copy engine demands, less what the site's facts show already.
Exprs view_conditions(Job *job, const StepSite *site);

// How the runtime encodes the map.
BundleParameter map_parameter(Job *job, const StepSite *site, const View *view);

#endif
