// Fills a bundle's model from short strings.
#include "draft.h"

#include <stdlib.h>

#define LAST(array) (&(array).items[(array).count - 1])

static BundleSpecialisation *specialisation_of(Draft *draft) {
  return LAST(LAST(draft->model.kernels)->specialisations);
}
static BundleVariant *variant_of(Draft *draft) {
  return LAST(specialisation_of(draft)->variants);
}
static BundleLaunch *launch_of(Draft *draft) {
  return LAST(variant_of(draft)->launches);
}

int draft_setup(void **state) {
  Arena *arena = arena_create();
  Draft *draft = *state = NEW(arena, Draft);
  *draft = (Draft){{arena}, {"draft", "0"}};
  PUSH(arena, draft->model.targets, (BundleTarget){"sm_90a", 90, true, 81});
  PUSH(arena, draft->model.targets, (BundleTarget){"sm_80", 80, false, 81});
  draft_kernel(draft, "k", false);
  return 0;
}

int draft_teardown(void **state) {
  arena_destroy(((Draft *)*state)->job.arena);
  return 0;
}

void draft_kernel(Draft *draft, const char *name, bool hidden) {
  PUSH(draft->job.arena, draft->model.kernels, (BundleKernel){name, "operator", hidden});
  draft_specialisation(draft);
}

void draft_specialisation(Draft *draft) {
  PUSH(draft->job.arena, LAST(draft->model.kernels)->specialisations, (BundleSpecialisation){0});
  draft->scope = (ExprScope){0};
}

const Expr *draft_parse(Draft *draft, const char *text) {
  Source *source = NEW(draft->job.arena, Source);
  *source = (Source){"op.yaml", text, strlen(text)};
  return parse_expression(&draft->job, text, (Location){source, 1, 1});
}

Program draft_program(Draft *draft, const char *text) {
  return text ? compile_expression(&draft->job, draft_parse(draft, text), &draft->scope) : (Program){0};
}

void draft_dimension(Draft *draft, const char *name, const char *default_value, const char *minimum) {
  BundleSpecialisation *specialisation = specialisation_of(draft);
  BundleDimension dimension = {name, draft_program(draft, default_value), draft_program(draft, minimum)};
  PUSH(draft->job.arena, draft->scope.symbols,
       (ExprSymbol){name, SYMBOL_DIMENSION, .index = specialisation->dimensions.count});
  PUSH(draft->job.arena, specialisation->dimensions, dimension);
}

static BundleAxis axis_of(Draft *draft, const char *text) {
  if (same_text(text, "_")) return (BundleAxis){AXIS_FREE};
  bool name = draft_parse(draft, text)->kind == EXPR_NAME;
  if (name && !find_expr_symbol(&draft->scope, text)) draft_dimension(draft, text, NULL, NULL);
  const ExprSymbol *symbol = find_expr_symbol(&draft->scope, text);
  if (symbol && symbol->kind == SYMBOL_DIMENSION) return (BundleAxis){AXIS_DIMENSION, symbol->index};
  return (BundleAxis){AXIS_EXPRESSION, .size = draft_program(draft, text)};
}

static BundleArgument *add_argument(Draft *draft, BundleArgument argument, SymbolKind kind, const char *shape) {
  BundleSpecialisation *specialisation = specialisation_of(draft);
  argument.any_rank = !shape;
  char *rest = arena_string(draft->job.arena, shape ? shape : "");
  if (*rest == '[')
    compile_shape(&draft->job, draft_parse(draft, rest), &draft->scope, &argument);
  else
    for (char *size; (size = strsep(&rest, ";")) && *size;)
      PUSH(draft->job.arena, argument.axes, axis_of(draft, size + (*size == ' ')));
  PUSH(draft->job.arena, draft->scope.symbols,
       (ExprSymbol){argument.name, kind, .index = specialisation->arguments.count, .presence = TILECAST_OPTIONAL});
  PUSH(draft->job.arena, specialisation->arguments, argument);
  return LAST(specialisation->arguments);
}

BundleArgument *draft_tensor(Draft *draft, const char *name, tilecast_role role, DType dtype, const char *shape) {
  return add_argument(draft, (BundleArgument){name, TILECAST_TENSOR, role, .dtype = runtime_dtype(dtype)},
                      SYMBOL_TENSOR, shape);
}

