// Which examples a command runs: those that the operator and the spec declare, and those that `check` adds to reach
// both sides of every guard.
#ifndef TILECAST_CHECK_POINTS_H
#define TILECAST_CHECK_POINTS_H

#include "runner/trial.h"

typedef struct {
  const char *name;
  VECTOR(int64_t) values;
} ShapeChoice;

// What the command line narrows a run to. An empty list allows everything.
typedef struct {
  Strings kernels, cases, variants;
  VECTOR(ShapeChoice) shapes; // These replace a variable's values in every kernel that has it.
  bool timed_only;            // Unless cases are named.
} Selection;

typedef struct {
  const Case *example_case;
  Shape shape;
  Placement placement;
  Extreme extreme;
  bool derived;     // Made up by `check`, so the kernel may well refuse it.
  bool is_searched; // By way of a smaller size that has run.
} Point;
typedef VECTOR(Point) Points;

// A derived point that could not run.
typedef struct {
  const char *title, *reason;
  bool by_reference; // The kernel takes the call, but the reference has no result for it.
} Refusal;
typedef VECTOR(Refusal) Refusals;

// What the guards say at one point.
typedef struct {
  Point point;
  const char *title;
  const char *holds;   // 'y' or 'n' for each variant. Null if there is no such call, or the operator does not allow it.
  Strings holding;     // The variants with 'y'.
  const char *refusal; // Why it cannot run. With `holds`, the cause lies in the variants.
  size_t chosen, bytes;
} Answer;

Answer ask_guards(Job *job, const Session *session, const Subject *subject, Point point);
bool same_point(Point first, Point second);
// Whether some size is below 2, so that strides and loops hardly matter.
bool is_trivial(Shape shape);
Strings varied_variables(Arena *arena, Point point);
// Whether any argument allows it.
bool can_place(const Subject *subject, PlacementKind kind);

// Fails if the selection names a case, a variable or a variant that none of the subjects has.
void check_selection(Job *job, const Selection *selection, Subjects subjects);
// A variant's name selects all of its candidates, such as "name[warps=4]", too.
bool selects_variant(const Selection *selection, const char *name);

Points declared_points(Job *job, const Subject *subject, const Selection *selection);
// Adds sizes on both sides of each bound and divisor, empty problems, and misaligned, padded and transposed tensors.
void add_derived_points(Job *job, const Session *session, const Subject *subject, Points *points, Refusals *refusals);

// The points, and between neighbours each last size before dispatch takes another variant.
Points with_dispatch_boundaries(Job *job, const Session *session, const Subject *subject, Points points);

// The placed example of a point, or null if its case or another specialisation rules it out. Fails if the kernel
// refuses it, unless it is derived and only a variant's launch does.
Example *example_at(Job *job, const Session *session, const Subject *subject, Point point, Eligibilities *variants);

#endif
