// Compares results. Slabs that are equal never leave the device; only those that differ are read element by element.
#include "check/compare.h"

#include "bundle/tensor.h"
#include "check/tolerance.h"
#include "support/parallel.h"
#include "support/text.h"

#include <math.h>

enum { ELEMENTS_PER_TASK = 1 << 16, LARGEST_ALWAYS_READ = 32 << 20, SHARE_OF_GROSS_ERRORS = 8 };

// In falling order of importance to a reader.
typedef enum {
  MISMATCH_UNWRITTEN,
  MISMATCH_OVERWRITTEN,
  MISMATCH_DIFFERENT,
  MISMATCH_FOR_KERNEL,
  MISMATCH_NONE
} Mismatch;

typedef struct {
  int64_t count[MISMATCH_NONE], first[MISMATCH_NONE];
  Deviation worst;
} Mismatches;

typedef struct {
  const Operand *operand;
  const Rule *rule;
  bool repetition; // `actual` is the reference again, on OTHER_POISON.
  const char *expected, *actual;
  DType dtype;
  int lanes;
  Tolerance tolerance;
  Mismatches *parts;
} Comparison;

static bool within_tolerance(const Comparison *comparison, const char *expected, const char *actual, Deviation *worst) {
  DType dtype = comparison->dtype;
  bool within = true;
  for (int offset = 0; offset < comparison->lanes * dtype_bytes(dtype); offset += dtype_bytes(dtype)) {
    Deviation deviation =
        deviation_between(&comparison->tolerance, bits_at(expected + offset, dtype), bits_at(actual + offset, dtype));
    keep_worse(worst, deviation);
    within &= deviation.share <= 1;
  }
  return within;
}

// For two elements whose bits differ.
static Mismatch classify(const Comparison *comparison, const char *expected, const char *actual, Deviation *worst) {
  const Rule *rule = comparison->rule;
  size_t width = operand_width(comparison->operand);
  bool output = comparison->operand->role == TILECAST_OUT;
  bool left_by_reference = output && is_all(expected, width, POISON);
  if (comparison->repetition && left_by_reference && is_all(actual, width, OTHER_POISON))
    return rule->partial ? MISMATCH_NONE : MISMATCH_UNWRITTEN;
  if (left_by_reference && rule->partial) return rule->unwritten_free ? MISMATCH_NONE : MISMATCH_OVERWRITTEN;
  // One byte equals the poison by chance too often to be called unwritten where the rule allows a difference.
  if (output && is_all(actual, width, POISON) && (width > 1 || rule->kind == RULE_BITS)) return MISMATCH_UNWRITTEN;
  if (rule->kind == RULE_KERNEL) return MISMATCH_FOR_KERNEL;
  bool close = within_tolerance(comparison, expected, actual, worst) && rule->kind == RULE_TOLERANCE;
  return close ? MISMATCH_NONE : MISMATCH_DIFFERENT;
}

static void compare_part(void *data, size_t task) {
  const Comparison *comparison = data;
  const Operand *operand = comparison->operand;
  Mismatches *found = &comparison->parts[task];
  size_t width = operand_width(operand);
  bool contiguous = is_contiguous(operand);
  int64_t first = (int64_t)task * ELEMENTS_PER_TASK;
  for (int64_t index = first; index < first + ELEMENTS_PER_TASK && index < operand->count; index++) {
    size_t offset = operand->start + (contiguous ? index * width : (size_t)element_offset(operand, index));
    const char *expected = comparison->expected + offset, *actual = comparison->actual + offset;
    if (memcmp(expected, actual, width) == 0) continue;
    Mismatch kind = classify(comparison, expected, actual, &found->worst);
    if (kind == MISMATCH_NONE) continue;
    if (!found->count[kind]) found->first[kind] = index;
    found->count[kind]++;
  }
}

