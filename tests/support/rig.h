// A rig for cmocka suites that build and run kernels, on a GPU if there is one and else on the simulator.
//
//   TILECAST_TEST_DEVICE   sim, or cuda to fail without a GPU
//   TILECAST_TEST_TARGET   the target to build and run; by default sm_90a, or sm_80 on a GPU that is not Hopper
//   TILECAST_COMMAND       the tilecast command; by default the build tree's
//   TILECAST_SOURCE        the folder with templates/, specs/ and tests/; by default the source tree
//
// A function that has no way to report a failure fails the running test.
#ifndef TILECAST_TESTS_RIG_H
#define TILECAST_TESTS_RIG_H

#include "build/bundle/bundle.h"
#include "device/device.h"
#include "support/text.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

// Unlike cmocka's own checks, these tell static analysis that a failure does not return.
#define FAIL(...) fail_test(__FILE__, __LINE__, __VA_ARGS__)
#define ASSERT_OK(call) ((call) == TILECAST_OK ? (void)0 : FAIL("%s: %s", #call, tilecast_last_error()))
#define ASSERT_CONTAINS(text, part) (strstr(text, part) ? (void)0 : FAIL("expected \"%s\" in \"%s\"", part, text))
#define ASSERT_REFUSED(call, status, part) check_refusal(__FILE__, __LINE__, call, status, part)
__attribute__((format(printf, 3, 4))) _Noreturn void fail_test(const char *file, int line, const char *format, ...);
void check_refusal(const char *file, int line, tilecast_status status, tilecast_status expected, const char *part);
// cmocka's macro would hide the generator's function of the same name.
#undef fail

typedef struct Tensor Tensor;

typedef struct {
  Arena *arena;
  Device *device;
  bool on_gpu;
  const char *target;
  const char *folder; // Empty at first, and removed with the rig.
  Text printed;       // What kernels have printed on the simulator.
  VECTOR(Tensor *) tensors;
  int files;
} Rig;

// For cmocka_run_group_tests: each test then finds the rig in `*state`.
int rig_setup(void **state);
int rig_setup_simulator(void **state);
int rig_teardown(void **state);
// Skips the running test, visibly, unless the rig is on a GPU.
void rig_need_gpu(const Rig *rig);

// Files and the command

const char *rig_source_path(Rig *rig, const char *relative);
// Writes a file into the rig's folder, making the folders in `name`, and gives its path.
const char *rig_write(Rig *rig, const char *name, const char *text);

typedef struct {
  int status;         // The exit status, or 128 plus the signal.
  const char *output; // Standard output and standard error.
} CommandResult;

#define RUN_TILECAST(rig, ...) rig_run(rig, (const char *[]){__VA_ARGS__, NULL})
CommandResult rig_run(Rig *rig, const char *const *arguments);

// These give a bundle on the rig's device and target, which closes with the rig.
tilecast_bundle *rig_open(Rig *rig, const char *bundle_path);
tilecast_bundle *rig_build_file(Rig *rig, const char *spec_path);
// The spec's text. It is written into the rig's folder, so `op: ./NAME` finds what `rig_write` put there.
__attribute__((format(printf, 2, 3))) tilecast_bundle *rig_build(Rig *rig, const char *format, ...);
const tilecast_kernel *rig_kernel(const tilecast_bundle *bundle, const char *name);

// Tensors. A test reads and writes a copy on the host, which `rig_launch` moves to the device and back.

enum { POISON_BYTE = 0xCD };

struct Tensor {
  tilecast_tensor view; // On the device.
  DType dtype;
  int64_t count;
  int64_t shape[TILECAST_MAX_RANK], strides[TILECAST_MAX_RANK];
  // The whole allocation: sentinels, the elements with any gaps between them, sentinels.
  uint8_t *host;
  void *memory;
  size_t bytes, first; // `first` is the offset of element 0.
};

typedef struct {
  DType dtype;
  int rank;
  int64_t shape[TILECAST_MAX_RANK];
  int64_t strides[TILECAST_MAX_RANK]; // All zero for a contiguous tensor.
  int64_t offset;                     // Elements past an address aligned to 256 bytes.
} TensorLayout;

// Every byte starts as POISON_BYTE. TENSOR(rig, DTYPE_F32, rows, 256) is contiguous.
Tensor *rig_tensor(Rig *rig, TensorLayout layout);
#define TENSOR(rig, dtype, ...) \
  rig_tensor(rig, (TensorLayout){dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})
// Frees every tensor, for tests that make many or large ones.
void rig_free_tensors(Rig *rig);

// `index` counts elements in row-major order, whatever the strides.
void *tensor_at(const Tensor *tensor, int64_t index);
double tensor_get(const Tensor *tensor, int64_t index);
void tensor_set(Tensor *tensor, int64_t index, double value); // Rounds to the dtype.
int64_t tensor_get_bits(const Tensor *tensor, int64_t index); // Signed integers are sign-extended.
void tensor_set_bits(Tensor *tensor, int64_t index, int64_t bits);
bool tensor_is_poison(const Tensor *tensor, int64_t index);
void tensor_upload(Rig *rig, const Tensor *tensor);
// Fails if a byte around or between the elements changed, or, unless `writable`, any byte.
void tensor_download(Rig *rig, Tensor *tensor, bool writable, const char *name);

// Calls

typedef struct {
  const char *name;
  tilecast_value value; // For a scalar.
  Tensor *tensor;       // Null leaves it absent.
  Tensor *const *list;
} Named;

#define ARG(name, tensor_) ((Named){name, .tensor = (tensor_)})
#define ARG_LIST(name, tensors, count) ((Named){name, {TILECAST_LIST, count}, .list = (tensors)})
#define ARG_INTEGER(name, value) ((Named){name, tilecast_integer_value(value)})
#define ARG_REAL(name, value) ((Named){name, tilecast_real_value(value)})
#define ARGS(...) ((const Named[]){__VA_ARGS__, {0}})

// For the C API itself: no workspace, and nothing is moved. `variant` may be null. `arguments` ends with a null name.
tilecast_call rig_call(Rig *rig, const tilecast_kernel *kernel, const char *variant, const Named *arguments);
// Poisons the outputs and a workspace, uploads, launches, waits, and downloads with `tensor_download`'s checks.
tilecast_status rig_launch(Rig *rig, const tilecast_kernel *kernel, const char *variant, const Named *arguments);
// The variants whose guards hold, in dispatch order.
Strings rig_variants(Rig *rig, const tilecast_kernel *kernel, const Named *arguments);

// Seeded random numbers, the same on every host. Start one as `Random random = {SEED}`.

typedef struct {
  uint64_t state;
} Random;

uint64_t random_bits(Random *random);
int64_t random_between(Random *random, int64_t lowest, int64_t highest); // Inclusive.
double random_uniform(Random *random);                                   // From 0 up to 1.
double random_normal(Random *random);

#endif
