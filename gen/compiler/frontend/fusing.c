// Arithmetic for a launch with `fuse`, in which a sum takes a product unrounded, as it does in Triton.
#include "compiler/frontend/interpreter.h"

#include <math.h>

static Value *negated(Builder *builder, Value *value) {
  return build_binary(builder, OP_MULTIPLY, value, build_float(builder, value->type, -1));
}

static Value *fuse_or_build(Builder *builder, OpCode code, Value *values[2]) {
  for (int side = 0; side < 2 && (code == OP_ADD || code == OP_SUBTRACT); side++) {
    const Op *product = values[side]->op;
    if (product->code != OP_MULTIPLY || product->fuses_in != builder->region || values[!side]->op->code == OP_DOT)
      continue;
    Value *terms[] = {operand_of(product, 0), operand_of(product, 1), values[!side]};
    if (code == OP_SUBTRACT) terms[side ? 0 : 2] = negated(builder, terms[side ? 0 : 2]);
    Value *sum = build(builder, OP_INTRINSIC, values[0]->type, terms, COUNT_OF(terms));
    sum->op->intrinsic = "llvm.fma";
    return sum;
  }
  Value *result = build_binary(builder, code, values[0], values[1]);
  if (result->op->code == OP_MULTIPLY) result->op->fuses_in = builder->region;
  return result;
}

// A quotient is a product with a reciprocal, which ptxas fuses for Triton like any other.
static void make_factors(Interpreter *self, Value *values[2]) {
  float reciprocal = is_constant(values[1]) ? 1 / (float)constant_as_float(values[1]) : 0;
  if (isnormal(reciprocal)) {
    values[1] = build_float(&self->builder, values[1]->type, reciprocal);
  } else {
    Object factors =
        call_library(self, "_quotient_factors", (Object[]){value_object(values[0]), value_object(values[1])}, 2);
    for (int i = 0; i < 2; i++)
      values[i] = factors.items[i].value;
  }
}

// The language's own functions count on each rounding, so only the template's arithmetic is fused.
Value *build_arithmetic(Interpreter *self, OpCode code, Value *values[2]) {
  Builder *builder = &self->builder;
  if (!builder->kernel->request->fuse || !is_float(values[0]->type) || self->frame->module->part_of_language)
    return build_binary(builder, code, values[0], values[1]);
  if (code == OP_DIVIDE && values[0]->type.element.dtype == DTYPE_F32) {
    make_factors(self, values);
    code = OP_MULTIPLY;
  }
  return fuse_or_build(builder, code, values);
}