BundleArgument *draft_list(Draft *draft, const char *name, const char *shape) {
  return add_argument(draft,
                      (BundleArgument){name, TILECAST_LIST, .dtype_rule = DTYPE_RULE_ANY, .strides = STRIDES_ANY},
                      SYMBOL_LIST, shape);
}

BundleArgument *draft_scalar(Draft *draft, const char *name, DType dtype) {
  bool real = dtype_is_float(dtype);
  return add_argument(draft,
                      (BundleArgument){name, real ? TILECAST_REAL : TILECAST_INTEGER, .dtype = runtime_dtype(dtype)},
                      real ? SYMBOL_REAL : SYMBOL_INTEGER, "");
}

void draft_require(Draft *draft, const char *condition, const char *message) {
  PUSH(draft->job.arena, specialisation_of(draft)->requirements,
       compile_requirement(&draft->job, draft_parse(draft, condition), message, NOWHERE, &draft->scope));
}

BundleVariant *draft_variant(Draft *draft, const char *name, const char *guard) {
  Job *job = &draft->job;
  BundleVariant variant = {name, draft->target, guard};
  Exprs parts = split_conjunction(job->arena, fold_expression(job, draft_parse(draft, guard), &draft->scope));
  FOR_EACH (part, parts)
    PUSH(job->arena, variant.conditions, compile_expression(job, *part, &draft->scope));
  PUSH(job->arena, specialisation_of(draft)->variants, variant);
  return variant_of(draft);
}

void draft_piece(Draft *draft, const char *bytes) {
  PUSH(draft->job.arena, variant_of(draft)->workspace, (BundlePiece){"piece", draft_program(draft, bytes)});
}

BundleLaunch *draft_launch(Draft *draft, const char *grid) {
  BundleVariant *variant = variant_of(draft);
  PUSH(draft->job.arena, variant->launches,
       (BundleLaunch){draft->model.modules.count, .grid = {draft_program(draft, grid)}, .threads = 128});
  PUSH(draft->job.arena, draft->model.modules, (BundleModule){variant->target, variant->name, {"ptx", strlen("ptx")}});
  return launch_of(draft);
}

void draft_parameter(Draft *draft, const char *text, DType dtype) {
  const ExprSymbol *symbol = find_expr_symbol(&draft->scope, text);
  BundleParameter parameter = {text, PARAMETER_VALUE, .dtype = runtime_dtype(dtype)};
  if (*text == '#')
    parameter = (BundleParameter){text, PARAMETER_WORKSPACE, text[1] - '0'};
  else if (symbol && symbol->kind > SYMBOL_DIMENSION)
    parameter = (BundleParameter){text, PARAMETER_ARGUMENT, symbol->index};
  else
    parameter.value = draft_program(draft, text);
  PUSH(draft->job.arena, launch_of(draft)->parameters, parameter);
}

void draft_map(Draft *draft, const char *source, const char *rows, const char *columns, const char *stride,
               const uint32_t box[2]) {
  draft_parameter(draft, source, DTYPE_F32);
  BundleParameter *map = LAST(launch_of(draft)->parameters);
  map->kind = map->kind == PARAMETER_WORKSPACE ? PARAMETER_PIECE_MAP : PARAMETER_TENSOR_MAP;
  map->dtype = runtime_dtype(DTYPE_F32);
  PUSH(draft->job.arena, map->axes, (BundleMapAxis){draft_program(draft, rows), draft_program(draft, stride), box[0]});
  PUSH(draft->job.arena, map->axes, (BundleMapAxis){draft_program(draft, columns), draft_program(draft, "1"), box[1]});
}

void draft_column(Draft *draft, ParameterKind kind, const char *text, DType dtype) {
  BundleParameter parameter = {text, kind, .dtype = runtime_dtype(dtype)};
  const char *list = specialisation_of(draft)->arguments.items[launch_of(draft)->list].name;
  compile_column(&draft->job, draft_parse(draft, text), "item", list, &draft->scope, &parameter);
  PUSH(draft->job.arena, launch_of(draft)->parameters, parameter);
}

