// Turns a compiled plan into a bundle's model, with the modules and the callees that its variants use.
#include "build/bundle/bundle.h"
#include "build/stages.h"
#include "support/text.h"

typedef struct {
  Job *job;
  BundleModel model;
  Targets dropped;
  VECTOR(Module *) modules;
  VECTOR(const PlannedKernel *) kernels; // Grows while they are packed, as their callees are met.
} Packer;

static uint32_t target_index(const Packer *packer, const Target *target) {
  return (uint32_t)(FIND_NAMED(packer->model.targets, target->name) - packer->model.targets.items);
}

static BundleLaunch pack_call(Packer *packer, const LoweredLaunch *lowered) {
  BundleLaunch call = lowered->packed;
  while (call.callee < packer->kernels.count && packer->kernels.items[call.callee] != lowered->callee)
    call.callee++;
  if (call.callee == packer->kernels.count) PUSH(packer->job->arena, packer->kernels, lowered->callee);
  return call;
}

static BundleLaunch pack_launch(Packer *packer, const LoweredLaunch *lowered) {
  if (lowered->callee) return pack_call(packer, lowered);
  Arena *arena = packer->job->arena;
  Compilation *compilation = lowered->compilation;
  if (has_target(packer->dropped, compilation->module->target))
    compilation->module = NEW_WITH(arena, Module, compilation->module->packed, compilation->request.target);
  Module *module = compilation->module;
  if (module->index >= packer->modules.count || packer->modules.items[module->index] != module) {
    module->index = (uint32_t)packer->modules.count;
    module->packed.target = target_index(packer, module->target);
    PUSH(arena, packer->modules, module);
    PUSH(arena, packer->model.modules, module->packed);
  }
  BundleLaunch launch = lowered->packed;
  launch.module = module->index;
  launch.threads = (uint32_t)compilation->result.threads;
  launch.shared_bytes = (uint32_t)compilation->result.shared_bytes;
  FOR_EACH (index, compilation->result.parameters)
    PUSH(arena, launch.parameters, lowered->available.items[*index]);
  return launch;
}

static BundleSpecialisation pack_instance(Packer *packer, const PlannedKernel *kernel, const Instance *instance) {
  BundleSpecialisation packed = instance->signature;
  FOR_EACH (candidate, instance->candidates) {
    if (candidate->error || has_target(packer->dropped, candidate->target)) continue;
    if (!is_wanted_on(kernel, candidate->target)) continue;
    if (candidate->stands_in && candidate[-1].error) continue;
    if (!candidate->lowered) fail_internal(packer->job, NOWHERE, "variant '%s' was never compiled", candidate->name);
    BundleVariant variant = candidate->lowered->packed;
    variant.name = candidate->name;
    variant.target = target_index(packer, candidate->target);
    variant.gpu = candidate->gpu;
    variant.note = candidate->note;
    variant.forced_only = candidate->forced_only;
    variant.stands_in = candidate->stands_in;
    FOR_EACH (launch, candidate->lowered->launches)
      PUSH(packer->job->arena, variant.launches, pack_launch(packer, launch));
    PUSH(packer->job->arena, packed.variants, variant);
  }
  return packed;
}

Blob pack_plan(Job *job, Plan *plan) {
  Packer packer = {job, {plan->spec->model, TILECAST_VERSION}, plan->dropped};
  Targets targets = built_targets(job->arena, plan);
  FOR_EACH (each, targets) {
    const Target *target = *each;
    PUSH(job->arena, packer.model.targets,
         (BundleTarget){target->name, (uint32_t)target->capability, target->exact, (uint32_t)target->ptx_version});
  }
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->callee_kind == CALLEE_NONE) PUSH(job->arena, packer.kernels, *kernel);
  }
  for (size_t i = 0; i < packer.kernels.count; i++) {
    const PlannedKernel *kernel = packer.kernels.items[i];
    BundleKernel packed = {kernel->spec->name, kernel->spec->op->name, kernel->hidden};
    // No kernel of a spec can have such a name.
    if (kernel->callee_kind != CALLEE_NONE) packed.name = arena_format(job->arena, "%s#%zu", packed.name, i);
    FOR_EACH (instance, kernel->instances)
      PUSH(job->arena, packed.specialisations, pack_instance(&packer, kernel, *instance));
    PUSH(job->arena, packer.model.kernels, packed);
  }
  return serialise_bundle(job, &packer.model);
}
