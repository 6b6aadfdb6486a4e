// Builds the list of picks greedily.
//
// Each round starts from the smallest point that no pick takes yet, and finds the candidate that is good over the
// largest box around it. Along one axis that gives the fewest ranges. Bounds that exclude no point are dropped, so the
// picks cover every size, and the others move out to where the two neighbouring winners should cross.
#include "tune/choose.h"

#include <math.h>

// Where points differ in nothing that a guard can read, no candidate may be good at all of them.
static const double RELAXATION = 1.01;

typedef struct {
  Arena *arena;
  const Standings *standings;
  double *best;
  size_t *order; // The points that no pick takes yet, smallest first.
  size_t remaining;
  double tolerance;
} Chooser;

static double time_at(const Standings *standings, size_t candidate, size_t point) {
  return standings->times[candidate * standings->point_count + point];
}

static const int64_t *features_at(const Standings *standings, size_t point) {
  return standings->features + point * standings->feature_count;
}

static bool takes(const Standings *standings, Pick pick, size_t point) {
  const int64_t *features = features_at(standings, point);
  for (size_t i = 0; i < standings->feature_count; i++)
    if (features[i] < pick.ranges[i].lowest || features[i] > pick.ranges[i].highest) return false;
  return !isnan(time_at(standings, pick.candidate, point));
}

size_t picked_at(const Standings *standings, Picks picks, size_t point) {
  FOR_EACH (pick, picks)
    if (takes(standings, *pick, point)) return pick->candidate;
  return standings->candidate_count;
}

static bool is_good(const Chooser *chooser, size_t candidate, size_t point) {
  return time_at(chooser->standings, candidate, point) <= chooser->tolerance * chooser->best[point];
}

static bool takes_only_good(const Chooser *chooser, Pick pick) {
  for (size_t i = 0; i < chooser->remaining; i++)
    if (!is_good(chooser, pick.candidate, chooser->order[i]) && takes(chooser->standings, pick, chooser->order[i]))
      return false;
  return true;
}

static void stretch(const Standings *standings, const Range *from, size_t point, Range *to) {
  const int64_t *features = features_at(standings, point);
  for (size_t i = 0; i < standings->feature_count; i++)
    to[i] = (Range){from && from[i].lowest < features[i] ? from[i].lowest : features[i],
                    from && from[i].highest > features[i] ? from[i].highest : features[i]};
}

static void drop_if_needless(const Chooser *chooser, Pick pick, int64_t *bound, int64_t open) {
  int64_t kept = *bound;
  *bound = open;
  if (!takes_only_good(chooser, pick)) *bound = kept;
}

// The largest box around the first remaining point in which the candidate is good. Its ranges are null if there is
// none.
static Pick grow_pick(const Chooser *chooser, size_t candidate) {
  const Standings *standings = chooser->standings;
  if (!is_good(chooser, candidate, chooser->order[0])) return (Pick){0};
  Pick pick = {candidate, NEW_ARRAY(chooser->arena, Range, standings->feature_count)};
  Pick larger = {candidate, NEW_ARRAY(chooser->arena, Range, standings->feature_count)};
  stretch(standings, NULL, chooser->order[0], pick.ranges);
  if (!takes_only_good(chooser, pick)) return (Pick){0};
  for (size_t i = 1; i < chooser->remaining; i++) {
    stretch(standings, pick.ranges, chooser->order[i], larger.ranges);
    if (is_good(chooser, candidate, chooser->order[i]) && takes_only_good(chooser, larger))
      stretch(standings, pick.ranges, chooser->order[i], pick.ranges);
  }
  for (size_t i = standings->feature_count; i--;) {
    drop_if_needless(chooser, pick, &pick.ranges[i].lowest, INT64_MIN);
    drop_if_needless(chooser, pick, &pick.ranges[i].highest, INT64_MAX);
  }
  return pick;
}

typedef struct {
  size_t taken;
  bool reused; // An earlier pick has the same candidate, so this one adds no code.
  double loss;
} Merit;

static Merit merit_of(const Chooser *chooser, Picks earlier, Pick pick) {
  Merit merit = {0};
  for (size_t i = 0; i < chooser->remaining; i++) {
    size_t point = chooser->order[i];
    if (!takes(chooser->standings, pick, point)) continue;
    merit.taken++;
    if (chooser->best[point] > 0)
      merit.loss += time_at(chooser->standings, pick.candidate, point) / chooser->best[point];
  }
  FOR_EACH (other, earlier) merit.reused |= other->candidate == pick.candidate;
  return merit;
}

static bool outranks(Merit first, Merit second) {
  if (first.taken != second.taken) return first.taken > second.taken;
  return first.reused != second.reused ? first.reused : first.loss < second.loss;
}

