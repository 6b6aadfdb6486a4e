// Builds a one-kernel bundle straight from its model, so that the runtime is tested without the compiler.
#ifndef TILECAST_TESTS_DRAFT_H
#define TILECAST_TESTS_DRAFT_H

#include "expr/expr.h"
#include "rig.h"

// Each `draft_` function adds to the latest specialisation, variant or launch. What it returns moves with the next of
// its kind.
typedef struct {
  Job job;
  BundleModel model;
  ExprScope scope;
  uint32_t target; // Of the next variant: 0 is sm_90a and 1 is sm_80.
} Draft;

// For cmocka_unit_test_setup_teardown: a draft of the kernel "k", with one empty specialisation.
int draft_setup(void **state);
int draft_teardown(void **state);
#define DRAFT_TEST(test) cmocka_unit_test_setup_teardown(test, draft_setup, draft_teardown)

void draft_kernel(Draft *draft, const char *name, bool hidden);
void draft_specialisation(Draft *draft);
// `shape` is sizes between semicolons, where a new name is a dimension; null for any rank.
BundleArgument *draft_tensor(Draft *draft, const char *name, tilecast_role role, DType dtype, const char *shape);
BundleArgument *draft_list(Draft *draft, const char *name, const char *shape);
BundleArgument *draft_scalar(Draft *draft, const char *name, DType dtype);
void draft_dimension(Draft *draft, const char *name, const char *default_value, const char *minimum);
void draft_require(Draft *draft, const char *condition, const char *message);
BundleVariant *draft_variant(Draft *draft, const char *name, const char *guard);
void draft_piece(Draft *draft, const char *bytes);
// With a module of its own, whose entry has the variant's name.
BundleLaunch *draft_launch(Draft *draft, const char *grid);
// An argument's name, "#0" for a workspace piece, or an expression, which is passed as `dtype`.
void draft_parameter(Draft *draft, const char *text, DType dtype);
// A map of f32 [rows, columns] over an argument or "#0", with contiguous rows `stride` apart.
void draft_map(Draft *draft, const char *source, const char *rows, const char *columns, const char *stride,
               const uint32_t box[2]);
void draft_column(Draft *draft, ParameterKind kind, const char *text, DType dtype);

Program draft_program(Draft *draft, const char *text);
const Expr *draft_parse(Draft *draft, const char *text);
// Uses every part of the format.
void draft_everything(Draft *draft);
// "k" takes x [n]. It calls "callee" with x and a workspace piece, and launches once itself.
void draft_caller(Draft *draft);
// The bundle closes with the draft. `options` may be null.
tilecast_bundle *draft_open(Draft *draft, const tilecast_options *options);

// A contiguous tensor on cuda:0 at a made-up address, for calls that run no kernel.
tilecast_tensor made_up(Draft *draft, uintptr_t address, DType dtype, int rank, const int64_t *shape);
#define MADE_UP(draft, address, dtype, ...) \
  made_up(draft, address, dtype, COUNT_OF(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})
#define CALL(...) \
  ((tilecast_call){sizeof(tilecast_call), (tilecast_value[]){__VA_ARGS__}, COUNT_OF(((tilecast_value[]){__VA_ARGS__}))})
#define T(tensor) tilecast_tensor_value(&(tensor))
#define NO_VALUE tilecast_tensor_value(NULL)

#endif
