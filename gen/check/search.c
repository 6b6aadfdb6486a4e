// Looks for sizes that run every loop twice and reach every line, and that fill several tiles and part of one more.
//
// A climb starts at a variant's smallest example of a case, and takes one variable, two or all of them up a ladder of
// sizes. The climb that has spent least goes next, so cheap sizes come first and the budget decides how far they reach.
#include "check/checker.h"
#include "support/text.h"

enum { RUNG_COUNT = 72, MOST_MISSES = 3, MOST_PAIRED_VARIABLES = 5 };
// A climb of several variables gets this much less of the budget, and one whose variant has gaps this much more.
enum { JOINT_PENALTY = 2, GAP_PRIORITY = 4 };
// Once nothing is left untried, only this share of the budget is used.
enum { SHARE_WITHOUT_GAPS = 4 };

typedef struct {
  const char *variant;
  Point base;
  Strings variables;
  int rung, misses;
  uint64_t spent;
  uint64_t cost; // Of its latest example, which had this many bytes.
  size_t bytes;
  bool has_gaps;
} Climb;

typedef struct {
  Checker *checker;
  VECTOR(Climb) climbs;
  uint64_t budget, spent;
  bool has_gaps;
} Search;

// 1, 3, 7, then 16, 17, 25, then 32, 33, 51, and so on: whole tiles, one element more, and a ragged last tile.
static int64_t size_at(int rung) {
  if (rung < 3) return (2 << rung) - 1;
  int64_t power = (int64_t)8 << rung / 3;
  int64_t sizes[] = {power, power + 1, (power * 8 / 5) | 1};
  return sizes[rung % 3];
}

// Starting

static bool is_better_base(const Visit *visit, const Visit *best) {
  if (!best) return true;
  if (is_trivial(visit->point.shape) != is_trivial(best->point.shape)) return is_trivial(best->point.shape);
  return visit->bytes < best->bytes;
}

// For a variant that has not run, any example of the case will do.
static const Visit *find_base(const Checker *checker, const Case *example_case, const Tally *tally) {
  const Visit *best = NULL;
  FOR_EACH (visit, checker->visits) {
    if (visit->point.example_case != example_case || visit->point.placement.kind != PLACEMENT_PLAIN) continue;
    if ((!tally->runs || has_text(visit->variants, tally->name)) && is_better_base(visit, best)) best = visit;
  }
  return best;
}

static void add_climb(Search *search, const Tally *tally, const Visit *base, const char *const *names, size_t count) {
  Arena *arena = search->checker->job->arena;
  Strings variables = {arena_copy(arena, names, count * sizeof *names), count, count};
  PUSH(arena, search->climbs, (Climb){tally->name, base->point, variables, .cost = base->cost, base->bytes});
}

static void add_climbs(Search *search, const Tally *tally, const Visit *base) {
  Strings varied = varied_variables(search->checker->job->arena, base->point);
  for (size_t i = 0; i < varied.count; i++)
    add_climb(search, tally, base, &varied.items[i], 1);
  for (size_t i = 0; i < varied.count && varied.count <= MOST_PAIRED_VARIABLES; i++)
    for (size_t j = 0; j < i; j++)
      add_climb(search, tally, base, (const char *[]){varied.items[j], varied.items[i]}, 2);
  if (varied.count > 2) add_climb(search, tally, base, varied.items, varied.count);
}

// Choosing a size

// A guard or a requirement that the base meets may ask for a divisor of its size. With `coarseness` 3, a base of 96 has
// the step 8. From 6 on its step is 96.
static int64_t step_for(const Climb *climb, const char *name, int coarseness) {
  const Variable *base = FIND_NAMED(climb->base.shape, name);
  int64_t power = (int64_t)1 << coarseness;
  if (!base || base->value <= 0) return power;
  return base->value % power ? base->value : power;
}

// Variables that climb together stand on neighbouring rungs, so that a kernel that confuses them shows it. `order` is 1
// where the later ones are larger, -1 where they are smaller, and 0 where all are equal.
static Point sized_point(Arena *arena, const Climb *climb, int order, int coarseness) {
  Point point = climb->base;
  point.derived = point.is_searched = true;
  int last = (int)climb->variables.count - 1;
  for (int i = 0; i <= last; i++) {
    const char *name = climb->variables.items[i];
    int offset = order < 0 ? last - i : order * i;
    int64_t size = size_at(climb->rung + offset % MOST_PAIRED_VARIABLES);
    int64_t step = step_for(climb, name, coarseness);
    point.shape = shape_with(arena, point.shape, name, (size + step - 1) / step * step);
  }
  return point;
}

// Wrong strides may show only in a loop's later iterations, so most sizes come with unusual ones.
static Answer with_strides(const Search *search, const Climb *climb, Answer plain) {
  static const PlacementKind KINDS[] = {PLACEMENT_PLAIN, PLACEMENT_TRANSPOSED, PLACEMENT_UNEVEN};
  const Checker *checker = search->checker;
  for (int i = climb->rung % 3; i && i < (int)COUNT_OF(KINDS); i++) {
    Point point = plain.point;
    point.placement = (Placement){KINDS[i], EVERY_ARGUMENT};
    if (!can_place(checker->subject, KINDS[i])) continue;
    Answer answer = ask_guards(checker->job, checker->session, checker->subject, point);
    if (answer.holds && !answer.refusal && same_text(answer.holds, plain.holds)) return answer;
  }
  return plain;
}

