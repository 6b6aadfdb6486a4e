// Sums up a subject's check: what passed, how closely, and what was not tried.
#include "check/checker.h"
#include "check/compare.h"
#include "support/text.h"

#include <ctype.h>

Strings gaps_of(Arena *arena, const Checker *checker, const Tally *tally) {
  if (!is_simulated(checker->session) || !tally->runs || tally->failures) return (Strings){0};
  return describe_gaps(arena, &checker->coverage, checker->session, checker->subject, tally->name, tally->launched);
}

// A remark, and the variants or the examples of which it is true.
typedef struct {
  const char *name, *text;
  Strings members;
} Group;
typedef VECTOR(Group) Groups;

static void add_to_group(Arena *arena, Groups *groups, const char *name, const char *text, const char *member) {
  if (!FIND_NAMED(*groups, name)) PUSH(arena, *groups, (Group){name, text});
  push_unique(arena, &FIND_NAMED(*groups, name)->members, member);
}

static Groups untried_code(Arena *arena, const Checker *checker) {
  Groups groups = {0};
  FOR_EACH (tally, checker->tallies) {
    Strings gaps = gaps_of(arena, checker, tally);
    FOR_EACH (gap, gaps)
      add_to_group(arena, &groups, *gap, *gap, tally->name);
  }
  return groups;
}

static Groups harmless_reads(Arena *arena, const Checker *checker) {
  Groups groups = {0};
  FOR_EACH (tally, checker->tallies) {
    if (!tally->unwritten_read || tally->failures) continue;
    const char *text = arena_format(arena, "%s, to no effect", tally->unwritten_read);
    add_to_group(arena, &groups, text, text, tally->name);
  }
  return groups;
}

static void print_groups(const Checker *checker, Groups groups) {
  enum { MOST_NAMED = 3 };
  Arena *arena = checker->job->arena;
  FOR_EACH (group, groups) {
    const char *variants = join_text(arena, group->members, ", ");
    if (group->members.count > MOST_NAMED && !checker->options.verbose)
      variants = arena_format(arena, "%s and %zu more variants", group->members.items[0], group->members.count - 1);
    print_wrapped(arena_format(arena, "  in %s:", variants), split_text(arena, group->text, " "), "");
  }
}

// Refusals that differ only in their numbers are shown once.
static void print_refusals(Arena *arena, const Checker *checker) {
  Groups groups = {0};
  FOR_EACH (refusal, checker->refusals) {
    Text words = {arena};
    for (const char *each = refusal->reason; *each; each++)
      if (!isdigit((unsigned char)*each)) text_write(&words, each, 1);
    add_to_group(arena, &groups, text_string(&words), refusal->reason, refusal->title);
  }
  FOR_EACH (group, groups) {
    print_wrapped("  refused:", group->members, ";");
    printf("      %s\n", join_text(arena, split_text(arena, group->text, "\n"), "\n      "));
  }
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

static void print_tallies(const Checker *checker) {
  Table table = {checker->job->arena, "  "};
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
}

// A check of the reference alone is what the command line asked for, if it names variants.
static bool lacks_comparison(const Checker *checker) {
  return checker->examples && !checker->is_compared && !checker->selection->variants.count;
}

static bool is_incomplete(const Checker *checker, Groups untried) {
  FOR_EACH (tally, checker->tallies)
    if (!tally->runs) return true;
  FOR_EACH (refusal, checker->refusals)
    if (refusal->by_reference) return true;
  return untried.count || lacks_comparison(checker);
}

static void print_advice(const Checker *checker) {
  if (lacks_comparison(checker))
    printf("  Only the reference ran, so nothing shows that its results are right. Give it a reference in Python.\n");
  if (!checker->examples && is_simulated(checker->session) && yaml_find(checker->subject->examples, "shrink"))
    printf("  Check the spec, without --large, to run this kernel with smaller constants.\n");
  else if (!checker->examples && is_simulated(checker->session) && checker->skips.list.count)
    printf("  Add a small example, or raise --limit and --size-limit.\n");
  if (checker->session->broken) printf("The GPU cannot go on after that failure, so the check ends here.\n");
}

Verdict print_verdict(const Checker *checker) {
  static const char *const WORDS[] = {"ok", "INCOMPLETE", "FAILED"};
  Arena *arena = checker->job->arena;
  Groups untried = untried_code(arena, checker);
  Verdict verdict = is_incomplete(checker, untried) ? VERDICT_INCOMPLETE : VERDICT_PASSED;
  if (checker->failures || !checker->examples) verdict = VERDICT_FAILED;
  clear_progress();
  printf("%s: %s, %zu example%s\n", subject_title(arena, checker->subject),
         checker->examples ? WORDS[verdict] : "NOT CHECKED", checker->examples, checker->examples == 1 ? "" : "s");
  print_tallies(checker);
  print_groups(checker, untried);
  print_groups(checker, harmless_reads(arena, checker));
  print_refusals(arena, checker);
  print_skips(&checker->skips);
  print_advice(checker);
  return verdict;
}
