// A kernel's signature in the form that the public API shows.
#include "dispatch/open_bundle.h"

#include <string.h>

static const char *text_if_given(const Program *program) {
  return program_given(program) ? program->text : NULL;
}

static tilecast_argument_info describe_argument(const BundleSpecialisation *specialisation,
                                                const BundleArgument *argument) {
  tilecast_argument_info info = {argument->name,
                                 argument->kind,
                                 argument->role,
                                 argument->presence,
                                 .dtype_of = -1,
                                 .default_integer = argument->default_integer,
                                 .default_real = argument->default_real,
                                 .split_rows = argument->strides == STRIDES_SPLIT_ROWS};
  if (argument->presence == TILECAST_UNUSED) return info;
  bool scalar = argument->kind > TILECAST_LIST;
  if (scalar || argument->dtype_rule == DTYPE_RULE_FIXED) info.dtype = argument->dtype;
  if (scalar) return info;
  if (argument->dtype_rule == DTYPE_RULE_SAME) info.dtype_of = (int32_t)argument->dtype_of;
  info.ndim = argument->any_rank ? -1 : (int32_t)argument->axes.count;
  info.shape[0] = text_if_given(&argument->size);
  for (size_t i = 0; i < argument->axes.count; i++) {
    const BundleAxis *axis = &argument->axes.items[i];
    if (axis->kind == AXIS_DIMENSION)
      info.shape[i] = specialisation->dimensions.items[axis->dimension].name;
    else
      info.shape[i] = axis->kind == AXIS_FREE ? "_" : axis->size.text;
  }
  return info;
}

static bool describe_signature(const BundleSpecialisation *specialisation, Pool *pool, SignatureInfo *info) {
  info->arguments = pool_allocate(pool, specialisation->arguments.count, sizeof *info->arguments);
  info->dimensions = pool_allocate(pool, specialisation->dimensions.count, sizeof *info->dimensions);
  if (!info->arguments || !info->dimensions) return false;
  for (size_t i = 0; i < specialisation->arguments.count; i++)
    info->arguments[i] = describe_argument(specialisation, &specialisation->arguments.items[i]);
  for (size_t i = 0; i < specialisation->dimensions.count; i++) {
    const BundleDimension *dimension = &specialisation->dimensions.items[i];
    info->dimensions[i] = (tilecast_dimension_info){dimension->name, text_if_given(&dimension->default_value),
                                                    text_if_given(&dimension->minimum)};
  }
  return true;
}

tilecast_status describe_signatures(tilecast_kernel *kernel, Pool *pool) {
  const BundleKernel *model = kernel->model;
  size_t count = model->specialisations.count;
  kernel->info = (tilecast_kernel_info){model->name, model->operator_name ? model->operator_name : "",
                                        model->specialisations.items->arguments.count, count};
  kernel->signatures = pool_allocate(pool, count, sizeof *kernel->signatures);
  if (!kernel->signatures) return REFUSE_NO_MEMORY();
  for (size_t i = 0; i < count; i++) {
    if (!describe_signature(&model->specialisations.items[i], pool, &kernel->signatures[i])) return REFUSE_NO_MEMORY();
    kernel->shapes_need_gpu |= model->specialisations.items[i].shapes_read_gpu;
  }
  return TILECAST_OK;
}

const tilecast_kernel_info *tilecast_describe_kernel(const tilecast_kernel *kernel) {
  return &kernel->info;
}

const tilecast_argument_info *tilecast_describe_argument(const tilecast_kernel *kernel, size_t specialisation,
                                                         size_t index) {
  if (specialisation >= kernel->info.specialisation_count || index >= kernel->info.argument_count) return NULL;
  return &kernel->signatures[specialisation].arguments[index];
}

const tilecast_dimension_info *tilecast_describe_dimension(const tilecast_kernel *kernel, size_t specialisation,
                                                           size_t index) {
  if (specialisation >= kernel->info.specialisation_count ||
      index >= kernel->model->specialisations.items[specialisation].dimensions.count)
    return NULL;
  return &kernel->signatures[specialisation].dimensions[index];
}

int tilecast_argument_index(const tilecast_kernel *kernel, const char *name) {
  for (size_t i = 0; i < kernel->info.argument_count; i++)
    if (strcmp(kernel->signatures->arguments[i].name, name) == 0) return (int)i;
  return -1;
}
