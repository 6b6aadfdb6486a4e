// A bundle in memory. The generator fills one and writes it (gen/build); the runtime reads it back the same.
//
// Zero is every field's default, and any string that is not a name may be null. Indices are into the nearest enclosing
// array of that kind. Programs come from gen/expr.
#ifndef TILECAST_MODEL_H
#define TILECAST_MODEL_H

#include "bundle/bytecode.h"
#include "tilecast.h"

enum {
  MOST_WORKSPACE_PIECES = 32,
  MOST_PARAMETERS = 256,
  MOST_CALLEES = 16, // Of other kernels by one variant, those of its callees included.
  MOST_SHARED_CONDITIONS = 64,
  MOST_PARAMETER_BYTES = 32764,
  WORKSPACE_ALIGNMENT = 16, // What a kernel may assume of a piece's address.
};

// The GPU model of results that were tuned on the simulator. No real GPU falls back to them.
#define SIMULATOR_NAME "simulator"

typedef struct {
  const void *data; // Once read, it is aligned to 8 bytes and followed by a zero byte.
  size_t size;
} Blob;

typedef struct {
  const char *name; // "sm_90a"
  uint32_t capability;
  bool exact;
  uint32_t ptx_version; // 81
} BundleTarget;

// One compiled entry point. Launches that compile to the same PTX may share one, those of newer targets too.
typedef struct {
  uint32_t target;
  const char *entry;
  Blob ptx, cubin;                 // The cubin may be empty.
  uint32_t registers, spill_bytes; // From ptxas; 0 without it.
} BundleModule;

typedef enum {
  AXIS_EXPRESSION, // Must equal `size`, which may be a constant.
  AXIS_DIMENSION,  // The first tensor present gives `dimension` its value, and the others must agree.
  AXIS_FREE,       // Any size, in each item of a list its own. Not for outputs.
} AxisKind;

typedef struct {
  AxisKind kind;
  uint32_t dimension;
  Program size;
} BundleAxis;

typedef enum {
  STRIDES_ROWS, // The last axis is contiguous.
  STRIDES_ANY,
  STRIDES_CONTIGUOUS,
  STRIDES_SPLIT_ROWS, // As ROWS, and a call may split the last axis into several that are contiguous together.
} StrideRule;

typedef enum {
  DTYPE_RULE_FIXED, // `dtype`
  DTYPE_RULE_ANY,   // Any whose elements take 1, 2, 4, 8 or 16 bytes. A list's items still share one.
  DTYPE_RULE_SAME,  // That of the argument `dtype_of`, a required input whose own rule is not this one.
} DTypeRule;

typedef struct {
  const char *name;
  tilecast_kind kind; // TENSOR, LIST (never empty, never an output), INTEGER (bool too) or REAL.
  tilecast_role role;
  tilecast_presence presence;
  DTypeRule dtype_rule;
  tilecast_dtype dtype; // A scalar's too; an integer must fit it.
  uint32_t dtype_of;
  StrideRule strides;
  ARRAY(BundleAxis) axes;

  // Instead of axes: any rank up to TILECAST_MAX_RANK. An output says which, by `compile_shape`.
  bool any_rank;
  Program rank, size; // `size` reads the axis from the outermost loop variable. Its text is the whole comprehension.

  int64_t default_integer; // For a scalar that is TILECAST_OPTIONAL.
  double default_real;

  // Computed on reading.
  int64_t absent_value; // What its slot holds when a call leaves it out.
} BundleArgument;

// A dimension that no tensor of a call gives takes its default, or else 0. Defaults are computed in order, and may read
// scalars, inputs and earlier dimensions. So one that no axis names is a value derived once for each call.
typedef struct {
  const char *name;
  Program default_value, minimum;
} BundleDimension;

// Checked on each call, in order, before minimums and before axes that are expressions. See `compile_requirement`.
typedef struct {
  Program condition;
  const char *message; // Each "{}" stands for the next of `values`.
  ARRAY(Program) values;
} BundleRequirement;

typedef enum {
  PARAMETER_VALUE,     // `value` (a dimension, a stride, any integer expression) as `dtype`, which it must fit.
  PARAMETER_ARGUMENT,  // The argument `index`: a tensor's address (null if absent), or a scalar in its own dtype.
  PARAMETER_WORKSPACE, // The address of the piece `index`.
  // Arrays of `dtype` by value, aligned to 8 bytes, over the launch's items. See `compile_column`.
  PARAMETER_COLUMN,       // [list_capacity * width]: `value` of each item, then zeros.
  PARAMETER_PREFIX,       // [list_capacity + 1]: the sum of `value` over the list's earlier items; the last repeats.
  PARAMETER_CHUNK_PREFIX, // The same, but from 0 in each launch.
  // A tensor map by value, of `dtype` elements along `axes`. The variant's guard holds the call to what it demands.
  PARAMETER_TENSOR_MAP, // At the address of the argument `index`.
  PARAMETER_PIECE_MAP,  // At that of the piece `index`.
} ParameterKind;

typedef struct {
  Program size, stride; // In elements.
  uint32_t box;
} BundleMapAxis;

// The PTX entry's parameters, in order.
typedef struct {
  const char *name;
  ParameterKind kind;
  uint32_t index;
  tilecast_dtype dtype;
  Program value;
  uint32_t width;            // Values for each item of a column, from 1.
  ARRAY(BundleMapAxis) axes; // Of a map, the outermost first.
  // Computed on reading.
  uint32_t offset, bytes;
} BundleParameter;