static Mismatches find_mismatches(Comparison *comparison) {
  size_t tasks = (comparison->operand->count + ELEMENTS_PER_TASK - 1) / ELEMENTS_PER_TASK;
  Arena *scratch = arena_create();
  comparison->parts = NEW_ARRAY(scratch, Mismatches, tasks);
  parallel_for(tasks, 0, compare_part, comparison);
  Mismatches total = {0};
  for (size_t task = 0; task < tasks; task++) {
    keep_worse(&total.worst, comparison->parts[task].worst);
    for (Mismatch kind = 0; kind < MISMATCH_NONE; kind++) {
      if (!total.count[kind]) total.first[kind] = comparison->parts[task].first[kind];
      total.count[kind] += comparison->parts[task].count[kind];
    }
  }
  arena_destroy(scratch);
  return total;
}

// Whether the sentinels and the gaps between rows still hold poison.
static bool surroundings_intact(const Operand *operand, const char *slab) {
  size_t end = operand->span + operand->span_bytes;
  if (!is_all(slab + operand->region, operand->span - operand->region, POISON) ||
      !is_all(slab + end, operand->region + operand->region_bytes - end, POISON))
    return false;
  if (!operand->count || is_contiguous(operand)) return true;
  Arena *scratch = arena_create();
  char *span = arena_copy(scratch, slab + operand->span, operand->span_bytes);
  int64_t run = contiguous_run(operand);
  for (int64_t index = 0; index < operand->count; index += run)
    memset(span + (operand->start - operand->span) + element_offset(operand, index), POISON,
           run * operand_width(operand));
  bool intact = is_all(span, operand->span_bytes, POISON);
  arena_destroy(scratch);
  return intact;
}

// Messages

const char *deviation_text(Arena *arena, Deviation deviation) {
  if (isinf(deviation.share)) return arena_format(arena, "%.3g", deviation.error);
  return arena_format(arena, "%.3g, %.3g %% of the tolerance", deviation.error, 100 * deviation.share);
}

static const char *element_name(Arena *arena, const Operand *operand, int64_t index) {
  const char *indices = "";
  for (int axis = operand->rank - 1; axis >= 0; axis--) {
    indices = arena_format(arena, "%s%lld%s", axis ? ", " : "", (long long)(index % operand->shape[axis]), indices);
    index /= operand->shape[axis];
  }
  return arena_format(arena, "%s[%s]", operand->name, indices);
}

static const char *element_value(Arena *arena, const Comparison *comparison, const char *slab, int64_t index) {
  DType dtype = comparison->dtype;
  uint64_t bits = bits_at(slab + comparison->operand->start + element_offset(comparison->operand, index), dtype);
  if (dtype_is_float(dtype))
    return arena_format(arena, "%.9g (0x%0*llx)", float_from_bits(dtype, bits), 2 * dtype_bytes(dtype),
                        (unsigned long long)bits);
  if (dtype_is_signed_integer(dtype)) return arena_format(arena, "%lld", (long long)signed_from_bits(dtype, bits));
  return arena_format(arena, "%llu", (unsigned long long)bits);
}

static Outcome describe_mismatch(Arena *arena, const Comparison *comparison, const Mismatches *found, Mismatch kind) {
  const Operand *operand = comparison->operand;
  int64_t index = found->first[kind];
  const char *actual = element_value(arena, comparison, comparison->actual, index);
  const char *expected = element_value(arena, comparison, comparison->expected, index);
  const char *what = arena_format(arena, "is %s, not %s", actual, expected);
  if (comparison->repetition) what = arena_format(arena, "is %s in one run and %s in the next", expected, actual);
  if (kind == MISMATCH_UNWRITTEN) what = "was not written";
  if (kind == MISMATCH_OVERWRITTEN) what = "was written, but must be left alone";
  const char *worst = "";
  if (kind == MISMATCH_DIFFERENT && isfinite(found->worst.error) && found->worst.error)
    worst = arena_format(arena, "; worst error %s", deviation_text(arena, found->worst));
  return (Outcome){STATUS_WRONG,
                   arena_format(arena, "%s %s (%lld of %lld elements%s)", element_name(arena, operand, index), what,
                                (long long)found->count[kind], (long long)operand->count, worst)};
}

