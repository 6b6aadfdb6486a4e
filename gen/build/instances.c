// Expands a kernel's `with` lists into instances, and gives each its scope and its signature.
#include "build/bundle/bundle.h"
#include "build/facts.h"
#include "build/stages.h"
#include "support/hash.h"
#include "support/text.h"

#include <inttypes.h>
#include <math.h>

const char *describe_instance(Arena *arena, const Instance *instance) {
  const char *label = instance->signature.label;
  if (!*label) return arena_format(arena, "kernel '%s'", instance->kernel->name);
  return arena_format(arena, "kernel '%s' (%s)", instance->kernel->name, label);
}

bool same_constants(const Instance *first, const Instance *second, bool for_tuning) {
  for (size_t i = 0; i < first->constants.count; i++) {
    if (for_tuning && first->kernel->op->constants.items[i].tuning_ignores) continue;
    if (!same_constant(first->constants.items[i].value, second->constants.items[i].value)) return false;
  }
  return true;
}

// `dtype: x` for an earlier argument x. Returns whether the dtype was given that way.
static bool share_dtype(Job *job, const Instance *instance, const Argument *form, BundleArgument *packed) {
  const ExprSymbol *symbol = named_symbol(&instance->scope, form->dtype);
  if (!symbol || (symbol->kind != SYMBOL_TENSOR && symbol->kind != SYMBOL_LIST)) return false;
  const BundleArgument *other = &instance->signature.arguments.items[symbol->index];
  if (other->dtype_rule != DTYPE_RULE_ANY) {
    packed->dtype_rule = other->dtype_rule;
    packed->dtype = other->dtype;
    packed->dtype_of = other->dtype_of;
    return true;
  }
  if (other->presence != TILECAST_REQUIRED)
    fail(job, form->dtype->where, "a call may lack '%s', so no argument can take its dtype from it", other->name);
  packed->dtype_rule = DTYPE_RULE_SAME;
  packed->dtype_of = symbol->index;
  return true;
}

// Rounding is fine, but not to infinity.
static bool scalar_fits(Constant value, DType dtype) {
  if (!dtype_is_float(dtype)) {
    Range range = dtype_range(dtype);
    return constant_is_integer(value) && value.integer >= range.lowest && value.integer <= range.highest;
  }
  if (!constant_is_number(value)) return false;
  double real = constant_as_real(value);
  return !isfinite(real) || isfinite(float_from_bits(dtype, float_to_bits(dtype, real)));
}

static void set_default(Job *job, const Instance *instance, const Argument *form, BundleArgument *packed) {
  const Definition *from_spec = FIND_NAMED(instance->kernel->scalars, form->name);
  const Expr *given = from_spec ? from_spec->value : form->default_value;
  if (!given) return;
  Constant value = evaluate_expression(job, given, &instance->scope);
  DType dtype = evaluate_dtype(job, form->dtype, &instance->scope);
  if (!scalar_fits(value, dtype))
    fail(job, given->where, "%s is %s, which cannot hold %s", form->name, dtype_name(dtype),
         constant_text(job->arena, value));
  if (form->kind == TILECAST_REAL)
    packed->default_real = constant_as_real(value);
  else
    packed->default_integer = value.integer;
  packed->presence = TILECAST_OPTIONAL;
}

static ExprSymbol argument_symbol(const BundleArgument *packed, uint32_t index) {
  ExprSymbol symbol = {packed->name, .index = index, .presence = packed->presence};
  if (!is_scalar_kind(packed->kind)) {
    symbol.kind = packed->kind == TILECAST_LIST ? SYMBOL_LIST : SYMBOL_TENSOR;
    symbol.element_bytes = packed->dtype_rule == DTYPE_RULE_FIXED ? packed->dtype.bits / 8 : 0;
  } else if (packed->presence != TILECAST_UNUSED) { // An unused scalar is the constant None.
    symbol.kind = packed->kind == TILECAST_REAL ? SYMBOL_REAL : SYMBOL_INTEGER;
  }
  return symbol;
}

