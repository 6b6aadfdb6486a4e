// Walks a subject's points, and checks each variant whose guard holds.
#include "check/checker.h"
#include "check/compare.h"
#include "runner/replay.h"
#include "support/text.h"

enum { MOST_FAILURES_SHOWN = 3 }; // For each variant.
// Guards bound sizes near 2^31 too, and an example at such an edge takes gigabytes and seconds.
enum { LARGEST_DERIVED_EXAMPLE = 256 << 20 };
// Drawing and comparing this many bytes takes about as long as the simulator takes for a warp instruction.
enum { BYTES_PER_INSTRUCTION = 2, INSTRUCTIONS_PER_EXAMPLE = 10000 };
// A command's subjects share this many times the instruction limit. The search for sizes gets what a subject's other
// examples leave of its share, and always a small part of it.
enum { BUDGET_FACTOR = 16, LEAST_PART_FOR_SEARCH = 8 };

static Tally *tally_of(Checker *checker, const char *name) {
  Arena *arena = checker->job->arena;
  size_t arguments = checker->subject->signature->arguments.count;
  if (!FIND_NAMED(checker->tallies, name))
    PUSH(arena, checker->tallies, (Tally){arena_string(arena, name), .worst = NEW_ARRAY(arena, Deviation, arguments)});
  return FIND_NAMED(checker->tallies, name);
}

static void count_failure(Checker *checker, const Trial *trial, const char *variant, Outcome outcome) {
  Tally *tally = tally_of(checker, variant);
  tally->runs++;
  checker->failures++;
  if (tally->failures++ < MOST_FAILURES_SHOWN || checker->options.verbose)
    print_failure(stdout, trial, variant, outcome);
}

// Extreme values are tried where a variant last ran something new, and so has run its loops. A GPU cannot tell where
// that is, so there it is the largest example of moderate size.
static bool is_deepest(const Checker *checker, const Tally *tally, const Trial *trial, bool is_new) {
  enum { LARGEST_ON_GPU = 4 << 20 };
  const Example *example = trial->example;
  if (example->extreme.kind || !has_extremes(example)) return false;
  if (!tally->deepest) return true;
  if (is_simulated(checker->session)) return is_new && !is_trivial(example->shape);
  size_t deepest = checker->visits.items[tally->deepest - 1].bytes;
  if (deepest > LARGEST_ON_GPU) return example_bytes(example) < deepest;
  return example_bytes(example) > deepest && example_bytes(example) <= LARGEST_ON_GPU;
}

static void count_outcome(Checker *checker, const Trial *trial, const char *variant, Outcome outcome) {
  if (outcome.status != STATUS_OK) {
    count_failure(checker, trial, variant, outcome);
    return;
  }
  Tally *tally = tally_of(checker, variant);
  tally->runs++;
  for (size_t i = 0; trial->worst && !trial->example->extreme.kind && i < checker->subject->signature->arguments.count;
       i++)
    keep_worse(&tally->worst[i], trial->worst[i]);
  if (trial->unwritten_read && !tally->unwritten_read)
    tally->unwritten_read = arena_string(checker->job->arena, trial->unwritten_read);
  bool is_new = add_coverage(&checker->coverage, trial, &tally->launched);
  if (is_deepest(checker, tally, trial, is_new)) tally->deepest = checker->visits.count + 1;
}

