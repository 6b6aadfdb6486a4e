// Lists the points of a subject, and finds the edges of guards by asking the runtime, which costs no device time.
#include "check/points.h"

#include "support/text.h"

enum {
  DENSELY_SCANNED = 66, // Every size below this is tried, which finds divisors. Above it, bounds are bisected.
  LARGEST_SCANNED_POWER = 33,
  LARGEST_REQUIRED_POWER = 20,
  MOST_DENSE_EDGES = 3, // For one variant and variable.
  AWKWARD_SIZE = 37,
  SMALL_SIZE = 128,
  LARGEST_THAT_MUST_RUN = 1024,
  MOST_BOUNDARIES = 4, // Between two shapes.
};

// Selection

static bool names_variant(const char *wanted, const char *name) {
  const char *rest = after_prefix(name, wanted);
  return rest && (!*rest || *rest == '[');
}

bool selects_variant(const Selection *selection, const char *name) {
  FOR_EACH (wanted, selection->variants)
    if (names_variant(*wanted, name)) return true;
  return !selection->variants.count;
}

static void require_name(Job *job, const char *what, const char *name, Strings known) {
  FOR_EACH (each, known)
    if (names_variant(name, *each)) return;
  fail(job, NOWHERE, "no selected kernel has the %s '%s'%s", what, name, did_you_mean(job->arena, name, known));
}

void check_selection(Job *job, const Selection *selection, Subjects subjects) {
  Strings cases = {0}, variables = {0}, variants = {0};
  FOR_EACH (subject, subjects) {
    FOR_EACH (example_case, (*subject)->cases)
      PUSH(job->arena, cases, example_case->name);
    PUSH_ALL(job->arena, variables, (*subject)->variables);
    FOR_EACH (variant, (*subject)->signature->variants)
      PUSH(job->arena, variants, variant->name);
  }
  FOR_EACH (name, selection->cases)
    require_name(job, "case", *name, cases);
  FOR_EACH (choice, selection->shapes)
    require_name(job, "variable", choice->name, variables);
  if (variants.count)
    FOR_EACH (name, selection->variants)
      require_name(job, "variant", *name, variants);
}

static Shapes selected_shapes(Job *job, const Subject *subject, const Selection *selection, Shapes shapes) {
  FOR_EACH (choice, selection->shapes) {
    if (find_name(subject->variables, choice->name) < 0) continue;
    Shapes overrides = {0};
    FOR_EACH (value, choice->values)
      PUSH(job->arena, overrides, shape_with(job->arena, (Shape){0}, choice->name, *value));
    shapes = override_shapes(job, shapes, overrides);
  }
  return shapes;
}

Points declared_points(Job *job, const Subject *subject, const Selection *selection) {
  Points points = {0};
  FOR_EACH (example_case, subject->cases) {
    bool selected = example_case->timed || !selection->timed_only;
    if (selection->cases.count) selected = find_name(selection->cases, example_case->name) >= 0;
    if (!selected) continue;
    Shapes shapes = example_case->shapes;
    if (!example_case->recorded) shapes = selected_shapes(job, subject, selection, shapes);
    FOR_EACH (shape, shapes)
      PUSH(job->arena, points, (Point){example_case, *shape});
  }
  return points;
}

static Example *ask_about(Job *job, const Session *session, const Subject *subject, Point point,
                          Eligibilities *variants, const char **refusal) {
  Example *example =
      example_of_case(job, subject, point.example_case, point.shape, point.placement, session->options.seed);
  if (example) make_extreme(job->arena, example, point.extreme);
  *refusal = example ? query_guards(job, session, example, variants) : NULL;
  return example;
}

Example *example_at(Job *job, const Session *session, const Subject *subject, Point point, Eligibilities *variants) {
  const char *refusal = NULL;
  Example *example = ask_about(job, session, subject, point, variants, &refusal);
  if (refusal && !(point.derived && variants->count))
    fail(job, NOWHERE, "the example '%s' is refused: %s", example_title(job->arena, example), refusal);
  return example && variants->count ? example : NULL;
}

bool same_point(Point first, Point second) {
  return first.example_case == second.example_case && same_variables(first.shape, second.shape) &&
         first.placement.kind == second.placement.kind &&
         (first.placement.kind == PLACEMENT_PLAIN || first.placement.argument == second.placement.argument);
}

