// The expression language. Whatever compiles must pass the loader's checks, and mean the same once printed and read
// again.
#include "build/bundle/bundle.h"
#include "bundle/evaluate.h"
#include "bundle/format.h"
#include "expr/expr.h"
#include "fuzz.h"

#include <stdlib.h>

typedef struct {
  const char *text;
  BundleRequirement requirement;
} Attempt;

static void compile(Job *job, void *data) {
  Attempt *attempt = data;
  ExprSymbol symbols[] = {
      {"x", SYMBOL_TENSOR, .presence = TILECAST_OPTIONAL},
      {"inputs", SYMBOL_LIST, .index = 1},
      {"rows", SYMBOL_DIMENSION},
      {"scoring", SYMBOL_CONSTANT, {CONSTANT_STRING, {.string = "sigmoid"}}},
      {"dtype", SYMBOL_CONSTANT, {CONSTANT_DTYPE, {.dtype = DTYPE_BF16}}},
      {"total", SYMBOL_DEFINITION, .definition = parse_expression(job, "rows * 256", NOWHERE)},
  };
  ExprScope scope = {NULL, {symbols, COUNT_OF(symbols)}};
  Source source = {"fuzz", attempt->text, strlen(attempt->text)};
  attempt->requirement = compile_requirement(job, parse_expression(job, attempt->text, (Location){&source, 1, 1}),
                                             "{rows}", NOWHERE, &scope);
}

static void verify(BundleRequirement *requirement) {
  BundleArgument arguments[] = {{"x", TILECAST_TENSOR, .dtype_rule = DTYPE_RULE_ANY},
                                {"inputs", TILECAST_LIST, .dtype_rule = DTYPE_RULE_ANY}};
  BundleSpecialisation specialisation = {
      .arguments = {arguments, 2}, .dimensions = {&(BundleDimension){"rows"}, 1}, .requirements = {requirement, 1}};
  if (verify_model(&(BundleModel){.kernels = {&(BundleKernel){"k", .specialisations = {&specialisation, 1}}, 1}}) !=
      TILECAST_OK)
    abort();
}

static int64_t value_of(BundleRequirement *requirement) {
  verify(requirement);
  static const int64_t SHAPE[] = {3, 4, 0};
  tilecast_tensor tensors[3];
  for (uintptr_t i = 0; i < 3; i++)
    tensors[i] =
        (tilecast_tensor){(void *)(4096 + 40 * i), {TILECAST_CPU}, (int)i + 1, runtime_dtype(DTYPE_F32), SHAPE};
  Frame frame = {.longest_loop = MOST_RANGE,
                 .chunk_list = -1,
                 .tensors = {tensors + 1, tensors},
                 .slots = {132, [SLOT_DIMENSIONS] = 3, [SLOT_ARGUMENTS + 1] = 3}};
  return interpret(&frame, &requirement->condition);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Job job = {arena_create()};
  Attempt first = {size ? arena_substring(job.arena, (const char *)data, size) : ""};
  if (job_try(&job, compile, &first)) {
    int64_t value = value_of(&first.requirement);
    Attempt second = {first.requirement.condition.text};
    // Printing may add parentheses, and so pass the limit on nesting.
    if (job_try(&job, compile, &second) ? value_of(&second.requirement) != value : !strstr(job.error, "deep")) abort();
  }
  arena_destroy(job.arena);
  return 0;
}
