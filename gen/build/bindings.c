// Binds a kernel's parameters by name. Only what a parameter takes is evaluated, so a definition that makes sense for
// other constants or other launches does no harm.
#include "build/bindings.h"

#include "build/bundle/bundle.h"
#include "build/views.h"
#include "support/file.h"
#include "support/text.h"

#include <inttypes.h>

// A name that a parameter may take. It is one of the first three, or else a stride of the symbol's tensor.
typedef struct {
  const LaunchValue *value;
  const WorkspacePiece *piece;
  const ExprSymbol *symbol;
  bool is_stride;
  size_t axis;
} Offer;

typedef struct {
  Job *job;
  const StepSite *site;
  Strings names; // Of the offers. An earlier one hides a later one.
  VECTOR(Offer) offers;
  Bindings bindings;
  size_t bytes; // Of those that are passed.
  LoweredLaunch *lowered;
} Binder;

typedef struct {
  Binding binding;
  BundleParameter parameter;
} Bound;

static void offer(Binder *binder, const char *name, Offer source) {
  PUSH(binder->job->arena, binder->names, name);
  PUSH(binder->job->arena, binder->offers, source);
}

static void collect_offers(Binder *binder) {
  const StepSite *site = binder->site;
  const Instance *instance = site->facts->instance;
  FOR_EACH (value, site->step->values)
    offer(binder, value->name, (Offer){value});
  FOR_EACH (piece, site->variant->workspace)
    offer(binder, piece->name, (Offer){.piece = piece});
  for (const ExprScope *scope = site->scope; scope; scope = scope->parent)
    for (size_t i = scope->symbols.count; i--;)
      offer(binder, scope->symbols.items[i].name, (Offer){.symbol = &scope->symbols.items[i]});
  FOR_EACH (symbol, instance->scope.symbols) {
    size_t rank = symbol->kind == SYMBOL_TENSOR ? instance->arguments.items[symbol->index].shape.count : 0;
    for (size_t axis = 0; axis < rank; axis++)
      offer(binder, arena_format(binder->job->arena, "%s_stride%zu", symbol->name, axis),
            (Offer){.symbol = symbol, .is_stride = true, .axis = axis});
  }
}

static Bound bind_constant(Constant value) {
  return (Bound){{.kind = BINDING_CONSTANT, .constant = value}};
}

static Binding integer_binding(DType dtype, Range range) {
  Range fits = dtype_range(dtype);
  Binding binding = {.kind = BINDING_SCALAR, .dtype = dtype, .divisor = range.divisor > 1 ? range.divisor : 0};
  binding.lowest = most(range.lowest, fits.lowest);
  binding.highest = least(range.highest, fits.highest);
  // Ends that only the divisor has moved say nothing new.
  bool is_narrower = binding.lowest > fits.lowest + binding.divisor || binding.highest < fits.highest - binding.divisor;
  binding.bounded = is_narrower && binding.lowest <= binding.highest;
  return binding;
}

static DType integer_dtype(const Binder *binder, const Expr *dtype) {
  DType result = dtype ? evaluate_dtype(binder->job, dtype, binder->site->scope) : DTYPE_I64;
  if (dtype && dtype_is_float(result))
    fail(binder->job, dtype->where, "a value computed on each call is an integer, so it cannot be %s",
         dtype_name(result));
  return result;
}

// With a dtype even a known integer is passed, since a constant has no type.
static Bound bind_expression(const Binder *binder, const Expr *expression, const Expr *dtype) {
  const StepSite *site = binder->site;
  const Expr *folded = fold_expression(binder->job, expression, site->scope);
  if (folded->kind == EXPR_CONSTANT && !(dtype && is_integer_constant(folded))) return bind_constant(folded->constant);
  Range range = range_of(site->facts, folded);
  if (!dtype && is_exact(range)) return bind_constant(integer_constant(range.lowest));
  DType type = integer_dtype(binder, dtype);
  Program value = compile_expression(binder->job, folded, site->scope);
  return (Bound){integer_binding(type, range), {.kind = PARAMETER_VALUE, .dtype = runtime_dtype(type), .value = value}};
}

