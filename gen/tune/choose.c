// Builds the list of picks greedily.
//
// Each round starts from the smallest point that no pick takes yet, and finds the candidate that is good over the
// largest box around it. Along one axis that gives the fewest ranges. Bounds that exclude no point are dropped, so the
// picks cover every size, and the others move out to where the two neighbouring winners should cross.
//
//   tokens    1   16   256   4096
//   A         1    1     8     64       A where tokens <= 32
//   B         2    2     1      2       else B
#include "tune/choose.h"

#include <math.h>

// Where points differ in nothing that a guard can read, no candidate may be good at all of them.
static const double RELAXATION = 1.01;

typedef struct {
  Arena *arena;
  const TimeTable *table;
  double *best;
  size_t *order; // The points that no pick takes yet, smallest first.
  size_t remaining;
  double tolerance;
} Chooser;

static double time_at(const TimeTable *table, size_t candidate, size_t point) {
  return table->times[candidate * table->point_count + point];
}

static const int64_t *features_at(const TimeTable *table, size_t point) {
  return table->features + point * table->feature_count;
}

static bool takes(const TimeTable *table, Pick pick, size_t point) {
  const int64_t *features = features_at(table, point);
  for (size_t i = 0; i < table->feature_count; i++)
    if (features[i] < pick.ranges[i].lowest || features[i] > pick.ranges[i].highest) return false;
  return !isnan(time_at(table, pick.candidate, point));
}

size_t picked_at(const TimeTable *table, Picks picks, size_t point) {
  FOR_EACH (pick, picks)
    if (takes(table, *pick, point)) return pick->candidate;
  return table->candidate_count;
}

static bool is_good(const Chooser *chooser, size_t candidate, size_t point) {
  return time_at(chooser->table, candidate, point) <= chooser->tolerance * chooser->best[point];
}

static bool takes_only_good(const Chooser *chooser, Pick pick) {
  for (size_t i = 0; i < chooser->remaining; i++)
    if (!is_good(chooser, pick.candidate, chooser->order[i]) && takes(chooser->table, pick, chooser->order[i]))
      return false;
  return true;
}

// The smallest box that holds the point and `from`, which may be null.
static void stretch(const TimeTable *table, const Range *from, size_t point, Range *to) {
  const int64_t *features = features_at(table, point);
  for (size_t i = 0; i < table->feature_count; i++) {
    Range range = {features[i], features[i]};
    if (from && from[i].lowest < range.lowest) range.lowest = from[i].lowest;
    if (from && from[i].highest > range.highest) range.highest = from[i].highest;
    to[i] = range;
  }
}

static void drop_if_needless(const Chooser *chooser, Pick pick, int64_t *bound, int64_t open) {
  int64_t kept = *bound;
  *bound = open;
  if (!takes_only_good(chooser, pick)) *bound = kept;
}

// The largest box around the first remaining point in which the candidate is good. Its ranges are null if there is
// none.
static Pick grow_pick(const Chooser *chooser, size_t candidate) {
  const TimeTable *table = chooser->table;
  if (!is_good(chooser, candidate, chooser->order[0])) return (Pick){0};
  Pick pick = {candidate, NEW_ARRAY(chooser->arena, Range, table->feature_count)};
  Pick larger = {candidate, NEW_ARRAY(chooser->arena, Range, table->feature_count)};
  stretch(table, NULL, chooser->order[0], pick.ranges);
  if (!takes_only_good(chooser, pick)) return (Pick){0};
  for (size_t i = 1; i < chooser->remaining; i++) {
    stretch(table, pick.ranges, chooser->order[i], larger.ranges);
    if (is_good(chooser, candidate, chooser->order[i]) && takes_only_good(chooser, larger))
      stretch(table, pick.ranges, chooser->order[i], pick.ranges);
  }
  for (size_t i = table->feature_count; i--;) {
    drop_if_needless(chooser, pick, &pick.ranges[i].lowest, INT64_MIN);
    drop_if_needless(chooser, pick, &pick.ranges[i].highest, INT64_MAX);
  }
  return pick;
}

typedef struct {
  size_t taken;
  bool reused; // An earlier pick has the same candidate, so this one adds no code.
  double loss;
} Score;

static Score score_of(const Chooser *chooser, Picks earlier, Pick pick) {
  Score score = {0};
  for (size_t i = 0; i < chooser->remaining; i++) {
    size_t point = chooser->order[i];
    if (!takes(chooser->table, pick, point)) continue;
    score.taken++;
    if (chooser->best[point] > 0) score.loss += time_at(chooser->table, pick.candidate, point) / chooser->best[point];
  }
  FOR_EACH (other, earlier)
    score.reused |= other->candidate == pick.candidate;
  return score;
}

static bool is_better(Score first, Score second) {
  if (first.taken != second.taken) return first.taken > second.taken;
  return first.reused != second.reused ? first.reused : first.loss < second.loss;
}