// Everything about an argument that the constants decide. Its shape comes later, once all names are in scope.
static void declare_argument(Job *job, Instance *instance, const Argument *declared) {
  const ExprScope *scope = &instance->scope;
  const Argument *form = declared;
  while (form && !evaluate_condition(job, form->when, scope, true))
    form = form->otherwise;
  BundleArgument packed = {declared->name, declared->kind, declared->role, TILECAST_UNUSED, DTYPE_RULE_ANY};
  if (form) {
    packed.presence = evaluate_condition(job, form->optional, scope, false) ? TILECAST_OPTIONAL : TILECAST_REQUIRED;
    packed.strides = form->strides;
    if (form->dtype && !share_dtype(job, instance, form, &packed)) {
      packed.dtype_rule = DTYPE_RULE_FIXED;
      packed.dtype = runtime_dtype(evaluate_dtype(job, form->dtype, scope));
    }
    if (is_scalar_kind(form->kind)) set_default(job, instance, form, &packed);
  } else if (is_scalar_kind(declared->kind)) {
    packed.dtype_rule = DTYPE_RULE_FIXED;
    packed.dtype = runtime_dtype(declared->dtype->constant.dtype);
  }
  PUSH(job->arena, instance->scope.symbols, argument_symbol(&packed, (uint32_t)instance->arguments.count));
  PUSH(job->arena, instance->arguments, form ? *form : *declared);
  PUSH(job->arena, instance->signature.arguments, packed);
}

static BundleAxis compile_axis(Job *job, const Expr *size, const ExprScope *scope) {
  if (!size) return (BundleAxis){AXIS_FREE};
  const Expr *folded = fold_expression(job, size, scope);
  const ExprSymbol *symbol = named_symbol(scope, folded);
  if (symbol && symbol->kind == SYMBOL_DIMENSION) return (BundleAxis){AXIS_DIMENSION, symbol->index};
  if (folded->kind == EXPR_CONSTANT && evaluate_integer(job, size, scope) < 0)
    fail(job, size->where, "a size cannot be negative, and this is %" PRId64, folded->constant.integer);
  return (BundleAxis){AXIS_EXPRESSION, .size = compile_expression(job, folded, scope)};
}

static void compile_shapes(Job *job, Instance *instance) {
  for (size_t i = 0; i < instance->arguments.count; i++) {
    const Argument *form = &instance->arguments.items[i];
    BundleArgument *packed = &instance->signature.arguments.items[i];
    if (packed->presence == TILECAST_UNUSED) continue;
    packed->any_rank = form->any_rank;
    if (form->whole_shape) compile_shape(job, form->whole_shape, &instance->scope, packed);
    FOR_EACH (size, form->shape)
      PUSH(job->arena, packed->axes, compile_axis(job, *size, &instance->scope));
  }
}

int axis_of_dimension(const BundleArgument *argument, size_t dimension) {
  FOR_EACH (axis, argument->axes)
    if (axis->kind == AXIS_DIMENSION && axis->dimension == dimension) return (int)(axis - argument->axes.items);
  return -1;
}

static bool is_always_given(const Instance *instance, size_t dimension) {
  FOR_EACH (argument, instance->signature.arguments) {
    bool is_required_input = argument->presence == TILECAST_REQUIRED && argument->role != TILECAST_OUT;
    if (is_required_input && axis_of_dimension(argument, dimension) >= 0) return true;
  }
  return false;
}

// Defaults are computed in order, so a later dimension may have no value yet.
static void check_default_order(Job *job, const Instance *instance, size_t index, const Program *program) {
  const Dimension *dimensions = instance->kernel->op->dimensions.items;
  FOR_EACH (code, program->code) {
    if (!code->from_slot || code->operand < SLOT_DIMENSIONS + (int64_t)index || code->operand >= SLOT_ARGUMENTS)
      continue;
    size_t read = (size_t)(code->operand - SLOT_DIMENSIONS);
    if (!is_always_given(instance, read))
      fail(job, dimensions[index].default_value->where,
           "the default of '%s' reads '%s', which must be listed before it", dimensions[index].name,
           dimensions[read].name);
  }
}

static void compile_dimensions(Job *job, Instance *instance) {
  FOR_EACH (dimension, instance->kernel->op->dimensions) {
    BundleDimension packed = {dimension->name};
    if (dimension->default_value)
      packed.default_value = compile_expression(job, dimension->default_value, &instance->scope);
    check_default_order(job, instance, instance->signature.dimensions.count, &packed.default_value);
    if (dimension->minimum) packed.minimum = compile_expression(job, dimension->minimum, &instance->scope);
    PUSH(job->arena, instance->signature.dimensions, packed);
  }
}

