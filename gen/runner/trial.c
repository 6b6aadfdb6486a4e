// Fills an example's slabs on the device and runs variants on them.
#include "runner/trial.h"

#include "runner/python.h"
#include "support/text.h"
#include "tensors/value.h"

enum {
  SLABS_PER_INPUT = 2,
  SLABS_PER_RESULT = 3,
  // A variant that needs this many times the reference's instruction limit is taken to hang.
  HANG_FACTOR = 8,
};

static size_t trial_bytes(const Example *example) {
  return SLABS_PER_INPUT * example->input_bytes + SLABS_PER_RESULT * example->result_bytes + SENTINEL_BYTES;
}

bool example_fits(const Session *session, const Example *example) {
  if (is_simulated(session)) return example_bytes(example) <= session->options.size_limit;
  size_t free_bytes = 0;
  return device_free_bytes(session->device, &free_bytes) == TILECAST_OK && trial_bytes(example) < free_bytes / 4 * 3;
}

// Filling

void copy_on_device(const Trial *trial, char *to, const char *from, size_t bytes) {
  if (bytes) require(trial->job, device_copy(trial->session->device, to, from, bytes, trial->session->stream));
}

void fill_on_device(const Trial *trial, char *to, uint8_t byte, size_t bytes) {
  if (bytes) require(trial->job, device_fill(trial->session->device, to, byte, bytes, trial->session->stream));
}

void upload_operand(Trial *trial, const Operand *operand, char *slab, const char *elements, int64_t count) {
  size_t width = operand_width(operand);
  if (!operand->count) return;
  if (is_contiguous(operand)) {
    char *start = slab + operand->start;
    require(trial->job, device_upload(trial->session->device, start, elements, count * width));
    // Each copy doubles the part that is filled.
    for (size_t done = count * width, total = operand->span_bytes; done < total; done *= 2)
      copy_on_device(trial, start + done, start, done < total - done ? done : total - done);
    return;
  }
  char *image = arena_allocate(trial->job->arena, operand->span_bytes, 1);
  char *first = image + (operand->start - operand->span);
  memset(image, POISON, operand->span_bytes);
  int64_t run = contiguous_run(operand);
  for (int64_t index = 0; index < operand->count; index += run)
    memcpy(first + element_offset(operand, index), elements + index % count * width, run * width);
  require(trial->job, device_upload(trial->session->device, slab + operand->span, image, operand->span_bytes));
}

void download_operand(Trial *trial, const Operand *operand, const char *slab, char *elements) {
  if (!operand->count) return;
  char *image = is_contiguous(operand) ? elements : arena_allocate(trial->job->arena, operand->span_bytes, 1);
  require(trial->job, device_download(trial->session->device, image, slab + operand->span, operand->span_bytes));
  if (image != elements) pack_operand(operand, image + (operand->start - operand->span), elements);
}

typedef struct {
  Trial trial;
  const Operand *operand;
} Filling;

static void draw_operand(Job *scratch, void *data) {
  Filling *filling = data;
  const Operand *operand = filling->operand;
  filling->trial.job = scratch;
  char *slab = operand->role == TILECAST_IN ? filling->trial.inputs : filling->trial.initial;
  if (operand->stored) {
    upload_operand(&filling->trial, operand, slab, operand->stored->data, operand->count);
    return;
  }
  int lanes = 0;
  DType dtype = operand_lanes(operand, &lanes);
  Distribution distribution = operand->distribution;
  int64_t columns = operand->rank ? operand->shape[operand->rank - 1] : 1;
  int64_t rows = distribution_period(&distribution, operand->count / columns, columns);
  if (distribution.kind == DISTRIBUTION_FORMULA)
    distribution.parameters = evaluate_formula(scratch, operand->value, operand->scope, rows, columns * lanes);
  char *elements = arena_allocate(scratch->arena, rows * columns, operand_width(operand));
  draw_elements(&distribution, dtype, rows, columns * lanes, elements);
  upload_operand(&filling->trial, operand, slab, elements, rows * columns);
}

static void limit_instructions(const Trial *trial, uint64_t factor) {
  const Session *session = trial->session;
  if (is_simulated(session))
    tilecast_simulator_set_limit(session->info->simulator, factor * session->options.instruction_limit);
}

static Outcome prepare_inputs(Trial *trial, const Case *example_case) {
  if (example_case->python_preparer) return call_python_preparer(trial, example_case->python_preparer);
  return run_helper(trial, prepare_kernel_name(trial->job->arena, trial->example->subject, example_case),
                    trial->initial);
}