static inline bool is_map(const BundleParameter *parameter) {
  return parameter->kind == PARAMETER_TENSOR_MAP || parameter->kind == PARAMETER_PIECE_MAP;
}

typedef struct {
  const char *name, *value;
} BundleConstant;

typedef enum {
  PASS_NOTHING,  // The callee's argument is absent.
  PASS_ARGUMENT, // The caller's argument `index`: a tensor, a list or a float.
  PASS_PIECE,    // The workspace piece `index`, as a tensor of `dtype` with `shape`, and `strides` if there are any.
  PASS_INTEGER,  // `value`
  PASS_REAL,     // `real`
} PassKind;

// What a call gives one argument of its callee.
typedef struct {
  PassKind kind;
  uint32_t index;
  tilecast_dtype dtype;
  ARRAY(Program) shape, strides;
  Program value;
  double real;
} BundlePass;

// One step of a variant. It launches `module`, or else calls another kernel.
typedef struct {
  uint32_t module;
  Program condition; // If given, the step is skipped unless it holds.
  Program grid[3];   // In blocks; 1 where not given. A grid with no blocks is skipped.
  uint32_t threads;
  uint32_t cluster; // Blocks along x, of which grid[0] must be a multiple; 0 or 1 for none.
  uint32_t shared_bytes;
  bool dependent;
  ARRAY(BundleParameter) parameters;

  // With a capacity, the launch repeats for each chunk of that many items of the argument `list`. Its condition, grid
  // and parameters are computed anew each time, and see the chunk as `chunk(NAME)`.
  uint32_t list, list_capacity;

  ARRAY(BundleConstant) constants; // The kernel's parameters that were compiled in, for people.

  // A call has only these and `condition`.
  bool is_call;
  uint32_t callee;          // Among the bundle's kernels.
  ARRAY(BundlePass) passes; // One for each of the callee's arguments.

  // Computed on reading.
  uint32_t parameter_bytes;
  bool has_maps;
} BundleLaunch;

typedef struct {
  const char *name;
  Program bytes;
} BundlePiece;

typedef struct {
  const char *name; // Forcing a name takes the first variant of that name whose guard holds.
  uint32_t target;
  const char *guard;         // As its author wrote it.
  ARRAY(Program) conditions; // The guard after folding, split at each top-level `and`.
  const char *settings;      // For people: "warps=4, split=2".
  const char *note;          // For people too. A reference's says why the operator's other variants are missing.
  bool reference;
  bool forced_only; // Dispatch passes it over, as it does a tuner's candidates.
  // A tuned variant names its GPU model as the driver does. A GPU with no variants of its own in a specialisation takes
  // those of the nearest model, if its capability is the target's. Any variant may be forced on any model.
  const char *gpu;
  ARRAY(BundlePiece) workspace;
  ARRAY(BundleLaunch) launches;
  bool
      stands_in; // For the variant before it. Dispatch takes it only where the GPU cannot schedule that one's clusters.

  // Computed on reading.
  uint64_t shared_conditions; // A bit for each of the specialisation's `conditions` that the guard has.
  bool has_calls;
  bool own_conditions; // The guard has conditions for which those had no room.
} BundleVariant;

// A call takes the first specialisation whose arguments fit in presence, dtype, rank and constant sizes. All of a
// kernel's have the same arguments in name, kind, role and order; those that one lacks are TILECAST_UNUSED there.
typedef struct {
  const char *label;               // What sets it apart, for people: "dtype=bf16".
  ARRAY(BundleConstant) constants; // For people and tools. Dispatch does not read them.
  ARRAY(BundleArgument) arguments;
  ARRAY(BundleDimension) dimensions;
  ARRAY(BundleRequirement) requirements;
  ARRAY(BundleVariant) variants; // Of all targets; within one, in dispatch order.
  Blob metadata;

  // Computed on reading.
  size_t first_variant;        // Its place among all the bundle's variants.
  uint64_t checked_dimensions; // A bit for each that shapes, requirements or minimums need.
  uint64_t derived_dimensions; // The others, which only variants read.
  bool defaults_read_outputs;  // The default of a checked dimension does.
  bool shapes_read_gpu;        // Those dimensions, the shapes or the requirements read a property of the GPU.
  // Guards repeat one another's conditions, so a call computes each of these at most once.
  const Program *conditions[MOST_SHARED_CONDITIONS];
  size_t condition_count;
} BundleSpecialisation;

typedef struct {
  const char *name, *operator_name;
  // Not listed. It is a callee, or else a helper of `check` and `bench`, which is found by name and loaded by its use.
  bool hidden;
  ARRAY(BundleSpecialisation) specialisations;
  Blob metadata; // Opaque to the runtime.

  // Computed on reading.
  bool is_callee;
  bool calls_counted;
  uint32_t most_calls; // That any one variant makes, those of its callees included.
} BundleKernel;

typedef struct {
  const char *model;
  const char *generator; // Its version.
  ARRAY(BundleTarget) targets;
  ARRAY(BundleModule) modules;
  ARRAY(BundleKernel) kernels;
  Blob metadata;
  size_t variant_count; // Computed on reading.
} BundleModel;

// What an open bundle holds, for the command and the tests.
const BundleModel *model_of_bundle(const tilecast_bundle *bundle);
const BundleKernel *model_of_kernel(const tilecast_kernel *kernel);

// For the Python package: `tilecast_output_shapes` for a call that is about to be launched, and so checked, anyway.
// Over a long list the requirements are most of the work. It gives no usable message.
bool likely_output_shapes(const tilecast_kernel *kernel, const tilecast_call *call, tilecast_shape *shapes);

#endif
