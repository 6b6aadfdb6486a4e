// Lists the points of a subject, and finds the edges of guards by asking the runtime, which costs no device time.
#include "check/points.h"

#include "support/text.h"

enum {
  DENSELY_SCANNED = 66, // Every size below this is tried, which finds divisors. Above it, bounds are bisected.
  LARGEST_SCANNED_POWER = 33,
  MOST_DENSE_EDGES = 3, // For one variant and variable.
  AWKWARD_SIZE = 37,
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

Example *example_at(Job *job, const Session *session, const Subject *subject, Point point, Eligibilities *variants) {
  Example *example =
      example_of_case(job, subject, point.example_case, point.shape, point.placement, session->options.seed);
  const char *refusal = example ? query_guards(job, session, example, variants) : NULL;
  if (refusal) fail(job, NOWHERE, "the example '%s' is refused: %s", example_title(job->arena, example), refusal);
  return example && variants->count ? example : NULL;
}

// Derived points

typedef struct {
  Job *job;
  const Session *session;
  const Subject *subject;
  Points *points;
  Strings edges; // Those already found, so that further cases add only their own.
} Explorer;

// What the guards say at one point. `holds` has one character for each variant, and is null if there is no such call.
typedef struct {
  const Explorer *explorer;
  Point point;
  const char *holds;
  size_t chosen, bytes;
} Answer;

static void ask_guards(Job *scratch, void *data) {
  Answer *answer = data;
  const Explorer *explorer = answer->explorer;
  Eligibilities variants = {0};
  const Example *example = example_at(scratch, explorer->session, explorer->subject, answer->point, &variants);
  if (!example) return;
  char *holds = arena_allocate(explorer->job->arena, variants.count + 1, 1);
  for (size_t i = 0; i < variants.count; i++)
    holds[i] = variants.items[i].holds ? 'y' : 'n';
  while (answer->chosen < variants.count && !variants.items[answer->chosen].chosen)
    answer->chosen++;
  answer->holds = holds;
  answer->bytes = example_bytes(example);
}

static Answer ask(const Explorer *explorer, Point point) {
  Answer answer = {explorer, point};
  if (point.example_case->recorded) return answer; // Nothing in it can be varied.
  try_scratch(explorer->job, ask_guards, &answer);
  return answer;
}

static Point resized(const Explorer *explorer, Point point, const char *variable, int64_t size) {
  point.shape = shape_with(explorer->job->arena, point.shape, variable, size);
  return point;
}

static void add_point(Explorer *explorer, Point point) {
  FOR_EACH (other, *explorer->points)
    if (other->example_case == point.example_case && same_variables(other->shape, point.shape) &&
        other->placement.kind == point.placement.kind && other->placement.argument == point.placement.argument)
      return;
  point.derived = true;
  if (ask(explorer, point).holds) PUSH(explorer->job->arena, *explorer->points, point);
}

// The guard of `variant` differs between `size` - 1 and `size`.
static void add_edge(Explorer *explorer, Point base, const char *variable, size_t variant, int64_t size) {
  const char *edge = arena_format(explorer->job->arena, "%zu %s %lld", variant, variable, (long long)size);
  if (!push_unique(explorer->job->arena, &explorer->edges, edge)) return;
  add_point(explorer, resized(explorer, base, variable, size - 1));
  add_point(explorer, resized(explorer, base, variable, size));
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
    before = holds;
  }
}

static Strings varied_variables(Arena *arena, Point point) {
  return point.example_case->vary ? point.example_case->varied : NAMES_OF(arena, point.shape);
}

// Starts from the case's smallest call, since its other variables keep their values.
static void add_sizes(Explorer *explorer, const Case *example_case, size_t declared, bool first) {
  Answer base = {0};
  for (size_t i = 0; i < declared; i++) {
    if (explorer->points->items[i].example_case != example_case) continue;
    Answer answer = ask(explorer, explorer->points->items[i]);
    if (answer.holds && (!base.holds || answer.bytes < base.bytes)) base = answer;
  }
  if (!base.holds) return;
  Strings variables = varied_variables(explorer->job->arena, base.point);
  FOR_EACH (variable, variables) {
    add_point(explorer, resized(explorer, base.point, *variable, 0));
    if (first) add_point(explorer, resized(explorer, base.point, *variable, 2));
    if (first) add_point(explorer, resized(explorer, base.point, *variable, AWKWARD_SIZE));
    scan_small_sizes(explorer, base.point, *variable, strlen(base.holds));
    scan_large_sizes(explorer, base.point, *variable);
  }
}

static bool is_trivial(Point point) {
  FOR_EACH (variable, point.shape)
    if (variable->value < 2) return true;
  return false;
}

// Strides matter only with several rows.
static bool is_better_base(const Answer *answer, const Answer *best) {
  if (!best) return true;
  if (is_trivial(answer->point) != is_trivial(best->point)) return is_trivial(best->point);
  return answer->bytes < best->bytes;
}

static void add_placements_of(Explorer *explorer, const Answer *base) {
  const BundleSpecialisation *signature = explorer->subject->signature;
  bool any_strides = false;
  FOR_EACH (argument, signature->arguments)
    any_strides |= argument->strides == STRIDES_ANY;
  for (PlacementKind kind = PLACEMENT_MISALIGNED; kind < PLACEMENT_COUNT; kind++) {
    Point point = base->point;
    point.placement = (Placement){kind, EVERY_ARGUMENT};
    if (kind == PLACEMENT_TRANSPOSED && !any_strides) continue;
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

void add_derived_points(Job *job, const Session *session, const Subject *subject, Points *points) {
  Explorer explorer = {job, session, subject, points};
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