// Returns the warp instructions of the slowest.
static uint64_t check_variants(Checker *checker, Trial *trial, Eligibilities variants, bool with_reference) {
  uint64_t dearest = trial->instructions;
  FOR_EACH (variant, variants) {
    if (checker->session->broken || !variant->holds || !selects_variant(checker->selection, variant->name)) continue;
    if (!with_reference && same_text(variant->name, REFERENCE_VARIANT)) continue;
    Outcome outcome = check_variant(trial, variant->name);
    if (outcome.status == STATUS_OK) outcome = check_other_workspaces(trial, variant->name);
    count_outcome(checker, trial, variant->name, outcome);
    checker->is_compared = true;
    if (trial->instructions > dearest) dearest = trial->instructions;
  }
  return dearest;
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

typedef struct {
  Checker *checker;
  Point point;
  bool has_run;
} Attempt;

// A library may raise where a kernel has an answer, as for the maximum of no elements. That blames no variant.
static bool is_beyond_reference(Attempt *attempt, const Trial *trial, Outcome outcome) {
  Checker *checker = attempt->checker;
  if (!trial->has_raised || !attempt->point.derived) return false;
  const char *last_line = strrchr(outcome.reason, '\n');
  const char *cause = last_line ? last_line + strspn(last_line, "\n ") : outcome.reason;
  Arena *arena = checker->job->arena;
  PUSH(arena, checker->refusals,
       (Refusal){example_title(arena, trial->example), arena_format(arena, "the operator's Python raises %s", cause),
                 true});
  return true;
}

static void add_visit(Attempt *attempt, const Example *example, Eligibilities variants, uint64_t instructions,
                      uint64_t dearest) {
  Checker *checker = attempt->checker;
  Arena *arena = checker->job->arena;
  uint64_t cost = instructions + example_bytes(example) / BYTES_PER_INSTRUCTION + INSTRUCTIONS_PER_EXAMPLE;
  Visit visit = {attempt->point, .bytes = example_bytes(example), cost, dearest};
  FOR_EACH (variant, variants)
    if (variant->holds) PUSH(arena, visit.variants, arena_string(arena, variant->name));
  PUSH(arena, checker->visits, visit);
  attempt->has_run = true;
}

static void check_drawn(Attempt *attempt, Job *scratch, const Example *example, Eligibilities variants) {
  Checker *checker = attempt->checker;
  uint64_t before = session_instructions(checker->session);
  // The search comes from a smaller size that has run, so it needs no test of whether this one is too slow.
  if (attempt->point.is_searched && example_bytes(example) > checker->skips.largest_finished)
    checker->skips.largest_finished = example_bytes(example);
  Outcome outcome;
  Trial *trial = start_unless_too_large(scratch, checker->session, example, &checker->skips, &outcome);
  if (!trial || is_beyond_reference(attempt, trial, outcome)) return;
  checker->examples++;
  if (checker->options.verbose)
    printf("%s: %s\n", subject_title(scratch->arena, checker->subject), example_title(scratch->arena, example));
  Outcome repeated = outcome.status == STATUS_OK ? check_reference(trial, !attempt->point.derived) : outcome;
  if (repeated.status != STATUS_OK || !checker->subject->python_reference)
    count_outcome(checker, trial, REFERENCE_VARIANT, repeated);
  uint64_t dearest = outcome.status == STATUS_OK ? check_variants(checker, trial, variants, false) : 0;
  add_visit(attempt, example, variants, session_instructions(checker->session) - before, dearest);
}

static void check_point(Job *scratch, void *data) {
  Attempt *attempt = data;
  Checker *checker = attempt->checker;
  Eligibilities variants = {0};
  const Example *example = example_at(scratch, checker->session, checker->subject, attempt->point, &variants);
  if (!example) return;
  FOR_EACH (variant, variants)
    if (selects_variant(checker->selection, variant->name)) tally_of(checker, variant->name);
  bool is_capped = attempt->point.derived && !checker->options.large && !is_simulated(checker->session);
  if ((is_capped && example_bytes(example) > LARGEST_DERIVED_EXAMPLE) || !example_fits(checker->session, example))
    add_skip(&checker->skips, example, false);
  else if (example->file)
    check_recorded(checker, scratch, example, variants);
  else
    check_drawn(attempt, scratch, example, variants);
}

const Visit *visit_point(Checker *checker, Point point) {
  Attempt attempt = {checker, point};
  if (!checker->session->broken) run_scratch(checker->job, check_point, &attempt);
  return attempt.has_run ? &checker->visits.items[checker->visits.count - 1] : NULL;
}

static Checker start_checker(Job *job, Session *session, const Subject *subject, const Selection *selection) {
  return (Checker){job, session, subject, selection, .coverage = {job->arena}, .skips = {job->arena}};
}

static uint64_t budget_for_search(const Checker *checker, uint64_t budget) {
  uint64_t least = budget / LEAST_PART_FOR_SEARCH;
  uint64_t spent = 0;
  FOR_EACH (visit, checker->visits)
    spent += visit->cost;
  return spent + least < budget ? budget - spent : least;
}

static Verdict check_subject(Checker *checker, uint64_t budget) {
  Job *job = checker->job;
  Points points = declared_points(job, checker->subject, checker->selection);
  if (!points.count) return VERDICT_PASSED;
  bool makes_examples = !checker->selection->shapes.count;
  if (makes_examples) add_derived_points(job, checker->session, checker->subject, &points, &checker->refusals);
  for (size_t i = 0; i < points.count; i++) {
    if (!checker->options.verbose) show_progress(subject_title(job->arena, checker->subject), i, points.count);
    visit_point(checker, points.items[i]);
  }
  if (makes_examples) {
    search_sizes(checker, budget_for_search(checker, budget));
    visit_extremes(checker);
  }
  return print_verdict(checker);
}

Verdict check_subjects(Job *job, Session *session, Subjects subjects, const Selection *selection,
                       CheckOptions options) {
  Verdict verdict = VERDICT_PASSED;
  FOR_EACH (subject, subjects) {
    if (session->broken) break;
    Checker checker = start_checker(job, session, *subject, selection);
    checker.options = options;
    uint64_t budget = BUDGET_FACTOR * session->options.instruction_limit / subjects.count;
    verdict = worse_verdict(verdict, check_subject(&checker, budget));
  }
  return verdict;
}

Verdict check_recording(Job *job, Session *session, const TensorFile *file, const Selection *selection) {
  Eligibilities variants = {0};
  const Example *example = recorded_example(job, session, recorded_kernel(job, session, file, selection->kernels), file,
                                            (Strings){0}, &variants);
  Checker checker = start_checker(job, session, example->subject, selection);
  check_recorded(&checker, job, example, variants);
  Verdict verdict = print_verdict(&checker);
  return checker.tallies.count ? verdict : VERDICT_FAILED;
}