static Bound bind_argument(const Binder *binder, const ExprSymbol *symbol) {
  const Facts *facts = binder->site->facts;
  const BundleArgument *argument = &facts->instance->signature.arguments.items[symbol->index];
  DType dtype = DTYPE_U8;
  if (argument->dtype_rule == DTYPE_RULE_FIXED) generator_dtype(argument->dtype, &dtype);
  Bound bound = {{.kind = BINDING_SCALAR, .dtype = dtype},
                 {.kind = PARAMETER_ARGUMENT, .index = symbol->index, .dtype = runtime_dtype(dtype)}};
  if (symbol->kind == SYMBOL_TENSOR) {
    tilecast_presence presence = facts->tensors[symbol->index].presence;
    if (presence == TILECAST_UNUSED) return bind_constant((Constant){CONSTANT_NONE});
    bound.binding = (Binding){.kind = BINDING_POINTER,
                              .dtype = dtype,
                              .nullable = presence == TILECAST_OPTIONAL,
                              .divisor = address_divisor(facts, symbol->index)};
  } else if (symbol->kind == SYMBOL_INTEGER) {
    Range range = range_of(facts, name_expr(binder->job, symbol->name, binder->site->step->where));
    if (is_exact(range))
      return bind_constant((Constant){dtype == DTYPE_BOOL ? CONSTANT_BOOL : CONSTANT_INTEGER, .integer = range.lowest});
    bound.binding = integer_binding(dtype, range);
  }
  return bound;
}

static Bound bind_table(const Binder *binder, const LaunchValue *value) {
  const StepSite *site = binder->site;
  DType dtype = integer_dtype(binder, value->dtype);
  BundleParameter parameter = {.kind = value->kind, .dtype = runtime_dtype(dtype)};
  compile_column(binder->job, value->value, "item", site->step->list->name, site->scope, &parameter);
  bool is_column = value->kind == PARAMETER_COLUMN;
  if (!is_column && parameter.width > 1) fail(binder->job, value->where, "a prefix sums one value of each item");
  int64_t length = is_column ? site->chunk * parameter.width : site->chunk + 1;
  return (Bound){{.kind = BINDING_ARRAY, .dtype = dtype, .length = length}, parameter};
}

// The offer that an entry of `args` passes under another name, if it is one. The choice may be a constant condition's.
static const Offer *find_alias(const Binder *binder, const Expr *value) {
  value = taken_arm(binder->job, value, binder->site->scope);
  if (value->kind != EXPR_NAME) return NULL;
  size_t hidden = binder->site->step->values.count;
  int index = find_name((Strings){binder->names.items + hidden, binder->names.count - hidden}, value->name);
  return index < 0 ? NULL : &binder->offers.items[hidden + (size_t)index];
}

static Bound retype_pointer(const Binder *binder, Bound bound, const LaunchValue *value) {
  if (bound.binding.kind != BINDING_POINTER || !value->dtype) return bound;
  DType dtype = evaluate_dtype(binder->job, value->dtype, binder->site->scope);
  if (bound.binding.divisor % dtype_bytes(dtype))
    fail(binder->job, value->where, "to be read as %s, this needs aligned(%s, %d) in the guard or in a requirement",
         dtype_name(dtype), expression_text(binder->job->arena, value->value), dtype_bytes(dtype));
  bound.binding.dtype = dtype;
  return bound;
}

// Of an offer other than the launch's own values. `dtype` may be null, and serves only numbers that are computed.
static Bound bind_offer(const Binder *binder, Offer source, const Expr *dtype) {
  const StepSite *site = binder->site;
  const ExprSymbol *symbol = source.symbol;
  if (source.piece) {
    DType element = evaluate_dtype(binder->job, source.piece->dtype, site->scope);
    uint32_t index = source.piece - site->variant->workspace.items;
    return (Bound){{.kind = BINDING_POINTER, .dtype = element, .divisor = WORKSPACE_ALIGNMENT},
                   {.kind = PARAMETER_WORKSPACE, .index = index, .dtype = runtime_dtype(element)}};
  }
  if (source.is_stride)
    return bind_expression(binder, stride_expression(site->facts, symbol->index, source.axis), dtype);
  if (symbol->kind == SYMBOL_LIST)
    fail(binder->job, site->step->where,
         "a kernel cannot take the list '%s' itself; pass tables over its items under 'args'", symbol->name);
  bool is_argument =
      symbol->kind == SYMBOL_TENSOR || symbol->kind == SYMBOL_REAL || (symbol->kind == SYMBOL_INTEGER && !dtype);
  if (is_argument) return bind_argument(binder, symbol);
  return bind_expression(binder, name_expr(binder->job, symbol->name, site->step->where), dtype);
}