typedef struct {
  Arena *arena;
  const Session *session;
  const Subject *subject;
  Answer answer;
} Question;

static void answer_question(Job *scratch, void *data) {
  Question *question = data;
  Answer *answer = &question->answer;
  Eligibilities variants = {0};
  const char *refusal = NULL;
  const Example *example = ask_about(scratch, question->session, question->subject, answer->point, &variants, &refusal);
  if (refusal) {
    answer->refusal = arena_string(question->arena, refusal);
    answer->title = example_title(question->arena, example);
  }
  if (!variants.count) return;
  char *holds = arena_allocate(question->arena, variants.count + 1, 1);
  for (size_t i = 0; i < variants.count; i++) {
    holds[i] = variants.items[i].holds ? 'y' : 'n';
    if (variants.items[i].holds)
      PUSH(question->arena, answer->holding, arena_string(question->arena, variants.items[i].name));
  }
  while (answer->chosen < variants.count && !variants.items[answer->chosen].chosen)
    answer->chosen++;
  answer->holds = holds;
  answer->bytes = example_bytes(example);
}

Answer ask_guards(Job *job, const Session *session, const Subject *subject, Point point) {
  Question question = {job->arena, session, subject, {point}};
  if (point.example_case->recorded) return question.answer; // Nothing in it can be varied.
  const char *error = try_scratch(job, answer_question, &question);
  if (!error) return question.answer;
  const char *title = arena_format(job->arena, "%s %s", point.example_case->name, shape_text(job->arena, point.shape));
  return (Answer){point, title, .refusal = arena_substring(job->arena, error, strcspn(error, "\n"))};
}

// Derived points

typedef struct {
  Job *job;
  const Session *session;
  const Subject *subject;
  Points *points;
  Refusals *refusals; // Null where they do not matter.
  Strings edges;      // Those already found, so that further cases add only their own.
} Explorer;

static Answer ask(const Explorer *explorer, Point point) {
  return ask_guards(explorer->job, explorer->session, explorer->subject, point);
}

static Point resized(const Explorer *explorer, Point point, const char *variable, int64_t size) {
  point.shape = shape_with(explorer->job->arena, point.shape, variable, size);
  return point;
}

// A call that the operator allows and a guard takes must run, unless a size that has been `raised` outgrows a grid or
// a parameter's type. So such a point stays, and fails.
static void add_point_at(Explorer *explorer, Point point, int64_t raised) {
  FOR_EACH (other, *explorer->points)
    if (same_point(*other, point)) return;
  point.derived = true;
  Answer answer = ask(explorer, point);
  bool must_run = explorer->refusals && answer.holding.count && raised <= LARGEST_THAT_MUST_RUN;
  if (answer.holds && (!answer.refusal || must_run))
    PUSH(explorer->job->arena, *explorer->points, point);
  else if (answer.refusal && explorer->refusals)
    PUSH(explorer->job->arena, *explorer->refusals, (Refusal){answer.title, answer.refusal});
}

static void add_point(Explorer *explorer, Point point) {
  add_point_at(explorer, point, 0);
}

static void add_size(Explorer *explorer, Point base, const char *variable, int64_t size) {
  add_point_at(explorer, resized(explorer, base, variable, size), size);
}

// The guard of `variant` differs between `size` - 1 and `size`.
static void add_edge(Explorer *explorer, Point base, const char *variable, size_t variant, int64_t size) {
  const char *edge = arena_format(explorer->job->arena, "%zu %s %lld", variant, variable, (long long)size);
  if (!push_unique(explorer->job->arena, &explorer->edges, edge)) return;
  add_size(explorer, base, variable, size - 1);
  add_size(explorer, base, variable, size);
}

// Midpoints between powers of two stay divisible for as long as they can, so a divisor does not hide a bound.
static int64_t bisect(const Explorer *explorer, Point base, const char *variable, size_t variant, int64_t low,
                      int64_t high, char at_low) {
  while (high - low > 1) {
    int64_t middle = low + (high - low) / 2;
    const char *holds = ask(explorer, resized(explorer, base, variable, middle)).holds;
    char at_middle = holds ? holds[variant] : 'n';
    if (at_middle == at_low)
      low = middle;
    else
      high = middle;
  }
  return high;
}