// The nearest call at the climb's rung that its variant takes. It has no `holds` if there is none.
static Answer find_call(const Search *search, const Climb *climb) {
  enum { COARSEST = 13 };
  static const int ORDERS[] = {1, -1, 0};
  const Checker *checker = search->checker;
  size_t orders = climb->variables.count > 1 ? COUNT_OF(ORDERS) : 1;
  for (size_t i = 0; i < orders; i++) {
    Shape tried = {0};
    int order = climb->rung % 2 ? -ORDERS[i] : ORDERS[i];
    for (int coarseness = 0; coarseness <= COARSEST; coarseness++) {
      Point point = sized_point(checker->job->arena, climb, order, coarseness);
      if (coarseness && same_variables(point.shape, tried)) continue;
      tried = point.shape;
      Answer answer = ask_guards(checker->job, checker->session, checker->subject, point);
      if (!answer.refusal && has_text(answer.holding, climb->variant)) return with_strides(search, climb, answer);
    }
  }
  return (Answer){0};
}

// Climbing

static const Visit *find_visit(const Checker *checker, Point point) {
  FOR_EACH (visit, checker->visits)
    if (same_point(visit->point, point)) return visit;
  return NULL;
}

static void note_gaps(Job *scratch, void *data) {
  Search *search = data;
  search->has_gaps = false;
  FOR_EACH (tally, search->checker->tallies) {
    bool has_gaps = !tally->runs || gaps_of(scratch->arena, search->checker, tally).count;
    search->has_gaps |= has_gaps || !is_simulated(search->checker->session);
    FOR_EACH (climb, search->climbs)
      if (climb->variant == tally->name) climb->has_gaps = has_gaps;
  }
}

static uint64_t budget_left(const Search *search) {
  uint64_t budget = search->has_gaps ? search->budget : search->budget / SHARE_WITHOUT_GAPS;
  return budget > search->spent ? budget - search->spent : 0;
}

static bool is_past_base(const Climb *climb) {
  FOR_EACH (name, climb->variables) {
    const Variable *base = FIND_NAMED(climb->base.shape, *name);
    if (base && size_at(climb->rung) <= base->value) return false;
  }
  return true;
}

// Whether the call is likely to stay within the budget, and within what the device can run.
static bool is_affordable(const Search *search, const Climb *climb, const Answer *call) {
  const Session *session = search->checker->session;
  double cost = (double)climb->cost * (double)call->bytes / (double)climb->bytes;
  return cost <= (double)budget_left(search) && (!is_simulated(session) || call->bytes <= session->options.size_limit);
}

// Returns whether the climb goes on.
static bool take_step(Search *search, Climb *climb) {
  Checker *checker = search->checker;
  Answer call = find_call(search, climb);
  if (!call.holds) {
    bool has_run = FIND_NAMED(checker->tallies, climb->variant)->runs;
    climb->spent += climb->cost;
    return !has_run || !is_past_base(climb) || ++climb->misses < MOST_MISSES;
  }
  const Visit *visit = find_visit(checker, call.point);
  if (!visit) {
    if (!is_affordable(search, climb, &call)) return false;
    size_t marks = checker->coverage.additions;
    visit = visit_point(checker, call.point);
    search->spent += visit ? visit->cost : checker->session->options.instruction_limit;
    if (checker->coverage.additions != marks) run_scratch(checker->job, note_gaps, search);
  }
  if (!visit) return false;
  climb->misses = 0;
  climb->spent += visit->cost;
  climb->cost = visit->cost;
  climb->bytes = visit->bytes;
  // The next size would come near the limit, or be taken for a hang.
  return visit->dearest < checker->session->options.instruction_limit / 2;
}

static double rank_of(const Climb *climb) {
  double penalty = climb->variables.count > 1 ? JOINT_PENALTY : 1;
  return (double)(climb->spent + climb->cost) * penalty / (climb->has_gaps ? GAP_PRIORITY : 1);
}

static Climb *next_climb(const Search *search) {
  Climb *next = NULL;
  FOR_EACH (climb, search->climbs)
    if (climb->rung < RUNG_COUNT && (!next || rank_of(climb) < rank_of(next))) next = climb;
  return next;
}

void search_sizes(Checker *checker, uint64_t budget) {
  Search search = {checker, .budget = budget};
  FOR_EACH (example_case, checker->subject->cases)
    FOR_EACH (tally, checker->tallies) {
      const Visit *base = find_base(checker, example_case, tally);
      if (base) add_climbs(&search, tally, base);
    }
  run_scratch(checker->job, note_gaps, &search);
  for (Climb *climb; !checker->failures && budget_left(&search) && (climb = next_climb(&search));)
    climb->rung = take_step(&search, climb) ? climb->rung + 1 : RUNG_COUNT;
}
