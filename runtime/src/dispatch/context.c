// Settles what a bundle can run in one context, and loads it there. All of this is off the path of a warm launch.
#include "common/targets.h"
#include "dispatch/open_bundle.h"

#include <stdlib.h>
#include <string.h>

tilecast_status start_driver(tilecast_bundle *bundle) {
  Driver *driver, *none = NULL;
  TRY(cuda_driver_create(&driver));
  if (!atomic_compare_exchange_strong(&bundle->driver, &none, driver)) free(driver);
  return TILECAST_OK;
}

static tilecast_status pick_target(const tilecast_bundle *bundle, Context *context) {
  Message offered = {0};
  int64_t best_fit = 0;
  FOR_ITEMS (target, bundle->model.targets) {
    if (bundle->forced_target && target != bundle->forced_target) continue;
    message_add(&offered, "%s%s", offered.size ? ", " : "", target->name);
    int64_t fit = target_fit(target->capability, target->exact, context->gpu.capability);
    if (fit <= best_fit) continue;
    best_fit = fit;
    context->target = target;
  }
  if (context->target) return TILECAST_OK;
  return REFUSE(
      TILECAST_ERROR_UNSUPPORTED, "the GPU (%s, sm_%d) cannot run code for %s; %s", context->gpu.name,
      context->gpu.capability, offered.text,
      bundle->forced_target
          ? "force another target, or none"
          : "add a target that is no newer than the GPU, and has no 'a', to the spec's targets and build again");
}

uint32_t variant_shared_bytes(const BundleVariant *variant) {
  uint32_t most = 0;
  FOR_ITEMS (launch, variant->launches)
    most = launch->shared_bytes > most ? launch->shared_bytes : most;
  return most;
}

uint32_t variant_cluster(const BundleVariant *variant) {
  uint32_t most = 1;
  FOR_ITEMS (launch, variant->launches)
    most = launch->cluster > most ? launch->cluster : most;
  return most;
}

static size_t common_start(const char *first, const char *second) {
  size_t length = 0;
  while (first[length] && first[length] == second[length])
    length++;
  return length;
}

// The GPU model whose tuned variants this context takes, or null. Without any of its own, it takes those of the first
// model whose name is nearest: an "NVIDIA H200 NVL" prefers "NVIDIA H200" to "NVIDIA H100 80GB HBM3".
static const char *tuned_model(const Context *context, const BundleSpecialisation *specialisation, uint32_t target) {
  const char *name = context->gpu.stands_for ? context->gpu.stands_for : context->gpu.name;
  const char *nearest = NULL;
  FOR_ITEMS (variant, specialisation->variants) {
    if (variant->target != target || !variant->gpu) continue;
    if (strcmp(variant->gpu, context->gpu.name) == 0 || strcmp(variant->gpu, name) == 0) return variant->gpu;
    if (strcmp(variant->gpu, SIMULATOR_NAME) == 0) continue;
    if (!nearest || common_start(variant->gpu, name) > common_start(nearest, name)) nearest = variant->gpu;
  }
  return context->target->capability == (uint32_t)context->gpu.capability ? nearest : NULL;
}

static VariantReadiness first_readiness(const Gpu *gpu, const BundleVariant *variant, uint32_t target) {
  if (variant->target != target) return VARIANT_OTHER_TARGET;
  if (variant_shared_bytes(variant) > (uint32_t)gpu->shared_limit) return VARIANT_TOO_MUCH_SHARED;
  if (variant_cluster(variant) > (uint32_t)limits_of(gpu->capability)->cluster_limit) return VARIANT_UNSCHEDULABLE;
  return VARIANT_UNLOADED;
}

static void offer_variants(Context *context, const BundleSpecialisation *specialisation, uint32_t target) {
  const char *model = tuned_model(context, specialisation, target);
  VariantState *state = &context->variants[specialisation->first_variant];
  FOR_ITEMS (variant, specialisation->variants) {
    state->readiness = first_readiness(&context->gpu, variant, target);
    state->offered = variant->target == target && !variant->forced_only &&
                     (!variant->gpu || (model && strcmp(variant->gpu, model) == 0));
    state++;
  }
}

// A reference is a fallback if the operator has other variants, unless a tuning chose it.
static void watch_fallbacks(Context *context, const BundleSpecialisation *specialisation) {
  VariantState *state = &context->variants[specialisation->first_variant];
  bool has_others = false;
  FOR_ITEMS (variant, specialisation->variants) {
    has_others |= state->offered && !variant->reference;
    state->is_watched = variant->reference && !variant->gpu && (has_others || (variant->note && *variant->note));
    state++;
  }
}

