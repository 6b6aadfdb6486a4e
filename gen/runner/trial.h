// An example in device memory, on which variants run and are compared with the reference.
#ifndef TILECAST_RUNNER_TRIAL_H
#define TILECAST_RUNNER_TRIAL_H

#include "device/tracing.h"
#include "runner/example.h"
#include "runner/session.h"

// What outputs, workspaces, padding and sentinels hold before a run. In every float type it is far from ordinary
// results, and as an index it is far out of range.
enum { POISON = 0x7B, OTHER_POISON = 0xD5 };

typedef enum {
  STATUS_UNKNOWN, // It has not run yet.
  STATUS_OK,
  STATUS_EXCLUDED, // Its guard does not hold, or the GPU cannot run it.
  STATUS_SKIPPED, // In a sweep, the last default's alone: the point is too large, or belongs to another specialisation.
  // The rest disqualify a sweep's candidate at every point.
  STATUS_WRONG,
  STATUS_FAULT,
  STATUS_HANG,
  STATUS_NO_CODE,
  STATUS_COUNT
} Status;

typedef struct {
  Status status;
  const char *reason;
} Outcome;

// A difference from the reference, and its share of what the rule allows.
typedef struct {
  double error, share;
} Deviation;

// A module of the bundle, and the simulator's marks of what ran in it.
typedef struct {
  uint32_t index;
  const SimEntry *entry;
  uint8_t *marks;
} TracedModule;
typedef VECTOR(TracedModule) TracedModules;

typedef struct Rotation Rotation;

typedef struct {
  Job *job; // Its arena holds the device memory.
  Session *session;
  const Example *example;
  const tilecast_kernel *kernel;

  // Slabs on the device.
  char *inputs, *pristine_inputs;
  char *initial;           // The results before a run: poison, and the in-place arguments' values.
  char *expected, *actual; // The results after the reference, and after the latest run.
  char *flags;             // A few words for the answers of helper kernels.
  char *workspace;         // Between sentinels.
  size_t workspace_capacity;

  char *host_expected, *host_actual; // Downloaded when needed.
  bool *unrecorded;                  // For each argument, if `expected` comes from a file that lacks it.
  Deviation *worst;                  // For each argument, of the latest comparison.
  bool reference_sets_all;           // It is a Python function that returns its outputs whole.
  bool has_raised;                   // A Python function has, on these inputs.
  Rotation *rotation;

  // Of the latest run. Only the simulator knows more than the first.
  size_t workspace_bytes;
  uint64_t instructions;
  TracedModules traced;
  const char *unwritten_read; // Its first read of workspace that nothing had written, or null,
  bool is_threads_read;       // and whether a thread made it, not the copy engine.
} Trial;

// The variants of the target in use, in dispatch order, and whether each may run this call.
typedef struct {
  const char *name;
  bool holds, chosen;
} Eligibility;
typedef VECTOR(Eligibility) Eligibilities;

// Places the example and asks every guard. Returns why the kernel refuses the call, or null. If another specialisation
// takes the call, there is no refusal and no variant. A call that meets the operator's signature and requirements
// has its variants even if it is refused.
const char *query_guards(Job *job, const Session *session, Example *example, Eligibilities *variants);
static inline bool is_all(const char *bytes, size_t count, uint8_t byte) {
  return !count || ((uint8_t)bytes[0] == byte && memcmp(bytes, bytes + 1, count - 1) == 0);
}

// Whether the device has the room, or the simulator the speed, for a placed example.
bool example_fits(const Session *session, const Example *example);

// Allocates the slabs and fills the inputs. Outputs start as bytes of `blank`.
Trial *start_trial(Job *job, Session *session, const Example *example, uint8_t blank);
// The same, for a caller that can go on where the case's `prepare` fails.
Trial *try_trial(Job *job, Session *session, const Example *example, uint8_t blank, Outcome *prepared);
_Noreturn void fail_preparing(const Trial *trial, Outcome outcome);

// The call of a variant, or with null of the one that dispatch picks, on the trial's stream and workspace.
tilecast_status trial_call(Trial *trial, const char *variant, char *const *addresses, tilecast_call *call);
// Runs it into `actual`, and checks that it wrote to neither an input nor the workspace's surroundings.
Outcome run_variant(Trial *trial, const char *variant);
// The same, with a workspace that starts as bytes of `fill`.
Outcome run_variant_on(Trial *trial, const char *variant, uint8_t fill);
// Runs the variant that dispatch picks within the reference's instruction limit, to see whether the example is too
// slow.
Outcome probe_dispatch(Trial *trial);
// Runs the reference, whose results become `expected`.
Outcome run_reference(Trial *trial);
// After `run_reference`: runs it again on other poison, which shows what it leaves unwritten or does not repeat.
Outcome repeat_reference(Trial *trial);

// These two queue their work on the trial's stream.
void copy_on_device(const Trial *trial, char *to, const char *from, size_t bytes);
void fill_on_device(const Trial *trial, char *to, uint8_t byte, size_t bytes);
// The first of the `flags`.
uint32_t download_flag(const Trial *trial);
// Whether two stretches of device memory differ. Both start and end on multiples of 16 bytes.
bool device_differs(Trial *trial, const char *first, const char *second, size_t bytes);
// Queues the kernel behind that, which sets `*differs`. Without `differs` it copies, and with no bytes it is empty.
tilecast_status launch_tool(const Trial *trial, const char *first, const char *second, size_t bytes, char *differs);
// A results slab that the host can read, good until the next run.
const char *download_actual(Trial *trial);
const char *download_expected(Trial *trial);
// Launches a hidden kernel that takes the example's arguments, with the results in the given slab.
Outcome run_helper(Trial *trial, const char *name, char *results);

// Puts contiguous elements in an operand's place, repeating them if there are fewer than it holds.
void upload_operand(Trial *trial, const Operand *operand, char *slab, const char *elements, int64_t count);
// Reads an operand's elements, in row-major order.
void download_operand(Trial *trial, const Operand *operand, const char *slab, char *elements);

#endif