static void scan_small_sizes(Explorer *explorer, Point base, const char *variable, size_t variant_count) {
  int *found = NEW_ARRAY(explorer->job->arena, int, variant_count);
  const char *before = NULL;
  for (int64_t size = 0; size < DENSELY_SCANNED; size++) {
    const char *holds = ask(explorer, resized(explorer, base, variable, size)).holds;
    for (size_t i = 0; holds && before && i < variant_count; i++)
      if (holds[i] != before[i] && found[i]++ < MOST_DENSE_EDGES) add_edge(explorer, base, variable, i, size);
    before = holds;
  }
}

static void scan_large_sizes(Explorer *explorer, Point base, const char *variable) {
  const char *before = NULL;
  for (int power = 0; power <= LARGEST_SCANNED_POWER; power++) {
    int64_t size = (int64_t)1 << power;
    const char *holds = ask(explorer, resized(explorer, base, variable, size)).holds;
    for (size_t i = 0; holds && before && holds[i]; i++)
      if (holds[i] != before[i])
        add_edge(explorer, base, variable, i, bisect(explorer, base, variable, i, size / 2, size, before[i]));
    // A requirement's bound is an edge too. Those beyond a million only keep sizes within their types.
    const char *served = before && !holds && power <= LARGEST_REQUIRED_POWER ? strchr(before, 'y') : NULL;
    if (served) {
      size_t variant = served - before;
      add_edge(explorer, base, variable, variant, bisect(explorer, base, variable, variant, size / 2, size, 'y'));
    }
    before = holds;
  }
}

Strings varied_variables(Arena *arena, Point point) {
  return point.example_case->vary ? point.example_case->varied : NAMES_OF(arena, point.shape);
}

// Where several sizes are large, no call that changes one of them is small.
static void add_small_point(Explorer *explorer, Point point, Strings variables) {
  FOR_EACH (name, variables) {
    const Variable *variable = FIND_NAMED(point.shape, *name);
    if (variable && variable->value > SMALL_SIZE) point = resized(explorer, point, *name, SMALL_SIZE);
  }
  add_point(explorer, point);
}

// Starts from the case's smallest call, since its other variables keep their values.
static void add_sizes(Explorer *explorer, const Case *example_case, size_t declared, bool first) {
  Answer base = {0};
  for (size_t i = 0; i < declared; i++) {
    if (explorer->points->items[i].example_case != example_case) continue;
    Answer answer = ask(explorer, explorer->points->items[i]);
    if (answer.holds && !answer.refusal && (!base.holds || answer.bytes < base.bytes)) base = answer;
  }
  if (!base.holds) return;
  Strings variables = varied_variables(explorer->job->arena, base.point);
  if (first && base.bytes > explorer->session->options.size_limit) add_small_point(explorer, base.point, variables);
  FOR_EACH (variable, variables) {
    add_size(explorer, base.point, *variable, 0);
    if (first) add_size(explorer, base.point, *variable, 2);
    if (first) add_size(explorer, base.point, *variable, AWKWARD_SIZE);
    scan_small_sizes(explorer, base.point, *variable, strlen(base.holds));
    scan_large_sizes(explorer, base.point, *variable);
  }
}

bool is_trivial(Shape shape) {
  FOR_EACH (variable, shape)
    if (variable->value < 2) return true;
  return false;
}

// Strides matter only with several rows.
static bool is_better_base(const Answer *answer, const Answer *best) {
  if (!best) return true;
  if (is_trivial(answer->point.shape) != is_trivial(best->point.shape)) return is_trivial(best->point.shape);
  return answer->bytes < best->bytes;
}

bool can_place(const Subject *subject, PlacementKind kind) {
  FOR_EACH (argument, subject->signature->arguments) {
    if (is_scalar_kind(argument->kind)) continue;
    bool has_rows = argument->any_rank || argument->axes.count > 1;
    if (kind == PLACEMENT_TRANSPOSED && argument->strides == STRIDES_ANY) return true;
    if (kind == PLACEMENT_UNEVEN && argument->strides != STRIDES_CONTIGUOUS && has_rows) return true;
  }
  return kind < PLACEMENT_UNEVEN;
}