static Bound bind_launch_value(const Binder *binder, const LaunchValue *value) {
  if (value->kind != PARAMETER_VALUE) return bind_table(binder, value);
  const Offer *alias = find_alias(binder, value->value);
  if (!alias) return bind_expression(binder, value->value, value->dtype);
  return retype_pointer(binder, bind_offer(binder, *alias, value->dtype), value);
}

static size_t add_parameter_bytes(size_t bytes, const Binding *binding) {
  if (binding->kind == BINDING_CONSTANT || binding->kind == BINDING_TENSOR) return bytes;
  if (binding->kind == BINDING_TENSOR_MAP) return bytes + -bytes % TENSOR_MAP_ALIGNMENT + TENSOR_MAP_BYTES;
  size_t alignment = binding->kind == BINDING_SCALAR ? (size_t)dtype_bytes(binding->dtype) : sizeof(uint64_t);
  size_t size = binding->kind == BINDING_ARRAY ? (size_t)(binding->length * dtype_bytes(binding->dtype)) : alignment;
  return (bytes + alignment - 1) / alignment * alignment + size;
}

static void add_binding(Binder *binder, const char *name, Bound bound) {
  Arena *arena = binder->job->arena;
  bound.binding.name = bound.parameter.name = name;
  binder->bytes = add_parameter_bytes(binder->bytes, &bound.binding);
  PUSH(arena, binder->bindings, bound.binding);
  PUSH(arena, binder->lowered->available, bound.parameter);
  if (bound.binding.kind == BINDING_CONSTANT)
    PUSH(arena, binder->lowered->packed.constants,
         (BundleConstant){name, constant_text(arena, bound.binding.constant)});
}

static void add_axes(Binder *binder, const char *name, const char *part, Exprs values) {
  for (size_t axis = 0; axis < values.count; axis++)
    add_binding(binder, arena_format(binder->job->arena, "%s.%s%zu", name, part, axis),
                bind_expression(binder, values.items[axis], NULL));
}

// The tensor or the map, and then its parts.
static void add_view(Binder *binder, const char *name, const LaunchValue *value) {
  View view = find_view(binder->job, binder->site, value);
  if (view.is_absent) {
    add_binding(binder, name, bind_constant((Constant){CONSTANT_NONE}));
    return;
  }
  Bound whole = {{.kind = BINDING_TENSOR, .dtype = view.dtype, .rank = (int)view.shape.count}};
  if (value->box.count) {
    whole.binding.kind = BINDING_TENSOR_MAP;
    memcpy(whole.binding.box, view.box, sizeof view.box);
    whole.parameter = map_parameter(binder->job, binder->site, &view);
  }
  add_binding(binder, name, whole);
  Bound pointer = bind_launch_value(binder, value);
  add_binding(binder, arena_format(binder->job->arena, "%s.pointer", name), pointer);
  add_axes(binder, name, "shape", view.shape);
  add_axes(binder, name, "stride", view.strides);
}

static void add_offer(Binder *binder, const char *name, Offer source) {
  if (!source.value)
    add_binding(binder, name, bind_offer(binder, source, NULL));
  else if (source.value->is_view)
    add_view(binder, name, source.value);
  else
    add_binding(binder, name, bind_launch_value(binder, source.value));
}

// Whether the operator's author declared the name as a value for kernels, as `block` is for `BLOCK: tl.constexpr`.
static bool is_declared_setting(const Binder *binder, size_t index) {
  Offer source = binder->offers.items[index];
  if (!source.symbol) return source.value;
  const char *name = source.symbol->name;
  return source.symbol->kind == SYMBOL_DEFINITION || FIND_NAMED(binder->site->facts->instance->constants, name) ||
         FIND_NAMED(binder->site->variant->sweep, name);
}

