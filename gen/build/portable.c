// Builds a variant once more, with smaller clusters, for a GPU or a part of one that cannot schedule its own.
//
//   spread                            blocks: min(cdiv(row_bytes, 16384), cluster_limit()) is 16
//   spread[portable_clusters=true]    cluster_limit() is 8, and so is `blocks`
#include "build/stages.h"

bool make_portable(Job *job, const Instance *instance, const Candidate *original, Candidate *portable) {
  if (largest_cluster(job, instance, original) <= PORTABLE_CLUSTER) return false;
  Settings settings = {0};
  PUSH_ALL(job->arena, settings, original->settings);
  PUSH(job->arena, settings, (Setting){PORTABLE_AXIS, {CONSTANT_BOOL, .integer = true}});
  if (pin_candidate(job, instance, original->target, original->variant, settings, portable)) return false;
  return largest_cluster(job, instance, portable) <= PORTABLE_CLUSTER;
}

static void add_instance_stand_ins(Job *job, Instance *instance) {
  Candidates all = {0};
  FOR_EACH (original, instance->candidates) {
    PUSH(job->arena, all, *original);
    Candidate portable;
    if (original->error || original->forced_only || original->variant->reference) continue;
    if (!make_portable(job, instance, original, &portable)) continue;
    portable.name = candidate_name(job->arena, &portable);
    portable.extra_guard = original->extra_guard;
    portable.gpu = original->gpu;
    portable.may_fail = true;
    portable.stands_in = true;
    PUSH(job->arena, all, portable);
  }
  instance->candidates = all;
}

// A pinned callee keeps its one candidate. Where that cannot run, its caller's next variant takes the call.
void add_stand_ins(Job *job, Plan *plan) {
  plan_callees(job, plan);
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->callee_kind == CALLEE_PINNED) continue;
    FOR_EACH (instance, (*kernel)->instances)
      add_instance_stand_ins(job, *instance);
  }
}
