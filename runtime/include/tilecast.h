// libtilecast: opens a bundle of generated kernels and launches them, on CUDA or on a simulator.
//
// Every function may be called from many threads at once, except that nothing may use a bundle while it is closed.
// None prints, exits or aborts. A bundle is code: open only those you trust.
//
// Structures grow only at their end, and enumerations may gain values. Options, calls and choices begin with
// `struct_size`, and fields left zero take their defaults. Tensors, values, shapes and bounds are items of arrays, so
// they never change. What the library returns by pointer lives as long as the bundle.
#ifndef TILECAST_H
#define TILECAST_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TILECAST_API __attribute__((visibility("default")))
#define TILECAST_MAX_RANK 8
// Rises with each release that adds to this header.
#define TILECAST_API_VERSION 2

// Status

typedef enum tilecast_status {
  TILECAST_OK = 0,
  TILECAST_ERROR_ARGUMENT = 1,    // The call does not fit the kernel's signature or its requirements.
  TILECAST_ERROR_FILE = 2,        // The file cannot be read.
  TILECAST_ERROR_BUNDLE = 3,      // Not a bundle, or a damaged one.
  TILECAST_ERROR_VERSION = 4,     // A bundle of a newer format.
  TILECAST_ERROR_NOT_FOUND = 5,   // No kernel, variant or target has that name.
  TILECAST_ERROR_NO_VARIANT = 6,  // No variant's guard holds, or the forced one's does not.
  TILECAST_ERROR_WORKSPACE = 7,   // The workspace is too small or misaligned.
  TILECAST_ERROR_NO_DEVICE = 8,   // No driver, no GPU or no context.
  TILECAST_ERROR_UNSUPPORTED = 9, // The GPU or its driver cannot run this bundle.
  TILECAST_ERROR_MEMORY = 10,     // The host or the GPU is out of memory.
  TILECAST_ERROR_DRIVER = 11,     // Any other failure of the driver.
  TILECAST_ERROR_FAULT = 12,      // A kernel faulted, or the simulator found a fault in it.
  TILECAST_ERROR_LIMIT = 13       // The simulator reached its instruction limit.
} tilecast_status;

// The message of this thread's latest failure, valid until its next one.
TILECAST_API const char *tilecast_last_error(void);
TILECAST_API const char *tilecast_version(void);
// The library's own TILECAST_API_VERSION, which tells what fields the structures that it returns have.
TILECAST_API int tilecast_api_version(void);

// Tensors, laid out as DLPack's DLDataType, DLDevice and DLTensor so that a pointer to one may be cast

enum {
  TILECAST_INT = 0,
  TILECAST_UINT = 1,
  TILECAST_FLOAT = 2,
  TILECAST_BFLOAT = 4,
  TILECAST_COMPLEX = 5,
  TILECAST_BOOL = 6,
  TILECAST_FLOAT8_E4M3 = 10,
  TILECAST_FLOAT8_E4M3FNUZ = 11,
  TILECAST_FLOAT8_E5M2 = 12,
  TILECAST_FLOAT8_E5M2FNUZ = 13,
  TILECAST_FLOAT8_E8M0 = 14,
  TILECAST_FLOAT6_E2M3 = 15,
  TILECAST_FLOAT6_E3M2 = 16,
  TILECAST_FLOAT4_E2M1 = 17
};

typedef struct tilecast_dtype {
  uint8_t code, bits;
  uint16_t lanes; // 1, or 2 for pairs of FP4
} tilecast_dtype;

// The simulator takes tensors in host memory, and CUDA the other kinds.
enum { TILECAST_CPU = 1, TILECAST_CUDA = 2, TILECAST_CUDA_HOST = 3, TILECAST_CUDA_MANAGED = 13 };

typedef struct tilecast_device {
  int32_t type, id;
} tilecast_device;

typedef struct tilecast_tensor {
  void *data;
  tilecast_device device;
  int32_t ndim;
  tilecast_dtype dtype;
  const int64_t *shape;
  const int64_t *strides; // In elements; null for a contiguous tensor.
  uint64_t byte_offset;
} tilecast_tensor;

// "f32", "bf16", "e4m3" and so on, or null for a type that has no name here.
TILECAST_API const char *tilecast_dtype_name(tilecast_dtype dtype);

// The simulator

typedef struct tilecast_simulator tilecast_simulator;

typedef struct tilecast_simulator_options {
  size_t struct_size;
  uint64_t seed;              // Of the schedule that interleaves warps and blocks.
  uint64_t instruction_limit; // Warp instructions in one launch; 0 for no limit.
  int32_t capability;         // Of the simulated GPU, such as 80; 0 for 90.
  int32_t multiprocessors;    // 0 for 132.
  // Receives what kernels print. Without it the text is dropped.
  void (*print)(void *user, const char *text);
  void *user;
  // The model to stand for, such as "H20" or "B200", or null. It gives the limits that are left at 0.
  const char *gpu;
  uint64_t cluster_limit; // The most blocks in a cluster; 0 for all that the capability allows.
} tilecast_simulator_options;