Trial *try_trial(Job *job, Session *session, const Example *example, uint8_t blank, Outcome *prepared) {
  Trial *trial =
      NEW_WITH(job->arena, Trial, job, session, example, session_kernel(job, session, example->subject->kernel_name));
  trial->inputs = session_allocate(job, session, trial_bytes(example));
  trial->pristine_inputs = trial->inputs + example->input_bytes;
  trial->initial = trial->pristine_inputs + example->input_bytes;
  trial->expected = trial->initial + example->result_bytes;
  trial->actual = trial->expected + example->result_bytes;
  trial->flags = trial->actual + example->result_bytes;
  fill_on_device(trial, trial->inputs, POISON, example->input_bytes);
  fill_on_device(trial, trial->initial, POISON, example->result_bytes);
  FOR_EACH (operand, example->operands) {
    if (operand->role == TILECAST_OUT && blank != POISON)
      fill_on_device(trial, trial->initial + operand->span, blank, operand->span_bytes);
    if (operand->role != TILECAST_OUT && operand->count) run_scratch(job, draw_operand, &(Filling){*trial, operand});
  }
  *prepared = (Outcome){STATUS_OK};
  if (example->example_case && example->example_case->prepare) *prepared = prepare_inputs(trial, example->example_case);
  if (prepared->status == STATUS_OK) copy_on_device(trial, trial->pristine_inputs, trial->inputs, example->input_bytes);
  return trial;
}

void fail_preparing(const Trial *trial, Outcome outcome) {
  fail(trial->job, NOWHERE, "preparing %s: %s", example_title(trial->job->arena, trial->example), outcome.reason);
}

Trial *start_trial(Job *job, Session *session, const Example *example, uint8_t blank) {
  Outcome prepared;
  Trial *trial = try_trial(job, session, example, blank, &prepared);
  if (prepared.status != STATUS_OK) fail_preparing(trial, prepared);
  return trial;
}

// Running

static Outcome finish_launch(Trial *trial, tilecast_status status) {
  Arena *arena = trial->job->arena;
  if (status == TILECAST_OK) status = session_wait(trial->session);
  if (status == TILECAST_OK) return (Outcome){STATUS_OK};
  if (status == TILECAST_ERROR_LIMIT && !is_simulated(trial->session))
    return (Outcome){STATUS_HANG, arena_format(arena, "still running after %g s", trial->session->options.time_limit)};
  Status kind = STATUS_FAULT;
  if (status == TILECAST_ERROR_LIMIT) kind = STATUS_HANG;
  if (status == TILECAST_ERROR_NO_VARIANT) kind = STATUS_EXCLUDED;
  return (Outcome){kind, arena_string(arena, tilecast_last_error())};
}

static tilecast_value counter_value(const Trial *trial) {
  static const int64_t ONE = 1;
  tilecast_tensor *tensor = NEW_WITH(trial->job->arena, tilecast_tensor, trial->flags, trial->session->info->location,
                                     1, {TILECAST_INT, 32, 1}, &ONE);
  return tilecast_tensor_value(tensor);
}

// The argument of the example that a helper's argument names after `prefix`, or -1.
static int prefixed_argument(const Trial *trial, const char *name, const char *prefix) {
  return after_prefix(name, prefix) ? find_argument(trial->example, after_prefix(name, prefix)) : -1;
}

static const tilecast_value *values_on(const Trial *trial, char *results) {
  Arena *arena = trial->job->arena;
  char **addresses = slab_addresses(arena, trial->example, trial->inputs, results);
  return example_call(arena, trial->example, trial->session->info->location, addresses).arguments;
}

static tilecast_value helper_value(const Trial *trial, const char *name, char *results) {
  int index = prefixed_argument(trial, name, "");
  if (index >= 0) return values_on(trial, results)[index];
  index = prefixed_argument(trial, name, EXPECTED_ARGUMENT);
  if (index >= 0) return values_on(trial, trial->expected)[index];
  index = prefixed_argument(trial, name, ORIGINAL_ARGUMENT);
  if (index >= 0) return values_on(trial, trial->initial)[index];
  if (same_text(name, MISMATCHES_ARGUMENT)) return counter_value(trial);
  if (same_text(name, SEED_ARGUMENT)) return tilecast_integer_value((int64_t)trial->example->seed);
  const ExprSymbol *variable = find_expr_symbol(trial->example->scope, name);
  return tilecast_integer_value(variable ? variable->constant.integer : 0);
}