static tilecast_status link_context(tilecast_bundle *bundle, uint64_t id, Context **result) {
  for (*result = bundle->contexts; *result; *result = (*result)->next)
    if ((*result)->gpu.context_id == id) return TILECAST_OK;
  const BundleModel *model = &bundle->model;
  Context draft = {bundle->contexts};
  TRY(bundle->driver->describe(bundle->driver, &draft.gpu));
  draft.gpu.context_id = id;
  TRY(pick_target(bundle, &draft));
  draft.may_depend = target_supports(limits_of(draft.target->capability), FEATURE_DEPENDENT_LAUNCH);
  draft.variants = pool_allocate(&bundle->pool, model->variant_count, sizeof *draft.variants);
  draft.functions = pool_allocate(&bundle->pool, model->modules.count, sizeof *draft.functions);
  *result = pool_allocate(&bundle->pool, 1, sizeof draft);
  if (!draft.variants || !draft.functions || !*result) return REFUSE_NO_MEMORY();
  bool watches = bundle->strict || (bundle->warn && !bundle->simulated);
  FOR_ITEMS (kernel, model->kernels)
    FOR_ITEMS (specialisation, kernel->specialisations) {
      offer_variants(&draft, specialisation, (uint32_t)(draft.target - model->targets.items));
      if (watches && (!kernel->hidden || kernel->is_callee)) watch_fallbacks(&draft, specialisation);
    }
  bundle->contexts = memcpy(*result, &draft, sizeof draft);
  return TILECAST_OK;
}

tilecast_status add_context(tilecast_bundle *bundle, uint64_t id, void *of_stream, Context **context) {
  pthread_mutex_lock(&bundle->lock);
  Driver *driver = bundle->driver;
  void *previous = driver->switch_context(driver, of_stream);
  tilecast_status status = link_context(bundle, id, context);
  driver->switch_context(driver, previous);
  pthread_mutex_unlock(&bundle->lock);
  return status;
}

static tilecast_status load_launches(const tilecast_bundle *bundle, Context *context, const BundleVariant *variant,
                                     VariantState *state) {
  Driver *driver = bundle->driver;
  bool schedulable = true;
  FOR_ITEMS (launch, variant->launches) {
    if (launch->is_call) continue;
    const BundleModule *module = &bundle->model.modules.items[launch->module];
    Function *function = &context->functions[launch->module];
    const BundleTarget *target = &bundle->model.targets.items[module->target];
    // Machine code runs only within its major version.
    bool native = !bundle->ptx_only && target->capability / 10 == (uint32_t)context->gpu.capability / 10;
    if (!function->module) TRY(driver->load(driver, module, target, native && module->cubin.size, function));
    TRY(driver->configure(driver, function, launch, &schedulable));
    if (!schedulable) break;
  }
  state->readiness = schedulable ? VARIANT_READY : VARIANT_UNSCHEDULABLE;
  return TILECAST_OK;
}

tilecast_status load_variant(const tilecast_kernel *kernel, Context *context, const BundleVariant *variant,
                             VariantState *state) {
  pthread_mutex_lock(&kernel->bundle->lock);
  Driver *driver = kernel->bundle->driver;
  void *previous = driver->switch_context(driver, context->gpu.context);
  tilecast_status status =
      state->readiness == VARIANT_UNLOADED ? load_launches(kernel->bundle, context, variant, state) : TILECAST_OK;
  driver->switch_context(driver, previous);
  pthread_mutex_unlock(&kernel->bundle->lock);
  return status == TILECAST_OK
             ? status
             : REFUSE(status, "%s, variant %s: %s", kernel->model->name, variant->name, tilecast_last_error());
}

static tilecast_status load_kernel(const tilecast_kernel *kernel, Context *context) {
  FOR_ITEMS (specialisation, kernel->model->specialisations) {
    VariantState *states = &context->variants[specialisation->first_variant];
    for (size_t i = 0; i < specialisation->variants.count; i++)
      TRY(load_variant(kernel, context, &specialisation->variants.items[i], &states[i]));
  }
  return TILECAST_OK;
}

tilecast_status prepare_context(tilecast_bundle *bundle, Context *context) {
  for (size_t i = 0; i < bundle->model.kernels.count; i++) {
    const tilecast_kernel *kernel = &bundle->kernels[i];
    if (!kernel->model->hidden || kernel->model->is_callee) TRY(load_kernel(kernel, context));
  }
  context->prepared = true;
  return TILECAST_OK;
}

tilecast_status tilecast_prepare(tilecast_bundle *bundle) {
  if (!bundle) return REFUSE(TILECAST_ERROR_ARGUMENT, "the bundle is null");
  Context *context;
  TRY(current_context(bundle, NULL, &context));
  return prepare_context(bundle, context);
}

void release_contexts(tilecast_bundle *bundle) {
  for (const Context *context = bundle->contexts; context; context = context->next)
    bundle->driver->unload(bundle->driver, &context->gpu, context->functions, bundle->model.modules.count);
}
