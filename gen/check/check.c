// Walks a subject's points, checks each variant whose guard holds, and reports.
#include "check/check.h"

#include "check/compare.h"
#include "runner/replay.h"
#include "runner/report.h"
#include "support/text.h"

enum { MOST_FAILURES_SHOWN = 3 }; // For each variant.
// Guards bound sizes near 2^31 too, and an example at such an edge takes gigabytes and seconds.
enum { LARGEST_DERIVED_EXAMPLE = 256 << 20 };

typedef struct {
  const char *name;
  size_t runs, failures;
  Deviation *worst; // For each argument, of the runs that passed.
} Tally;

typedef struct {
  Job *job;
  Session *session;
  const Subject *subject;
  const Selection *selection;
  CheckOptions options;

  Point point;
  VECTOR(Tally) tallies;
  Skips skips;
  size_t examples, failures;
} Checker;

static Tally *tally_of(Checker *checker, const char *name) {
  Arena *arena = checker->job->arena;
  size_t arguments = checker->subject->signature->arguments.count;
  if (!FIND_NAMED(checker->tallies, name))
    PUSH(arena, checker->tallies, (Tally){arena_string(arena, name), .worst = NEW_ARRAY(arena, Deviation, arguments)});
  return FIND_NAMED(checker->tallies, name);
}

static void count_outcome(Checker *checker, const Trial *trial, const char *variant, Outcome outcome) {
  Tally *tally = tally_of(checker, variant);
  tally->runs++;
  if (outcome.status == STATUS_OK) {
    for (size_t i = 0; trial->worst && i < checker->subject->signature->arguments.count; i++)
      keep_worse(&tally->worst[i], trial->worst[i]);
    return;
  }
  checker->failures++;
  if (tally->failures++ < MOST_FAILURES_SHOWN || checker->options.verbose)
    print_failure(stdout, trial, variant, outcome);
}

static void check_variants(Checker *checker, Trial *trial, Eligibilities variants, bool with_reference) {
  FOR_EACH (variant, variants) {
    if (checker->session->broken || !variant->holds || !selects_variant(checker->selection, variant->name)) continue;
    if (with_reference || !same_text(variant->name, REFERENCE_VARIANT))
      count_outcome(checker, trial, variant->name, check_variant(trial, variant->name));
  }
}

static void check_recorded(Checker *checker, Job *job, const Example *example, Eligibilities variants) {
  Trial *trial = start_trial(job, checker->session, example, POISON);
  if (!expect_recorded(trial, example->file))
    fail(job, NOWHERE,
         "%s records no result of %s: an output has its own name, and an in-place result '" EXPECTED_PREFIX "NAME'",
         example->file->path, example->subject->kernel_name);
  checker->examples++;
  check_variants(checker, trial, variants, true);
}

static void check_point(Job *scratch, void *data) {
  Checker *checker = data;
  Eligibilities variants = {0};
  const Example *example = example_at(scratch, checker->session, checker->subject, checker->point, &variants);
  if (!example) return;
  FOR_EACH (variant, variants)
    if (selects_variant(checker->selection, variant->name)) tally_of(checker, variant->name);
  bool is_too_large =
      checker->point.derived && !checker->options.large && example_bytes(example) > LARGEST_DERIVED_EXAMPLE;
  if (is_too_large || !example_fits(checker->session, example)) {
    add_skip(&checker->skips, example, false);
    return;
  }
  if (example->file) {
    check_recorded(checker, scratch, example, variants);
    return;
  }
  Outcome outcome;
  Trial *trial = start_unless_too_large(scratch, checker->session, example, &checker->skips, &outcome);
  if (!trial) return;
  checker->examples++;
  if (checker->options.verbose)
    printf("%s: %s\n", subject_title(scratch->arena, checker->subject), example_title(scratch->arena, example));
  Outcome repeated = outcome.status == STATUS_OK ? check_reference(trial) : outcome;
  if (!checker->subject->python_reference || repeated.status != STATUS_OK)
    count_outcome(checker, trial, REFERENCE_VARIANT, repeated);
  if (outcome.status == STATUS_OK) check_variants(checker, trial, variants, false);
}

static const char *worst_errors(const Checker *checker, const Tally *tally) {
  Arena *arena = checker->job->arena;
  const BundleSpecialisation *signature = checker->subject->signature;
  Strings parts = {0};
  for (size_t i = 0; i < signature->arguments.count; i++)
    if (tally->worst[i].error)
      PUSH(arena, parts,
           arena_format(arena, "in %s %s", signature->arguments.items[i].name, deviation_text(arena, tally->worst[i])));
  return parts.count ? arena_format(arena, "; worst error %s", join_text(arena, parts, "; ")) : "";
}

static void print_summary(const Checker *checker) {
  Arena *arena = checker->job->arena;
  clear_progress();
  const char *verdict = checker->examples ? "ok" : "NOT CHECKED";
  if (checker->failures) verdict = "FAILED";
  printf("%s: %s, %zu example%s\n", subject_title(arena, checker->subject), verdict, checker->examples,
         checker->examples == 1 ? "" : "s");
  Table table = {arena, "  "};
  FOR_EACH (tally, checker->tallies) {
    add_row(&table, tally->name, NULL);
    if (tally->failures)
      add_cell(&table, "failed %zu of %zu", tally->failures, tally->runs);
    else if (tally->runs)
      add_cell(&table, "passed %zu%s", tally->runs, worst_errors(checker, tally));
    else
      add_cell(&table, "not checked: its guard holds for no example that ran");
  }
  print_table(&table, 2);
  print_skips(&checker->skips);
  if (!checker->examples && is_simulated(checker->session) && yaml_find(checker->subject->examples, "shrink"))
    printf("  Check the spec, without --large, to run this kernel with smaller constants.\n");
  if (checker->session->broken) printf("The GPU cannot go on after that failure, so the check ends here.\n");
}

static size_t check_subject(Job *job, Session *session, const Subject *subject, const Selection *selection,
                            CheckOptions options) {
  Checker checker = {job, session, subject, selection, options, .skips = {job->arena}};
  Points points = declared_points(job, subject, selection);
  if (!points.count) return 0;
  if (!selection->shapes.count) add_derived_points(job, session, subject, &points);
  for (size_t i = 0; i < points.count && !session->broken; i++) {
    if (!options.verbose) show_progress(subject_title(job->arena, subject), i, points.count);
    checker.point = points.items[i];
    run_scratch(job, check_point, &checker);
  }
  print_summary(&checker);
  return checker.examples ? checker.failures : 1;
}

size_t check_subjects(Job *job, Session *session, Subjects subjects, const Selection *selection, CheckOptions options) {
  size_t failures = 0;
  FOR_EACH (subject, subjects)
    if (!session->broken) failures += check_subject(job, session, *subject, selection, options);
  return failures;
}

size_t check_recording(Job *job, Session *session, const TensorFile *file, const Selection *selection) {
  Eligibilities variants = {0};
  const Example *example = recorded_example(job, session, recorded_kernel(job, session, file, selection->kernels), file,
                                            (Strings){0}, &variants);
  Checker checker = {job, session, example->subject, selection, .skips = {job->arena}};
  check_recorded(&checker, job, example, variants);
  print_summary(&checker);
  return checker.tallies.count ? checker.failures : 1;
}