// Comparing

static Outcome ask_comparing_kernel(Trial *trial, const Comparison *comparison, const Mismatches *found) {
  Arena *arena = trial->job->arena;
  Outcome outcome = run_helper(
      trial, compare_kernel_name(arena, trial->example->subject, comparison->operand->argument), trial->actual);
  if (outcome.status != STATUS_OK)
    return (Outcome){STATUS_FAULT, arena_format(arena, "in the comparing kernel: %s", outcome.reason)};
  uint32_t mismatches = download_flag(trial);
  if (!mismatches) return outcome;
  return (Outcome){STATUS_WRONG,
                   arena_format(arena, "the comparing kernel finds %u wrong; the first difference: %s", mismatches,
                                describe_mismatch(arena, comparison, found, MISMATCH_FOR_KERNEL).reason)};
}

static Outcome compare_operand(Trial *trial, Comparison *comparison) {
  const Operand *operand = comparison->operand;
  Arena *arena = trial->job->arena;
  if (!surroundings_intact(operand, comparison->repetition ? comparison->expected : comparison->actual))
    return (Outcome){STATUS_WRONG, arena_format(arena, "wrote outside '%s'", operand->name)};
  if (trial->unrecorded && trial->unrecorded[operand->argument]) return (Outcome){STATUS_OK};
  comparison->dtype = operand_lanes(operand, &comparison->lanes);
  comparison->tolerance = tolerance_for(operand, comparison->rule, comparison->expected);
  Mismatches found = find_mismatches(comparison);
  keep_worse(&trial->worst[operand->argument], found.worst);
  // Large values turn honest rounding into another winner of a near tie here and there.
  bool are_few =
      found.count[MISMATCH_DIFFERENT] <= operand->count / SHARE_OF_GROSS_ERRORS && isfinite(found.worst.error);
  if (comparison->rule->is_gross && are_few) found.count[MISMATCH_DIFFERENT] = 0;
  for (Mismatch kind = 0; kind < MISMATCH_FOR_KERNEL; kind++)
    if (found.count[kind]) return describe_mismatch(arena, comparison, &found, kind);
  return found.count[MISMATCH_FOR_KERNEL] ? ask_comparing_kernel(trial, comparison, &found) : (Outcome){STATUS_OK};
}

static Outcome compare_results(Trial *trial, bool repetition) {
  const Example *example = trial->example;
  trial->worst = NEW_ARRAY(trial->job->arena, Deviation, example->subject->signature->arguments.count);
  // A reference that strays does so in both of its runs, so its sentinels are read even if the two agree.
  bool on_host = repetition && example->result_bytes <= LARGEST_ALWAYS_READ;
  if (!on_host && !device_differs(trial, trial->expected, trial->actual, example->result_bytes))
    return (Outcome){STATUS_OK};
  const char *expected = download_expected(trial);
  const char *actual = download_actual(trial);
  FOR_EACH (operand, example->operands) {
    if (operand->role == TILECAST_IN) continue;
    Rule rule = rule_for(example, operand);
    Comparison comparison = {operand, &rule, repetition, expected, actual};
    Outcome outcome = compare_operand(trial, &comparison);
    if (outcome.status != STATUS_OK) return outcome;
  }
  return (Outcome){STATUS_OK};
}

static Outcome with_unwritten_read(const Trial *trial, Outcome outcome) {
  if (outcome.status != STATUS_OK && trial->unwritten_read)
    outcome.reason = arena_format(trial->job->arena, "%s\n  %s", outcome.reason, trial->unwritten_read);
  return outcome;
}