static _Noreturn void refuse_constants(Job *job, const Instance *instance, const Requirement *requirement,
                                       BundleRequirement packed) {
  Text message = {job->arena};
  text_format(&message, "%s: ", describe_instance(job->arena, instance));
  const char *rest = packed.message;
  FOR_EACH (value, packed.values) {
    const char *hole = strstr(rest, "{}");
    if (!hole) break;
    text_format(&message, "%.*s%s", (int)(hole - rest), rest, value->text);
    rest = hole + strlen("{}");
  }
  text_append(&message, rest);
  const char *error = describe_at(job->arena, instance->kernel->where, "error", message.data);
  const char *note = describe_at(job->arena, requirement->condition->where, "note", "the operator requires this");
  fail_verbatim(job, arena_format(job->arena, "%s\n%s", error, note));
}

static void compile_requirements(Job *job, Instance *instance) {
  FOR_EACH (requirement, instance->kernel->op->requirements) {
    const Expr *folded = fold_expression(job, requirement->condition, &instance->scope);
    if (is_always(folded, true)) continue;
    BundleRequirement packed = compile_requirement(job, requirement->condition, requirement->message,
                                                   requirement->message_at, &instance->scope);
    if (is_always(folded, false)) refuse_constants(job, instance, requirement, packed);
    PUSH(job->arena, instance->signature.requirements, packed);
  }
}

// Whether the constant gives the dtype of some arguments, of which the instance has none.
static bool serves_only_unused(Job *job, const Instance *instance, const char *constant) {
  bool serves = false;
  for (size_t i = 0; i < instance->arguments.count; i++) {
    const Expr *dtype = instance->arguments.items[i].dtype;
    if (!dtype || !same_text(expression_text(job->arena, dtype), constant)) continue;
    if (instance->signature.arguments.items[i].presence != TILECAST_UNUSED) return false;
    serves = true;
  }
  return serves;
}

static void describe_constants(Job *job, Instance *instance) {
  Settings listed = {0};
  for (size_t i = 0; i < instance->constants.count; i++) {
    Setting constant = instance->constants.items[i];
    PUSH(job->arena, instance->signature.constants,
         (BundleConstant){constant.name, constant_text(job->arena, constant.value)});
    if (instance->kernel->constants.items[i].values.count > 1 && !serves_only_unused(job, instance, constant.name))
      PUSH(job->arena, listed, constant);
  }
  instance->signature.label = settings_text(job->arena, listed);
}

Instance *make_instance(Job *job, const SpecKernel *kernel, Settings constants, Arguments extra) {
  const Operator *op = kernel->op;
  Instance *instance = NEW_WITH(job->arena, Instance, kernel, constants);
  FOR_EACH (constant, constants)
    define_constant(job->arena, &instance->scope, constant->name, constant->value);
  define_names(job->arena, &instance->scope, op->definitions);
  for (uint32_t i = 0; i < op->dimensions.count; i++)
    PUSH(job->arena, instance->scope.symbols, (ExprSymbol){op->dimensions.items[i].name, SYMBOL_DIMENSION, .index = i});
  FOR_EACH (argument, op->arguments)
    declare_argument(job, instance, argument);
  FOR_EACH (argument, extra)
    declare_argument(job, instance, argument);
  describe_constants(job, instance);
  compile_requirements(job, instance);
  compile_shapes(job, instance);
  compile_dimensions(job, instance);
  instance->facts = signature_facts(job, instance);
  return instance;
}

static Constant derive_constant(Job *job, const ConstantRule *rule, const Expr *formula, const ExprScope *scope) {
  Constant value = evaluate_expression(job, formula, scope);
  if (rule->kind == CONSTANT_FLOAT && value.kind == CONSTANT_INTEGER) value = real_constant((double)value.integer);
  check_constant(job, rule, value, formula->where);
  return value;
}

