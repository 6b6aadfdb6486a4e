// Lets targets share compilations and modules, so that a further target costs only what differs on it.
//
// The compiler reports what it asked about a target. Another that answers alike would get the same code, and takes it.
#include "build/stages.h"

static bool can_borrow(const Compilation *compilation, const Compilation *lender) {
  if (!lender->done || lender->error) return false;
  const Target *target = compilation->request.target;
  return lender->result.shared_bytes <= target->shared_limit &&
         answers_alike(target, lender->request.target, lender->result.asked);
}

bool borrow_result(Job *job, Compilation *compilation) {
  for (const Compilation *lender = compilation->sibling; lender; lender = lender->sibling) {
    if (!can_borrow(compilation, lender)) continue;
    compilation->result = lender->result;
    compilation->result.ptx = ptx_for_target(job->arena, &lender->result, compilation->request.target);
    compilation->done = true;
    return true;
  }
  return false;
}

bool awaits_sibling(const Compilation *compilation) {
  for (const Compilation *other = compilation->sibling; other; other = other->sibling)
    if (!other->done && other->request.target->base == compilation->request.target->base) return true;
  return false;
}

// A GPU of capability 90 takes sm_90a, so sm_90 serves only later ones, which cannot load its cubins.
bool is_left_to_driver(const Plan *plan, const Target *target) {
  bool has_exact_twin = false;
  FOR_EACH (other, plan->targets)
    has_exact_twin |= *other != target && (*other)->exact && (*other)->capability == target->capability;
  return is_implied(plan, target) && (has_exact_twin || !plan->ptxas);
}

// PTX also runs on later GPUs, but a cubin only within its major version.
static bool can_serve(const Plan *plan, const Target *owner, const Target *target) {
  if (owner == target) return true;
  if (owner->exact || owner->capability > target->capability) return false;
  if (is_implied(plan, owner) && !is_implied(plan, target)) return false;
  return owner->capability / 10 == target->capability / 10 || is_left_to_driver(plan, target);
}

Module *find_module(Job *job, Plan *plan, const Compilation *compilation) {
  const CompiledKernel *result = &compilation->result;
  const Target *target = compilation->request.target;
  void **slot = name_slot(job, &plan->known, ptx_body(result->ptx));
  for (Module *module = *slot; module; module = module->same_body)
    if (can_serve(plan, module->target, target)) return module;
  BundleModule packed = {.entry = result->entry, .ptx = {result->ptx, strlen(result->ptx)}};
  *slot = NEW_WITH(job->arena, Module, packed, target, .same_body = *slot);
  return *slot;
}