static bool has_twin(DeclaredParameters parameters, const DeclaredParameter *parameter) {
  FOR_EACH (other, parameters)
    if (other != parameter && strcasecmp(other->name, parameter->name) == 0) return true;
  return false;
}

// The offer that a parameter takes, or -1. Letter case is passed over only where that has one reading: a kernel with
// both `n` and `N` means two things by them.
static int find_offer(const Binder *binder, DeclaredParameters parameters, const DeclaredParameter *parameter) {
  const char *name = parameter->name;
  if (!binder->names.count) return -1;
  int index = find_name(binder->names, name);
  if (index >= 0 && same_text(binder->names.items[index], name)) return index;
  if (has_twin(parameters, parameter)) return -1;
  bool is_setting = index >= 0 && parameter->is_constexpr && is_declared_setting(binder, (size_t)index);
  if (index >= 0 && (!parameter->has_default || is_setting)) return index;
  FOR_EACH (offered, binder->names)
    if (strcasecmp(*offered, name) == 0)
      fail(binder->job, parameter->where,
           "'%s' may mean '%s' or %s; give its value under the launch's 'args', as in {%s: %s}", name, *offered,
           index < 0 ? "another name that differs only in letter case" : "its own default", name, *offered);
  return -1;
}

// An included name is there for the kernels of the operator that declares it. Any other may mean something else by it.
static const char *find_unmeant_name(const Binder *binder, Offer source) {
  Arena *arena = binder->job->arena;
  const Instance *instance = binder->site->facts->instance;
  if (!source.symbol) return NULL;
  const char *name = source.symbol->name;
  const char *file = private_file(instance->kernel->op, name);
  const char *kernels_operator = path_join(arena, path_folder(arena, binder->site->step->path), "op.yaml");
  return file && !same_text(file, kernels_operator) ? name : NULL;
}

// Files of version 1 were written when such names bound silently, so they still build.
static void report_unmeant_names(Job *job, Plan *plan, const StepSite *site, Strings names) {
  const Operator *op = site->facts->instance->kernel->op;
  const char *message = arena_format(
      job->arena,
      "kernel '%s' may not mean the included names that its parameters match, such as '%s' of %s. Give a "
      "parameter its value under the launch's 'args', or list those that it means, as in "
      "'include: [{file: FILE, names: [%s]}]'",
      site->step->function, names.items[0], private_file(op, names.items[0]), join_text(job->arena, names, ", "));
  if (op->version > 1) fail(job, site->step->where, "%s", message);
  warn_once(job, plan, site->step->where, message);
}

void bind_parameters(Job *job, Plan *plan, const StepSite *site, CompileRequest *request, LoweredLaunch *lowered) {
  DeclaredParameters parameters = requested_parameters(job, plan, request);
  Binder binder = {job, site, .lowered = lowered};
  collect_offers(&binder);
  Strings unmeant = {0};
  size_t taken = 0;
  FOR_EACH (parameter, parameters) {
    int index = find_offer(&binder, parameters, parameter);
    if (index < 0 || !binder.offers.count) continue;
    const char *included = find_unmeant_name(&binder, binder.offers.items[index]);
    if (included) push_unique(job->arena, &unmeant, included);
    add_offer(&binder, parameter->name, binder.offers.items[index]);
    taken++;
  }
  if (unmeant.count) report_unmeant_names(job, plan, site, unmeant);
  if (binder.bytes > MOST_PARAMETER_BYTES)
    fail(job, site->step->where, "with a chunk of %" PRId64 " the parameters take %zu bytes, over the limit of %d",
         site->chunk, binder.bytes, MOST_PARAMETER_BYTES);
  // A parameter without a value may have a default. If not, the compiler suggests the nearest of these spare names.
  if (taken < parameters.count)
    FOR_EACH (name, binder.names)
      PUSH(job->arena, binder.bindings, (Binding){*name, BINDING_CONSTANT});
  request->bindings = binder.bindings;
}