void draft_everything(Draft *draft) {
  draft_list(draft, "inputs", "_; width");
  BundleArgument *scale = draft_scalar(draft, "scale", DTYPE_F32);
  scale->presence = TILECAST_OPTIONAL;
  scale->default_real = 2.5;
  draft_scalar(draft, "block", DTYPE_I32);
  draft_dimension(draft, "rows", "sum(size(t, 0) for t in inputs)", "1");
  draft_tensor(draft, "output", TILECAST_OUT, DTYPE_U8, "[rows if d == 0 else width for d in range(2)]")->dtype_rule =
      DTYPE_RULE_SAME;
  draft_tensor(draft, "counts", TILECAST_OUT, DTYPE_I32, "cdiv(rows, block); 3")->presence = TILECAST_OPTIONAL;
  draft_require(draft, "all(not overlaps(output, t) for t in inputs)", "the output overlaps input {index(t)}");
  draft_variant(draft, "fast", "aligned(output, 16) and rows <= multiprocessors")->gpu = "NVIDIA H100";
  draft_piece(draft, "rows * 4");
  BundleLaunch *launch = draft_launch(draft, "2 * len(chunk(inputs))");
  *launch = (BundleLaunch){launch->module,    draft_program(draft, "width > 0"), {launch->grid[0]}, 64, 2, 1024, true,
                           .list_capacity = 4};
  draft_column(draft, PARAMETER_COLUMN, "address(item)", DTYPE_U64);
  draft_column(draft, PARAMETER_PREFIX, "numel(item)", DTYPE_I32);
  draft_parameter(draft, "scale", DTYPE_F32);
  draft_parameter(draft, "#0", DTYPE_U64);
  draft_parameter(draft, "output_stride0", DTYPE_I64);
  LAST(draft->model.modules)->cubin = (Blob){"\177ELF\0\1", 6};
  draft->target = 1;
  draft_variant(draft, "reference", "true")->reference = true;
  draft_launch(draft, "rows");
  LAST(draft->model.kernels)->metadata = (Blob){"notes", 5};
  draft_kernel(draft, "helper", true);
}

void draft_caller(Draft *draft) {
  Arena *arena = draft->job.arena;
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "n");
  BundleVariant *variant = draft_variant(draft, "outer", "true");
  draft_piece(draft, "4 * n");
  BundlePass piece = {PASS_PIECE, .dtype = runtime_dtype(DTYPE_F32)};
  PUSH(arena, piece.shape, draft_program(draft, "n"));
  BundleLaunch call = {.is_call = true, .callee = 1};
  PUSH(arena, call.passes, (BundlePass){PASS_ARGUMENT});
  PUSH(arena, call.passes, piece);
  PUSH(arena, variant->launches, call);
  draft_launch(draft, "1");
  draft_parameter(draft, "#0", DTYPE_U64);

  draft_kernel(draft, "callee", true);
  draft_tensor(draft, "source", TILECAST_IN, DTYPE_F32, "count");
  draft_tensor(draft, "target", TILECAST_OUT, DTYPE_F32, "count");
  for (int small = 1; small >= 0; small--) {
    draft_variant(draft, small ? "small" : "large", small ? "count <= 8" : "true");
    draft_piece(draft, "count");
    draft_launch(draft, "count");
    draft_parameter(draft, "target", DTYPE_U64);
    draft_parameter(draft, "#0", DTYPE_U64);
  }
}

static void close_bundle(void *bundle) {
  tilecast_close(bundle);
}

tilecast_bundle *draft_open(Draft *draft, const tilecast_options *options) {
  Blob bytes = encode_bundle(draft->job.arena, &draft->model);
  tilecast_bundle *bundle;
  ASSERT_OK(tilecast_open_memory(bytes.data, bytes.size, options, &bundle));
  arena_defer(draft->job.arena, close_bundle, bundle);
  return bundle;
}

tilecast_tensor made_up(Draft *draft, uintptr_t address, DType dtype, int rank, const int64_t *shape) {
  return (tilecast_tensor){(void *)address,
                           {TILECAST_CUDA, 0},
                           rank,
                           runtime_dtype(dtype),
                           arena_copy(draft->job.arena, shape, rank * sizeof *shape)};
}
