// Judges one routed row.
#include <float.h>
#include <math.h>
#include <stddef.h>

#include "oracle.h"

static const double KEY_TOLERANCE = 1e-6, WEIGHT_TOLERANCE = 2e-5, LEAST_EXPONENT = -80;

typedef struct {
  double score[MOST_EXPERTS], key[MOST_EXPERTS];
  bool accurate[MOST_EXPERTS]; // Whether a weight made from this score is promised within the tolerance.
  bool available[MOST_EXPERTS];
} Experts;

static double finite_logit(double logit) {
  return isnan(logit) ? -INFINITY : fmin(logit, FLT_MAX);
}

static void find_scores(const Router *router, const RoutedRow *row, Experts *experts) {
  double peak = -FLT_MAX, total = 0;
  for (int expert = 0; expert < router->experts; expert++)
    peak = fmax(peak, finite_logit(row->logits[expert]));
  for (int expert = 0; expert < router->experts; expert++)
    total += exp(finite_logit(row->logits[expert]) - peak);
  for (int expert = 0; expert < router->experts; expert++) {
    double x = finite_logit(row->logits[expert]);
    double score = 1 / (1 + exp(-x));
    if (router->scoring == SOFTMAX) score = total > 0 ? exp(x - peak) / total : 0;
    if (router->scoring == SQRT_SOFTPLUS) score = sqrt(x > 50 ? x : log1p(exp(x)));
    experts->score[expert] = score;
    experts->accurate[expert] = isinf(x) || (router->scoring == SOFTMAX ? x - peak : x) > LEAST_EXPONENT;
    bool biased = router->has_bias && !router->hash && !isnan(row->logits[expert]);
    experts->key[expert] = biased ? score + row->bias[expert] : row->logits[expert];
    experts->available[expert] = true;
  }
}

static bool ranks_above(double key, double other) {
  return !isnan(key) && (isnan(other) || key > other);
}

// Whether the entry at `place` must come before that at `other`.
static bool precedes(const double *keys, int place, int other) {
  return ranks_above(keys[place], keys[other]) || (!ranks_above(keys[other], keys[place]) && place < other);
}

// Equal keys are no near tie: the lowest id settles them.
static bool nearly_ties(double key, double other) {
  return key != other && isfinite(key) && fabs(key - other) < KEY_TOLERANCE * fmax(1, fabs(key));
}

static double group_key(const double *keys, int size, bool has_bias) {
  double best = NAN, second = NAN;
  for (int member = 0; member < size; member++) {
    if (ranks_above(keys[member], best)) {
      second = best;
      best = keys[member];
    } else if (ranks_above(keys[member], second)) {
      second = keys[member];
    }
  }
  if (!has_bias) return best;
  // Keys are fp32, so two large ones overflow.
  double sum = best + second;
  return fabs(sum) > FLT_MAX ? sum * INFINITY : sum;
}

static bool group_is_used(const Router *router, const RoutedRow *row, int group) {
  for (int slot = 0; slot < router->topk; slot++)
    if ((int)row->ids[slot] / (router->experts / router->groups) == group) return true;
  return false;
}

// A group whose fate hangs on a near tie counts as kept if the result uses it.
static void drop_groups(const Router *router, const RoutedRow *row, Experts *experts) {
  int size = router->experts / router->groups;
  double keys[MOST_EXPERTS];
  for (int group = 0; group < router->groups; group++)
    keys[group] = group_key(&experts->key[(ptrdiff_t)group * size], size, router->has_bias);
  for (int group = 0; group < router->groups; group++) {
    int surely_ahead = 0, perhaps_ahead = 0;
    for (int rival = 0; rival < router->groups; rival++) {
      bool near = nearly_ties(keys[group], keys[rival]);
      surely_ahead += !near && precedes(keys, rival, group);
      perhaps_ahead += near;
    }
    bool kept = surely_ahead + perhaps_ahead < router->topk_groups ||
                (surely_ahead < router->topk_groups && group_is_used(router, row, group));
    for (int member = 0; member < size; member++)
      experts->available[group * size + member] = kept;
  }
}

static const char *judge_ranking(const Router *router, const RoutedRow *row, Experts *experts) {
  if (router->groups && router->groups < router->experts) drop_groups(router, row, experts);
  for (int slot = 0; slot < router->topk; slot++) {
    if (row->ids[slot] < 0 || row->ids[slot] >= router->experts) return "an id is out of range";
    int chosen = (int)row->ids[slot];
    if (!experts->available[chosen]) return "an id is repeated, or belongs to a dropped group";
    experts->available[chosen] = false;
    for (int rival = 0; rival < router->experts; rival++) {
      // Without a bias the keys are the logits themselves, and leave no room for rounding.
      bool excused = router->has_bias && nearly_ties(experts->key[chosen], experts->key[rival]);
      if (experts->available[rival] && precedes(experts->key, rival, chosen) && !excused)
        return "a better expert was passed over";
    }
  }
  return NULL;
}

static const char *judge_lookup(const Router *router, const RoutedRow *row) {
  for (int slot = 0; slot < router->topk; slot++) {
    double entry = row->entries[slot];
    if (row->ids[slot] != (entry >= 0 && entry < router->experts ? entry : -1)) return "an id is not the table's";
  }
  return NULL;
}

static const char *judge_weights(const Router *router, const RoutedRow *row, const Experts *experts) {
  double divisor = router->epsilon;
  bool accurate = true;
  for (int slot = 0; slot < router->topk; slot++) {
    if (row->ids[slot] < 0) continue;
    divisor += experts->score[(int)row->ids[slot]];
    accurate &= experts->accurate[(int)row->ids[slot]];
  }
  for (int slot = 0; slot < router->topk; slot++) {
    double expected = row->ids[slot] < 0 ? 0 : experts->score[(int)row->ids[slot]];
    double found = row->weights[slot];
    if (!router->keep_raw) expected = divisor > 0 ? expected / divisor : 0;
    if (!isfinite(found) || found < 0) return "a weight is negative or not finite";
    if (expected == 0 && found != 0) return "a weight should be zero";
    if (accurate && expected >= FLT_MIN &&
        fabs(found - expected * row->scale) > WEIGHT_TOLERANCE * expected * row->scale)
      return "a weight is inaccurate";
  }
  return NULL;
}

const char *judge_route(const Router *router, const RoutedRow *row) {
  for (int slot = 0; slot < router->topk + router->shared_experts; slot++) {
    int shared = slot - router->topk;
    if (row->padding && (row->ids[slot] != -1 || row->weights[slot] != 0)) return "a padded row is not blank";
    if (!row->padding && shared >= 0 &&
        (row->ids[slot] != router->experts + shared || row->weights[slot] != row->shared_weight))
      return "a shared expert's slot is wrong";
  }
  if (row->padding) return NULL;
  Experts experts = {0};
  find_scores(router, row, &experts);
  const char *fault = router->hash ? judge_lookup(router, row) : judge_ranking(router, row, &experts);
  return fault ? fault : judge_weights(router, row, &experts);
}