static Pick next_pick(Chooser *chooser, Picks earlier) {
  size_t count = chooser->table->candidate_count - chooser->table->ends_with_default;
  Pick best = {0};
  Score most = {0};
  for (chooser->tolerance = GOOD_ENOUGH; !best.ranges; chooser->tolerance *= RELAXATION) {
    Pick last = chooser->table->ends_with_default ? grow_pick(chooser, count) : (Pick){0};
    if (last.ranges && score_of(chooser, earlier, last).taken == chooser->remaining) return last;
    for (size_t candidate = 0; candidate < count; candidate++) {
      Pick pick = grow_pick(chooser, candidate);
      Score score = pick.ranges ? score_of(chooser, earlier, pick) : (Score){0};
      if (is_better(score, most)) {
        best = pick;
        most = score;
      }
    }
  }
  return best;
}

static bool comes_before(const TimeTable *table, size_t first, size_t second) {
  for (size_t i = 0; i < table->feature_count; i++)
    if (features_at(table, first)[i] != features_at(table, second)[i])
      return features_at(table, first)[i] < features_at(table, second)[i];
  return false;
}

static Chooser start_chooser(Arena *arena, const TimeTable *table) {
  size_t count = table->point_count;
  Chooser chooser = {arena, table, NEW_ARRAY(arena, double, count), NEW_ARRAY(arena, size_t, count), count};
  for (size_t point = 0; point < count; point++) {
    chooser.best[point] = INFINITY;
    for (size_t candidate = 0; candidate < table->candidate_count; candidate++)
      chooser.best[point] = fmin(chooser.best[point], time_at(table, candidate, point));
    size_t place = point;
    for (; place && comes_before(table, point, chooser.order[place - 1]); place--)
      chooser.order[place] = chooser.order[place - 1];
    chooser.order[place] = point;
  }
  return chooser;
}

// Widening

// How far from `inside` to `outside` their two winners should be equally fast, if the logarithm of their ratio is
// linear.
static double crossing(const TimeTable *table, size_t own, size_t other, size_t inside, size_t outside) {
  double near = log(time_at(table, own, inside) / time_at(table, other, inside));
  double far = log(time_at(table, own, outside) / time_at(table, other, outside));
  return isfinite(near) && isfinite(far) && far > near ? fmin(fmax(-near / (far - near), 0), 1) : 0.5;
}

// A round number that lies that far from `from` to `to` on a logarithmic scale, and short of `to`. It keeps four
// significant bits: half way from 1024 to 8192 is 2896, which becomes 11 * 256 = 2816.
static int64_t size_between(int64_t from, int64_t to, double share) {
  if (from <= 0 || to <= 0) return from;
  double size = (double)from * pow((double)to / (double)from, share);
  double step = fmax(1, exp2(floor(log2(size)) - 3));
  int64_t rounded = (int64_t)(round(size / step) * step);
  int64_t lowest = from < to ? from : to + 1;
  int64_t highest = from < to ? to - 1 : from;
  if (rounded < lowest) return lowest;
  return rounded > highest ? highest : rounded;
}

static void widen_bound(const TimeTable *table, Picks picks, size_t index, size_t feature, bool upper) {
  Pick pick = picks.items[index];
  int64_t *bound = upper ? &pick.ranges[feature].highest : &pick.ranges[feature].lowest;
  int64_t edge = *bound;
  int64_t open = upper ? INT64_MAX : INT64_MIN;
  int64_t nearest = open;
  size_t none = table->point_count, inside = none, outside = none;
  *bound = open;
  for (size_t point = 0; point < table->point_count; point++) {
    if (picked_at(table, (Picks){picks.items, index}, point) < table->candidate_count || !takes(table, pick, point))
      continue;
    int64_t size = features_at(table, point)[feature];
    if (size == edge) inside = point;
    bool is_outside = upper ? size > edge : size < edge;
    bool is_nearer = upper ? size < nearest : size > nearest;
    if (is_outside && is_nearer) {
      outside = point;
      nearest = size;
    }
  }
  *bound = edge;
  if (inside == none || outside == none) return;
  *bound =
      size_between(edge, nearest, crossing(table, pick.candidate, picked_at(table, picks, outside), inside, outside));
}

Picks choose_picks(Arena *arena, const TimeTable *table) {
  Chooser chooser = start_chooser(arena, table);
  Picks picks = {0};
  while (chooser.remaining) {
    Pick pick = next_pick(&chooser, picks);
    PUSH(arena, picks, pick);
    size_t left = 0;
    for (size_t i = 0; i < chooser.remaining; i++)
      if (!takes(table, pick, chooser.order[i])) chooser.order[left++] = chooser.order[i];
    chooser.remaining = left;
  }
  for (size_t index = 0; index < picks.count; index++)
    for (size_t feature = 0; feature < table->feature_count; feature++) {
      widen_bound(table, picks, index, feature, true);
      widen_bound(table, picks, index, feature, false);
    }
  return picks;
}