// `constants` has None for those that are to be derived.
static Instance *derive_instance(Job *job, const SpecKernel *kernel, Settings constants) {
  ExprScope scope = {0};
  const ConstantRule *rule = kernel->op->constants.items;
  FOR_EACH (constant, constants) {
    if (constant->value.kind == CONSTANT_NONE) constant->value = derive_constant(job, rule, rule->derived, &scope);
    define_constant(job->arena, &scope, constant->name, constant->value);
    rule++;
  }
  return make_instance(job, kernel, constants, (Arguments){0});
}

// The instance with the constants of the examples' `shrink`. Those that the spec left to be derived follow them.
static Instance *shrink_instance(Job *job, const Instance *full, size_t number) {
  const SpecKernel *kernel = full->kernel;
  Settings constants = point_of(job->arena, kernel->constants, number);
  for (size_t i = 0; i < constants.count; i++) {
    const ConstantRule *rule = &kernel->op->constants.items[i];
    if (rule->shrunk) constants.items[i].value = derive_constant(job, rule, rule->shrunk, &full->scope);
  }
  Instance *small = derive_instance(job, kernel, constants);
  for (size_t i = 0; i < constants.count; i++)
    if (!same_constant(constants.items[i].value, full->constants.items[i].value))
      PUSH(job->arena, small->shrunk, constants.items[i]);
  small->signature.label = full->signature.label; // Tuning files know it by this.
  return small;
}

size_t count_combinations(Job *job, const SpecKernel *kernel) {
  size_t total = count_points(kernel->constants);
  if (total > MOST_COMBINATIONS)
    fail(job, kernel->where, "the lists of kernel '%s' make more specialisations than the limit of %d", kernel->name,
         MOST_COMBINATIONS);
  return total;
}

// What dispatch looks at when it picks a specialisation: presence, dtype, rank and constant sizes.
static uint64_t hash_appearance(const Instance *instance) {
  uint64_t hash = HASH_START;
  FOR_EACH (argument, instance->signature.arguments) {
    tilecast_dtype dtype = is_scalar_kind(argument->kind) ? (tilecast_dtype){0} : argument->dtype;
    uint8_t traits[] = {argument->presence, argument->dtype_rule, dtype.code,
                        dtype.bits,         argument->any_rank,   argument->axes.count};
    hash = hash_bytes(hash, traits, sizeof traits);
    FOR_EACH (axis, argument->axes) {
      const char *size = axis->kind == AXIS_EXPRESSION ? axis->size.text : "";
      hash = hash_text(hash, size[strspn(size, "0123456789")] ? "" : size);
    }
  }
  return hash;
}

// Of two instances that look the same to a call, the second could never run. That is harmless only if they differ in
// nothing that they use.
static void check_redundant(Job *job, const Instance *first, const Instance *second) {
  for (size_t i = 0; i < first->constants.count; i++) {
    Setting one = first->constants.items[i], other = second->constants.items[i];
    if (same_constant(one.value, other.value) || serves_only_unused(job, second, one.name)) continue;
    Location where = first->kernel->constants.items[i].where;
    fail(job, where.source ? where : first->kernel->where,
         "a call's tensors cannot tell %s=%s from %s=%s, so only the first would ever run; write a kernel for each",
         one.name, constant_text(job->arena, one.value), other.name, constant_text(job->arena, other.value));
  }
}

void plan_instances(Job *job, PlannedKernel *kernel, size_t ceiling) {
  size_t total = count_combinations(job, kernel->spec);
  uint64_t *appearances = NEW_ARRAY(job->arena, uint64_t, total);
  const Instance **distinct = NEW_ARRAY(job->arena, const Instance *, total); // At full size.
  for (size_t number = 0; number < total; number++) {
    check_ceiling(job, ceiling, kernel->spec->where);
    Instance *instance = derive_instance(job, kernel->spec, point_of(job->arena, kernel->spec->constants, number));
    size_t count = kernel->instances.count, twin = 0;
    appearances[count] = hash_appearance(instance);
    while (appearances[twin] != appearances[count])
      twin++;
    if (twin < count) {
      check_redundant(job, distinct[twin], instance);
      continue;
    }
    distinct[count] = instance;
    PUSH(job->arena, kernel->instances, kernel->spec->shrinks ? shrink_instance(job, instance, number) : instance);
  }
}