// `options` may be null. A simulator must outlive the bundles that use it.
TILECAST_API tilecast_status tilecast_simulator_create(const tilecast_simulator_options *options,
                                                       tilecast_simulator **simulator);
TILECAST_API void tilecast_simulator_destroy(tilecast_simulator *simulator);
// These two apply to later launches.
TILECAST_API void tilecast_simulator_set_seed(tilecast_simulator *simulator, uint64_t seed);
TILECAST_API void tilecast_simulator_set_limit(tilecast_simulator *simulator, uint64_t instruction_limit);
// Warp instructions run so far, over all launches.
TILECAST_API uint64_t tilecast_simulator_instructions(const tilecast_simulator *simulator);

// Bundles

typedef struct tilecast_bundle tilecast_bundle;
typedef struct tilecast_kernel tilecast_kernel;

enum {
  TILECAST_OPEN_BORROW = 1,    // Do not copy the memory: the caller keeps it unchanged until the bundle is closed.
  TILECAST_OPEN_PTX_ONLY = 2,  // Ignore cubins, and let the driver compile the PTX.
  TILECAST_OPEN_LAZY = 4,      // Load a variant when a call first takes it, rather than all at the first launch.
  TILECAST_OPEN_INTERPRET = 8, // Has no effect: dispatch is always interpreted.
  TILECAST_OPEN_STRICT = 16    // Refuse a launch that would fall back on a reference variant. From API version 2.
};

typedef struct tilecast_options {
  size_t struct_size;
  tilecast_simulator *simulator; // Null for CUDA.
  const char *target;            // Such as "sm_80"; null for the nearest one that the GPU can run.
  uint64_t flags;
  // Told, on the launching thread, when a kernel first falls back on its reference variant on a GPU. From API
  // version 2.
  void (*warn)(void *user, const char *text);
  void *user;
} tilecast_options;

// Opening needs no GPU and no driver. `options` may be null.
TILECAST_API tilecast_status tilecast_open(const char *path, const tilecast_options *options, tilecast_bundle **bundle);
TILECAST_API tilecast_status tilecast_open_memory(const void *data, size_t size, const tilecast_options *options,
                                                  tilecast_bundle **bundle);
// Its launches must have finished, and graphs that captured them must not run again. Null is ignored.
TILECAST_API void tilecast_close(tilecast_bundle *bundle);

// Loads every variant into the current CUDA context; otherwise the first launch there does. From then on a launch
// allocates nothing, copies nothing and never synchronises.
TILECAST_API tilecast_status tilecast_prepare(tilecast_bundle *bundle);

TILECAST_API const char *tilecast_bundle_model(const tilecast_bundle *bundle);
// The checksum of its contents, which tells bundles apart.
TILECAST_API uint64_t tilecast_bundle_checksum(const tilecast_bundle *bundle);
TILECAST_API size_t tilecast_kernel_count(const tilecast_bundle *bundle);
// This and the other functions that take an index return null past the end.
TILECAST_API const tilecast_kernel *tilecast_kernel_at(const tilecast_bundle *bundle, size_t index);
TILECAST_API tilecast_status tilecast_find_kernel(const tilecast_bundle *bundle, const char *name,
                                                  const tilecast_kernel **kernel);

// Signatures

typedef enum tilecast_kind {
  TILECAST_ABSENT = 0, // An optional tensor left out, or a scalar that takes its default.
  TILECAST_TENSOR = 1,
  TILECAST_LIST = 2,
  TILECAST_INTEGER = 3, // Booleans too.
  TILECAST_REAL = 4
} tilecast_kind;

typedef enum tilecast_role { TILECAST_IN = 0, TILECAST_OUT = 1, TILECAST_IN_PLACE = 2 } tilecast_role;

typedef enum tilecast_presence {
  TILECAST_REQUIRED = 0,
  TILECAST_OPTIONAL = 1, // For a scalar: it has a default.
  TILECAST_UNUSED = 2    // Only other specialisations take it.
} tilecast_presence;

typedef struct tilecast_kernel_info {
  const char *name, *operator_name;
  size_t argument_count;
  // One for each combination of the values that the spec lists. They share their arguments' order, names, kinds and
  // roles. A call takes the first that its tensors fit.
  size_t specialisation_count;
} tilecast_kernel_info;

typedef struct tilecast_argument_info {
  const char *name;
  tilecast_kind kind;
  tilecast_role role;
  tilecast_presence presence;
  tilecast_dtype dtype; // All zero when any will do.
  int32_t dtype_of;     // The argument whose dtype it must share, or -1.
  int32_t ndim;         // -1 when the rank is not fixed.
  // Each axis in the expression language: "256", "tokens", "cdiv(capacity, block)", or "_" for any size. Without a
  // fixed rank, the first is a comprehension that gives the whole shape, or null.
  const char *shape[TILECAST_MAX_RANK];
  int64_t default_integer;
  double default_real;
  int32_t split_rows; // Not 0 if a call may split the last axis into several. From API version 2.
} tilecast_argument_info;