Outcome run_helper(Trial *trial, const char *name, char *results) {
  const tilecast_kernel *kernel = session_kernel(trial->job, trial->session, name);
  size_t count = tilecast_describe_kernel(kernel)->argument_count;
  tilecast_value *values = NEW_ARRAY(trial->job->arena, tilecast_value, count);
  for (size_t i = 0; i < count; i++)
    values[i] = helper_value(trial, tilecast_describe_argument(kernel, 0, i)->name, results);
  fill_on_device(trial, trial->flags, 0, SENTINEL_BYTES);
  limit_instructions(trial, 0);
  return finish_launch(
      trial, tilecast_launch(kernel, &(tilecast_call){sizeof(tilecast_call), values, count, trial->session->stream}));
}

tilecast_status launch_tool(const Trial *trial, const char *first, const char *second, size_t bytes, char *differs) {
  tilecast_device location = trial->session->info->location;
  tilecast_dtype word = {TILECAST_UINT, 32, 1};
  int64_t words = (int64_t)(bytes / sizeof(uint32_t));
  int64_t one = 1;
  tilecast_tensor tensors[] = {{(void *)first, location, 1, word, &words},
                               {(void *)second, location, 1, word, &words},
                               {differs, location, 1, word, &one}};
  tilecast_value values[COUNT_OF(tensors)];
  for (size_t i = 0; i < COUNT_OF(tensors); i++)
    values[i] = tilecast_tensor_value(&tensors[i]);
  return tilecast_launch(
      session_kernel(trial->job, trial->session, TOOLS_KERNEL),
      &(tilecast_call){sizeof(tilecast_call), values, COUNT_OF(values) - !differs, trial->session->stream});
}

uint32_t download_flag(const Trial *trial) {
  uint32_t flag = 0;
  require(trial->job, device_download(trial->session->device, &flag, trial->flags, sizeof flag));
  return flag;
}

bool device_differs(Trial *trial, const char *first, const char *second, size_t bytes) {
  if (!bytes) return false;
  if (is_simulated(trial->session)) return memcmp(first, second, bytes) != 0;
  fill_on_device(trial, trial->flags, 0, sizeof(uint32_t));
  require(trial->job, launch_tool(trial, first, second, bytes, trial->flags));
  return download_flag(trial);
}

static const char *download_slab(const Trial *trial, char **host, const char *slab) {
  if (is_simulated(trial->session)) return slab;
  if (!*host) *host = arena_allocate(trial->job->arena, trial->example->result_bytes, 1);
  require(trial->job, device_download(trial->session->device, *host, slab, trial->example->result_bytes));
  return *host;
}

const char *download_actual(Trial *trial) {
  return download_slab(trial, &trial->host_actual, trial->actual);
}

const char *download_expected(Trial *trial) {
  return trial->host_expected ? trial->host_expected : download_slab(trial, &trial->host_expected, trial->expected);
}

tilecast_status trial_call(Trial *trial, const char *variant, char *const *addresses, tilecast_call *call) {
  *call = example_call(trial->job->arena, trial->example, trial->session->info->location, addresses);
  call->variant = variant;
  call->stream = trial->session->stream;
  size_t bytes = 0;
  tilecast_status status = tilecast_workspace_size(trial->kernel, call, &bytes);
  if (status != TILECAST_OK || !bytes) return status;
  if (bytes > trial->workspace_capacity) {
    trial->workspace_capacity = bytes > 2 * trial->workspace_capacity ? bytes : 2 * trial->workspace_capacity;
    trial->workspace =
        session_allocate(trial->job, trial->session, trial->workspace_capacity + 2 * (size_t)SENTINEL_BYTES) +
        SENTINEL_BYTES;
  }
  call->workspace = trial->workspace;
  call->workspace_bytes = bytes;
  return TILECAST_OK;
}

static bool holds_only(const Trial *trial, const char *sentinel, uint8_t byte) {
  char bytes[SENTINEL_BYTES];
  require(trial->job, device_download(trial->session->device, bytes, sentinel, sizeof bytes));
  return is_all(bytes, sizeof bytes, byte);
}

// Names the input that a run changed, if any, and puts it back.
static const char *restore_inputs(Trial *trial) {
  const Example *example = trial->example;
  if (!device_differs(trial, trial->inputs, trial->pristine_inputs, example->input_bytes)) return NULL;
  const char *name = "";
  FOR_EACH (operand, example->operands)
    if (!*name && operand->role == TILECAST_IN &&
        device_differs(trial, trial->inputs + operand->region, trial->pristine_inputs + operand->region,
                       operand->region_bytes))
      name = operand->name;
  copy_on_device(trial, trial->inputs, trial->pristine_inputs, example->input_bytes);
  return arena_format(trial->job->arena, "wrote to the input '%s' or next to it", name);
}

