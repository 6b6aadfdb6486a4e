// Repeats examples with unusual values, which find overflows, wrong identities and scalars that are ignored.
#include "check/checker.h"

typedef struct {
  const Checker *checker;
  Point point;
  VECTOR(Extreme) extremes;
} Listing;

// One tensor at a time is large, since a product of two large ones would amplify honest rounding errors too much.
static void list_extremes(Job *scratch, void *data) {
  Listing *listing = data;
  const Checker *checker = listing->checker;
  Arena *arena = checker->job->arena;
  Eligibilities variants = {0};
  const Example *example = example_at(scratch, checker->session, checker->subject, listing->point, &variants);
  for (ExtremeKind kind = EXTREME_LARGE + 1; kind < EXTREME_USUAL; kind++)
    PUSH(arena, listing->extremes, (Extreme){kind, EVERY_ARGUMENT});
  int latest = EVERY_ARGUMENT;
  FOR_EACH (operand, example->operands) {
    if (!can_be_extreme(operand) || (int)operand->argument == latest) continue;
    latest = (int)operand->argument;
    PUSH(arena, listing->extremes, (Extreme){EXTREME_LARGE, latest});
  }
  FOR_EACH (argument, checker->subject->signature->arguments) {
    bool is_flag = argument->kind == TILECAST_INTEGER && argument->dtype.code == TILECAST_BOOL;
    if (argument->presence == TILECAST_UNUSED || !(is_flag || argument->kind == TILECAST_REAL)) continue;
    PUSH(arena, listing->extremes, (Extreme){EXTREME_USUAL, EVERY_ARGUMENT, argument});
    // An epsilon matters only beside tiny values.
    if (!is_flag) PUSH(arena, listing->extremes, (Extreme){EXTREME_TINY, EVERY_ARGUMENT, argument});
  }
}

void visit_extremes(Checker *checker) {
  Arena *arena = checker->job->arena;
  bool *chosen = NEW_ARRAY(arena, bool, checker->visits.count);
  size_t count = checker->visits.count;
  FOR_EACH (tally, checker->tallies)
    if (tally->deepest) chosen[tally->deepest - 1] = true;
  for (size_t i = 0; i < count && !checker->failures; i++) {
    if (!chosen[i]) continue;
    Listing listing = {checker, checker->visits.items[i].point};
    run_scratch(checker->job, list_extremes, &listing);
    listing.point.derived = true;
    FOR_EACH (extreme, listing.extremes) {
      listing.point.extreme = *extreme;
      Answer answer = ask_guards(checker->job, checker->session, checker->subject, listing.point);
      if (answer.refusal)
        PUSH(arena, checker->refusals, (Refusal){answer.title, answer.refusal});
      else
        visit_point(checker, listing.point);
    }
  }
}