static Outcome check_variant_on(Trial *trial, const char *variant, uint8_t fill) {
  Outcome outcome = run_variant_on(trial, variant, fill);
  if (outcome.status == STATUS_OK) outcome = compare_results(trial, false);
  return with_unwritten_read(trial, outcome);
}

Outcome check_variant(Trial *trial, const char *variant) {
  return check_variant_on(trial, variant, OTHER_POISON);
}

// A thread can mask its reads, but the copy engine takes whole boxes, and a GPU tells of no read. There the contents
// decide: with the huge negative number of the first run, no maximum, minimum, product or test for zero ignores them
// all.
Outcome check_other_workspaces(Trial *trial, const char *variant) {
  static const struct {
    uint8_t fill;
    const char *meaning;
  } FILLS[] = {{0xFF, "NaN and -1"}, {0x7A, "huge numbers"}, {0x00, "zeros"}};
  if (trial->unwritten_read && trial->is_threads_read) return (Outcome){STATUS_WRONG, trial->unwritten_read};
  bool may_read = is_simulated(trial->session) ? trial->unwritten_read != NULL : trial->workspace_bytes > 0;
  for (size_t i = 0; may_read && i < COUNT_OF(FILLS); i++) {
    Outcome outcome = check_variant_on(trial, variant, FILLS[i].fill);
    if (outcome.status == STATUS_OK) continue;
    outcome.reason =
        arena_format(trial->job->arena, "with a workspace that starts as %s: %s", FILLS[i].meaning, outcome.reason);
    return outcome;
  }
  return (Outcome){STATUS_OK};
}

// Whether the reference may have left an element as it was, or touched what lies around its results.
static bool looks_careless(Trial *trial) {
  const char *slab = download_expected(trial);
  FOR_EACH (operand, trial->example->operands) {
    if (operand->role != TILECAST_IN && !surroundings_intact(operand, slab)) return true;
    bool must_write = operand->role == TILECAST_OUT && !trial->example->subject->rules[operand->argument].partial;
    for (int64_t index = 0; must_write && index < operand->count; index++)
      if (is_all(slab + operand->start + element_offset(operand, index), operand_width(operand), POISON)) return true;
  }
  return false;
}

Outcome check_reference(Trial *trial, bool always_repeats) {
  if (trial->reference_sets_all) return (Outcome){STATUS_OK};
  bool repeats = always_repeats || !is_simulated(trial->session) || looks_careless(trial);
  Outcome outcome = repeats ? repeat_reference(trial) : (Outcome){STATUS_OK};
  if (repeats && outcome.status == STATUS_OK) outcome = compare_results(trial, true);
  if (outcome.status != STATUS_OK || trial->example->subject->python_reference)
    return with_unwritten_read(trial, outcome);
  return check_other_workspaces(trial, REFERENCE_VARIANT);
}

size_t expect_recorded(Trial *trial, const TensorFile *file) {
  const Example *example = trial->example;
  Job *job = trial->job;
  copy_on_device(trial, trial->expected, trial->initial, example->result_bytes);
  trial->unrecorded = NEW_ARRAY(job->arena, bool, example->subject->signature->arguments.count);
  size_t count = 0;
  FOR_EACH (operand, example->operands) {
    if (operand->role == TILECAST_IN) continue;
    const StoredTensor *stored =
        FIND_NAMED(file->tensors, arena_format(job->arena, EXPECTED_PREFIX "%s", operand->name));
    if (!stored && operand->role == TILECAST_OUT) stored = operand->stored;
    trial->unrecorded[operand->argument] = !stored;
    if (!stored) continue;
    if (!same_dtype(stored->dtype, operand->dtype) || stored->rank != operand->rank ||
        memcmp(stored->shape, operand->shape, operand->rank * sizeof *stored->shape) != 0)
      fail(job, NOWHERE, "%s: '%s' has not the dtype and shape of '%s'", file->path, stored->name, operand->name);
    upload_operand(trial, operand, trial->expected, stored->data, operand->count);
    count++;
  }
  return count;
}