typedef struct tilecast_dimension_info {
  const char *name;
  const char *default_value, *minimum; // Expressions, or null. The default applies when no tensor gives the size.
} tilecast_dimension_info;

TILECAST_API const tilecast_kernel_info *tilecast_describe_kernel(const tilecast_kernel *kernel);
TILECAST_API const tilecast_argument_info *tilecast_describe_argument(const tilecast_kernel *kernel,
                                                                      size_t specialisation, size_t index);
TILECAST_API const tilecast_dimension_info *tilecast_describe_dimension(const tilecast_kernel *kernel,
                                                                        size_t specialisation, size_t index);
// -1 when the kernel has no such argument.
TILECAST_API int tilecast_argument_index(const tilecast_kernel *kernel, const char *name);

// Calls

typedef struct tilecast_value {
  uint32_t kind;  // A tilecast_kind.
  uint32_t count; // Of a list's tensors.
  union {
    const tilecast_tensor *tensor; // For a list, the first of an array.
    int64_t integer;
    double real;
  };
} tilecast_value;

static inline tilecast_value tilecast_list_value(const tilecast_tensor *tensors, uint32_t count) {
  tilecast_value value = {TILECAST_LIST, count, {tensors}};
  return value;
}

// Null gives an absent value.
static inline tilecast_value tilecast_tensor_value(const tilecast_tensor *tensor) {
  tilecast_value value = {(uint32_t)(tensor ? TILECAST_TENSOR : TILECAST_ABSENT), 0, {tensor}};
  return value;
}

static inline tilecast_value tilecast_integer_value(int64_t integer) {
  tilecast_value value = {TILECAST_INTEGER, 0, {NULL}};
  value.integer = integer;
  return value;
}

static inline tilecast_value tilecast_real_value(double real) {
  tilecast_value value = {TILECAST_REAL, 0, {NULL}};
  value.real = real;
  return value;
}

typedef struct tilecast_call {
  size_t struct_size;
  const tilecast_value *arguments; // In the signature's order. Those past the count are absent.
  size_t argument_count;
  // A CUstream or cudaStream_t. Null is the legacy default stream, however the caller was compiled; for the thread's
  // own, pass cudaStreamPerThread. Null on the simulator.
  void *stream;
  void *workspace; // Device memory aligned to 16 bytes, with any contents, that no concurrent call uses.
  size_t workspace_bytes;
  const char *variant; // Forces the variant of this name, whose guard must still hold.
} tilecast_call;

// Checks the call, picks a variant and queues its launches. The simulator runs them before it returns.
TILECAST_API tilecast_status tilecast_launch(const tilecast_kernel *kernel, const tilecast_call *call);

// The queries below launch nothing and read no tensor's memory, so `data` may be null. They take a required output
// that is absent to be contiguous and well aligned.

typedef struct tilecast_shape {
  tilecast_dtype dtype;
  int32_t ndim; // -1 for an argument that is no output of this call's specialisation.
  int64_t shape[TILECAST_MAX_RANK];
} tilecast_shape;

// Fills one entry for each of the kernel's arguments, optional outputs included. It needs no GPU.
TILECAST_API tilecast_status tilecast_output_shapes(const tilecast_kernel *kernel, const tilecast_call *call,
                                                    tilecast_shape *shapes);

TILECAST_API tilecast_status tilecast_workspace_size(const tilecast_kernel *kernel, const tilecast_call *call,
                                                     size_t *bytes);

typedef struct tilecast_bound {
  const char *name; // A dimension, an integer scalar, or a list for its length.
  int64_t highest;
} tilecast_bound;

// Enough for every call whose named values lie from 0 to their bounds. Fails if the size depends on one not given.
TILECAST_API tilecast_status tilecast_workspace_bound(const tilecast_kernel *kernel, const tilecast_bound *bounds,
                                                      size_t bound_count, size_t *bytes);

typedef struct tilecast_choice {
  size_t struct_size;
  size_t specialisation;
  const char *variant, *target;
  size_t workspace_bytes;
  size_t launch_count;
} tilecast_choice;

// What `tilecast_launch` would do. Set `choice->struct_size` first.
TILECAST_API tilecast_status tilecast_choose(const tilecast_kernel *kernel, const tilecast_call *call,
                                             tilecast_choice *choice);

typedef struct tilecast_verdict {
  const char *variant, *guard;
  int32_t holds;      // Its guard holds and the GPU can run it, so it may be forced.
  int32_t chosen;     // The call takes it.
  const char *reason; // Why the call does not; null if it does.
} tilecast_verdict;

// Reports on each variant for the target in use, in dispatch order. A verdict lives until `report` returns.
TILECAST_API tilecast_status tilecast_explain(const tilecast_kernel *kernel, const tilecast_call *call,
                                              void (*report)(void *user, const tilecast_verdict *verdict), void *user);

#ifdef __cplusplus
}
#endif

#endif