static void add_placements_of(Explorer *explorer, const Answer *base) {
  const BundleSpecialisation *signature = explorer->subject->signature;
  for (PlacementKind kind = PLACEMENT_MISALIGNED; kind < PLACEMENT_COUNT; kind++) {
    Point point = base->point;
    point.placement = (Placement){kind, EVERY_ARGUMENT};
    if (!can_place(explorer->subject, kind)) continue;
    add_point(explorer, point);
    // Where that takes a variant out, one argument alone may not, and then its code must cope.
    const char *all = ask(explorer, point).holds;
    for (int i = 0; i < (int)signature->arguments.count && (!all || !same_text(all, base->holds)); i++) {
      const BundleArgument *argument = &signature->arguments.items[i];
      if (is_scalar_kind(argument->kind)) continue;
      if (argument->presence == TILECAST_UNUSED ||
          (kind >= PLACEMENT_ODD_ROWS && !argument->any_rank && argument->axes.count < 2))
        continue;
      point.placement.argument = i;
      const char *one = ask(explorer, point).holds;
      if (one && (!all || !same_text(one, all))) add_point(explorer, point);
    }
  }
}

// Each variant's smallest call is placed in every way.
static void add_placements(Explorer *explorer) {
  size_t count = explorer->points->count, variant_count = 0;
  Answer *answers = NEW_ARRAY(explorer->job->arena, Answer, count);
  for (size_t i = 0; i < count; i++) {
    answers[i] = ask(explorer, explorer->points->items[i]);
    if (answers[i].holds) variant_count = strlen(answers[i].holds);
  }
  bool *placed = NEW_ARRAY(explorer->job->arena, bool, count);
  for (size_t variant = 0; variant < variant_count; variant++) {
    const Answer *best = NULL;
    for (size_t i = 0; i < count; i++)
      if (answers[i].holds && answers[i].holds[variant] == 'y' && is_better_base(&answers[i], best)) best = &answers[i];
    if (!best || placed[best - answers]) continue;
    placed[best - answers] = true;
    add_placements_of(explorer, best);
  }
}

void add_derived_points(Job *job, const Session *session, const Subject *subject, Points *points, Refusals *refusals) {
  Explorer explorer = {job, session, subject, points, refusals};
  size_t declared = points->count;
  FOR_EACH (example_case, subject->cases)
    add_sizes(&explorer, example_case, declared, points->count == declared);
  add_placements(&explorer);
}

// Dispatch boundaries

// The least value above the point's own that the variable has among points that are otherwise the same.
static int64_t next_size(const Explorer *explorer, Points points, Point point, const Variable *variable) {
  int64_t next = variable->value;
  FOR_EACH (other, points) {
    const Variable *larger = FIND_NAMED(other->shape, variable->name);
    if (other->example_case != point.example_case || !larger || larger->value <= variable->value) continue;
    if (same_variables(resized(explorer, point, variable->name, larger->value).shape, other->shape) &&
        (next == variable->value || larger->value < next))
      next = larger->value;
  }
  return next;
}

// Adds each last size, from the point's own up to `end`, before dispatch takes another variant.
static void add_boundaries(Explorer *explorer, Point point, const Variable *variable, int64_t end) {
  Answer last = ask(explorer, resized(explorer, point, variable->name, end));
  int64_t low = variable->value;
  for (int found = 0; found < MOST_BOUNDARIES && low < end && last.holds; found++, low++) {
    Answer first = ask(explorer, resized(explorer, point, variable->name, low));
    if (!first.holds || first.chosen == last.chosen) return;
    for (int64_t high = end; high - low > 1;) {
      int64_t middle = low + (high - low) / 2;
      Answer answer = ask(explorer, resized(explorer, point, variable->name, middle));
      if (answer.holds && answer.chosen == first.chosen)
        low = middle;
      else
        high = middle;
    }
    add_point(explorer, resized(explorer, point, variable->name, low));
  }
}

Points with_dispatch_boundaries(Job *job, const Session *session, const Subject *subject, Points points) {
  Points all = {0};
  Explorer explorer = {job, session, subject, &all};
  FOR_EACH (point, points) {
    PUSH(job->arena, all, *point);
    Strings varied = varied_variables(job->arena, *point);
    FOR_EACH (variable, point->shape)
      if (variable->value >= 0 && find_name(varied, variable->name) >= 0)
        add_boundaries(&explorer, *point, variable, next_size(&explorer, points, *point, variable));
  }
  return all;
}