static uint8_t *marks_for(void *user, uint32_t module, const SimEntry *entry) {
  Trial *trial = user;
  FOR_EACH (traced, trial->traced)
    if (traced->index == module) return traced->marks;
  uint8_t *marks = NEW_ARRAY(trial->job->arena, uint8_t, sim_mark_count(entry));
  PUSH(trial->job->arena, trial->traced, (TracedModule){module, entry, marks});
  return marks;
}

static SimShared shared_by_launches(Arena *arena, const void *base, size_t size) {
  return (SimShared){base, size, NEW_ARRAY(arena, uint8_t, size), NEW_ARRAY(arena, uint8_t, size)};
}

static tilecast_status launch_traced(Trial *trial, const tilecast_call *call) {
  trial->workspace_bytes = call->workspace_bytes;
  if (!is_simulated(trial->session)) return tilecast_launch(trial->kernel, call);
  Arena *flags = arena_create();
  SimScratch scratch = {call->workspace, call->workspace_bytes, NEW_ARRAY(flags, uint8_t, call->workspace_bytes)};
  SimChain chain = {{shared_by_launches(flags, call->workspace, call->workspace_bytes),
                     shared_by_launches(flags, trial->actual, trial->example->result_bytes)}};
  Tracer tracer = {marks_for, trial, scratch.size ? &scratch : NULL, &chain};
  uint64_t before = session_instructions(trial->session);
  trial->traced = (TracedModules){0};
  simulator_set_tracer(trial->session->info->simulator, &tracer);
  tilecast_status status = tilecast_launch(trial->kernel, call);
  simulator_set_tracer(trial->session->info->simulator, NULL);
  trial->instructions = session_instructions(trial->session) - before;
  trial->unwritten_read = scratch.first_read[0] ? arena_string(trial->job->arena, scratch.first_read) : NULL;
  trial->is_threads_read = scratch.by_thread;
  arena_destroy(flags);
  return status;
}

static void blank_results(Trial *trial, uint8_t poison) {
  copy_on_device(trial, trial->actual, trial->initial, trial->example->result_bytes);
  FOR_EACH (operand, trial->example->operands)
    if (operand->role == TILECAST_OUT && poison != POISON)
      fill_on_device(trial, trial->actual + operand->span, poison, operand->span_bytes);
}

static Outcome run_poisoned(Trial *trial, const char *variant, uint8_t poison, uint8_t fill) {
  const Example *example = trial->example;
  trial->unwritten_read = NULL;
  tilecast_call call;
  tilecast_status status =
      trial_call(trial, variant, slab_addresses(trial->job->arena, example, trial->inputs, trial->actual), &call);
  if (status != TILECAST_OK) return finish_launch(trial, status);
  blank_results(trial, poison);
  char *workspace = call.workspace;
  if (workspace)
    fill_on_device(trial, workspace - SENTINEL_BYTES, fill, call.workspace_bytes + 2 * (size_t)SENTINEL_BYTES);

  Outcome outcome = finish_launch(trial, launch_traced(trial, &call));
  if (trial->session->broken) return outcome;
  const char *overwritten = restore_inputs(trial);
  if (outcome.status != STATUS_OK) return outcome;
  if (workspace && !(holds_only(trial, workspace - SENTINEL_BYTES, fill) &&
                     holds_only(trial, workspace + call.workspace_bytes, fill)))
    overwritten = "wrote outside its workspace";
  return (Outcome){overwritten ? STATUS_WRONG : STATUS_OK, overwritten};
}

Outcome run_variant_on(Trial *trial, const char *variant, uint8_t fill) {
  limit_instructions(trial, HANG_FACTOR);
  return run_poisoned(trial, variant, POISON, fill);
}

// The workspace does not have the poison of the outputs, or a result made of it would look unwritten.
Outcome run_variant(Trial *trial, const char *variant) {
  return run_variant_on(trial, variant, OTHER_POISON);
}

Outcome probe_dispatch(Trial *trial) {
  limit_instructions(trial, 1);
  return run_poisoned(trial, NULL, POISON, OTHER_POISON);
}

static Outcome run_reference_on(Trial *trial, uint8_t poison) {
  if (!trial->example->subject->python_reference)
    return run_poisoned(trial, REFERENCE_VARIANT, poison, poison == POISON ? OTHER_POISON : POISON);
  blank_results(trial, poison);
  return call_python_reference(trial);
}

Outcome run_reference(Trial *trial) {
  limit_instructions(trial, 1);
  Outcome outcome = run_reference_on(trial, POISON);
  if (outcome.status == STATUS_OK) copy_on_device(trial, trial->expected, trial->actual, trial->example->result_bytes);
  return outcome;
}

Outcome repeat_reference(Trial *trial) {
  limit_instructions(trial, HANG_FACTOR);
  return run_reference_on(trial, OTHER_POISON);
}
