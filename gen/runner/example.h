// One call, described on the host: every tensor's shape, strides, place and contents, and every scalar.
//
// Tensors lie in two slabs, one for inputs and one for results (outputs and in-place arguments), with sentinel bytes
// around each. So one copy restores, and one comparison checks, all of a kind.
#ifndef TILECAST_RUNNER_EXAMPLE_H
#define TILECAST_RUNNER_EXAMPLE_H

#include "runner/subject.h"
#include "tensors/distribution.h"
#include "tensors/safetensors.h"

enum { SENTINEL_BYTES = 256, VECTOR_BYTES = 16, EVERY_ARGUMENT = -1 };

// How tensors lie in memory, where their values do not say.
typedef enum {
  PLACEMENT_PLAIN,
  PLACEMENT_MISALIGNED,     // One element past an aligned address.
  PLACEMENT_BARELY_ALIGNED, // 16 bytes past one.
  PLACEMENT_ODD_ROWS,       // One spare element after each row.
  PLACEMENT_WIDE_ROWS,      // 64 spare bytes after each row.
  PLACEMENT_UNEVEN,         // Spare bytes after every axis, and other counts of them in each tensor.
  PLACEMENT_TRANSPOSED,     // The first axis is the contiguous one, where any strides are allowed.
  PLACEMENT_COUNT
} PlacementKind;

typedef struct {
  PlacementKind kind;
  int argument; // Or EVERY_ARGUMENT.
} Placement;

// What becomes of the inputs that are drawn from a normal or uniform distribution around zero.
typedef enum {
  EXTREME_NONE,
  EXTREME_LARGE,
  EXTREME_TINY,
  EXTREME_ZERO,
  EXTREME_RAISED,
  EXTREME_LOWERED,
  EXTREME_USUAL, // Nothing, but a scalar changes.
  EXTREME_COUNT
} ExtremeKind;
// The variance is then below any usual epsilon, and the values are still normal numbers of f16.
#define TINY_FACTOR 0x1p-12

typedef struct {
  ExtremeKind kind;
  int argument;                 // Or EVERY_ARGUMENT.
  const BundleArgument *scalar; // A float or a flag that takes another value too, or null.
} Extreme;

// A tensor argument, or an item of a list.
typedef struct {
  const char *name; // "logits", "inputs.3"
  size_t argument;
  tilecast_role role;
  tilecast_dtype dtype;
  int rank;
  int64_t shape[TILECAST_MAX_RANK], strides[TILECAST_MAX_RANK];
  int64_t count;

  // Its contents are stored, or else drawn.
  const StoredTensor *stored;
  Distribution distribution;
  const Yaml *value;
  const ExprScope *scope;

  // In bytes from the start of its slab. The span runs from its lowest byte to its highest, and the region adds the
  // sentinels. With a negative stride the first element is not the lowest:
  //
  //   | sentinel | rows before the first | first element, later rows | sentinel |
  //   ^ region   ^ span                  ^ start
  size_t start, span, span_bytes, region, region_bytes;
} Operand;

typedef struct {
  const Subject *subject;
  const Case *example_case; // Null for tensors from a file.
  const char *origin;       // The case's name, or the file's.
  const TensorFile *file;   // Null for drawn tensors.
  Shape shape;
  Placement placement;
  Extreme extreme;
  uint64_t seed;

  ExprScope *scope; // Constants and variables.
  VECTOR(Operand) operands;
  tilecast_value *scalars; // One for each argument, absent for the tensors.
  Strings wanted_outputs;  // Optional ones that a call from a file asks for.
  size_t input_bytes, result_bytes;
} Example;

static inline const BundleArgument *argument_at(const Example *example, size_t index) {
  return &example->subject->signature->arguments.items[index];
}
// The position of the argument with this name, or -1.
int find_argument(const Example *example, const char *name);

// These two give the inputs and the scalars; `place_example` adds the outputs. The first returns null where the
// case's `when` is false. In the second, `assignments` are NAME=VALUE texts that follow the file's own notes.
Example *example_of_case(Job *job, const Subject *subject, const Case *example_case, Shape shape, Placement placement,
                         uint64_t seed);
Example *example_of_file(Job *job, const Subject *subject, const TensorFile *file, Strings assignments);

// Asks the kernel for the outputs' shapes. Returns why it refuses the call, or null.
const char *place_example(Job *job, Example *example, const tilecast_kernel *kernel, tilecast_device location);

// The address of each operand's first element, given where the two slabs are.
char **slab_addresses(Arena *arena, const Example *example, char *inputs, char *results);
// With null addresses the call is good only for queries.
tilecast_call example_call(Arena *arena, const Example *example, tilecast_device location, char *const *addresses);

// "ties tokens=33, bias misaligned"
const char *example_title(Arena *arena, const Example *example);
static inline size_t example_bytes(const Example *example) {
  return example->input_bytes + example->result_bytes;
}
static inline size_t operand_width(const Operand *operand) {
  return (size_t)operand->dtype.bits * operand->dtype.lanes / 8;
}
static inline size_t dense_bytes(const Operand *operand) {
  return (size_t)operand->count * operand_width(operand);
}
// Copies the elements, in row-major order, from a tensor whose first element is at `first`.
void pack_operand(const Operand *operand, const char *first, char *dense);
// In bytes from the first element, for the element at `index` in row-major order.
ptrdiff_t element_offset(const Operand *operand, int64_t index);
bool is_contiguous(const Operand *operand);
// How many elements surely lie side by side: a row, or one. For a rank of 1 or more.
int64_t contiguous_run(const Operand *operand);
// The type of the operand's numbers, and how many an element holds: two for a complex one.
DType operand_lanes(const Operand *operand, int *lanes);

bool can_be_extreme(const Operand *operand);
// Whether a placed example has such inputs, and results that can be judged on them.
bool has_extremes(const Example *example);
// Before the example is placed.
void make_extreme(Arena *arena, Example *example, Extreme extreme);
// "x 256 times as large"
const char *extreme_text(Arena *arena, const Example *example);

// What the case declares as its floor, unmeasured.
double floor_bytes(Job *job, const Example *example);
// Whether timed calls rotate through copies of this operand.
bool is_rotated(Job *job, const Example *example, const Operand *operand);

// A file records what a result should be under this prefix.
#define EXPECTED_PREFIX "expected."
// A file's note of this prefix and a tensor's name gives its strides and offset, as an example's value does.
#define LAYOUT_PREFIX "layout."

#endif