static Pick next_pick(Chooser *chooser, Picks earlier) {
  size_t count = chooser->standings->candidate_count - chooser->standings->ends_with_default;
  Pick best = {0};
  Merit most = {0};
  for (chooser->tolerance = GOOD_ENOUGH; !best.ranges; chooser->tolerance *= RELAXATION) {
    Pick last = chooser->standings->ends_with_default ? grow_pick(chooser, count) : (Pick){0};
    if (last.ranges && merit_of(chooser, earlier, last).taken == chooser->remaining) return last;
    for (size_t candidate = 0; candidate < count; candidate++) {
      Pick pick = grow_pick(chooser, candidate);
      Merit merit = pick.ranges ? merit_of(chooser, earlier, pick) : (Merit){0};
      if (outranks(merit, most)) best = pick, most = merit;
    }
  }
  return best;
}

static bool comes_before(const Standings *standings, size_t first, size_t second) {
  for (size_t i = 0; i < standings->feature_count; i++)
    if (features_at(standings, first)[i] != features_at(standings, second)[i])
      return features_at(standings, first)[i] < features_at(standings, second)[i];
  return false;
}

static Chooser start_chooser(Arena *arena, const Standings *standings) {
  size_t count = standings->point_count;
  Chooser chooser = {arena, standings, NEW_ARRAY(arena, double, count), NEW_ARRAY(arena, size_t, count), count};
  for (size_t point = 0; point < count; point++) {
    chooser.best[point] = INFINITY;
    for (size_t candidate = 0; candidate < standings->candidate_count; candidate++)
      chooser.best[point] = fmin(chooser.best[point], time_at(standings, candidate, point));
    size_t place = point;
    for (; place && comes_before(standings, point, chooser.order[place - 1]); place--)
      chooser.order[place] = chooser.order[place - 1];
    chooser.order[place] = point;
  }
  return chooser;
}

// Widening

// How far from `inside` to `outside` their two winners should be equally fast, if the logarithm of their ratio is
// linear.
static double crossing(const Standings *standings, size_t own, size_t rival, size_t inside, size_t outside) {
  double near = log(time_at(standings, own, inside) / time_at(standings, rival, inside));
  double far = log(time_at(standings, own, outside) / time_at(standings, rival, outside));
  return isfinite(near) && isfinite(far) && far > near ? fmin(fmax(-near / (far - near), 0), 1) : 0.5;
}

// A round number that lies that far from `from` to `to` on a logarithmic scale, and short of `to`.
static int64_t size_between(int64_t from, int64_t to, double share) {
  if (from <= 0 || to <= 0) return from;
  double size = (double)from * pow((double)to / (double)from, share), step = fmax(1, exp2(floor(log2(size)) - 3));
  int64_t rounded = (int64_t)(round(size / step) * step);
  if (from < to) return rounded < from ? from : rounded >= to ? to - 1 : rounded;
  return rounded > from ? from : rounded <= to ? to + 1 : rounded;
}

static void widen_bound(const Standings *standings, Picks picks, size_t index, size_t feature, bool upper) {
  Pick pick = picks.items[index];
  int64_t *bound = upper ? &pick.ranges[feature].highest : &pick.ranges[feature].lowest, edge = *bound;
  int64_t open = upper ? INT64_MAX : INT64_MIN, nearest = open;
  size_t none = standings->point_count, inside = none, outside = none;
  *bound = open;
  for (size_t point = 0; point < standings->point_count; point++) {
    if (picked_at(standings, (Picks){picks.items, index}, point) < standings->candidate_count ||
        !takes(standings, pick, point))
      continue;
    int64_t size = features_at(standings, point)[feature];
    if (size == edge) inside = point;
    if (upper ? size > edge && size < nearest : size < edge && size > nearest) outside = point, nearest = size;
  }
  *bound = edge;
  if (inside == none || outside == none) return;
  *bound = size_between(edge, nearest,
                        crossing(standings, pick.candidate, picked_at(standings, picks, outside), inside, outside));
}

Picks choose_picks(Arena *arena, const Standings *standings) {
  Chooser chooser = start_chooser(arena, standings);
  Picks picks = {0};
  while (chooser.remaining) {
    Pick pick = next_pick(&chooser, picks);
    PUSH(arena, picks, pick);
    size_t left = 0;
    for (size_t i = 0; i < chooser.remaining; i++)
      if (!takes(standings, pick, chooser.order[i])) chooser.order[left++] = chooser.order[i];
    chooser.remaining = left;
  }
  for (size_t index = 0; index < picks.count; index++)
    for (size_t feature = 0; feature < standings->feature_count; feature++) {
      widen_bound(standings, picks, index, feature, true);
      widen_bound(standings, picks, index, feature, false);
    }
  return picks;
}
