// Built-ins on single elements: casts, selection, hints, positions, and printing.
#include "compiler/frontend/interpreter.h"

static Object convert_with_rounding(Interpreter *self, Value *value, Element element, const char *rounding) {
  bool toward_zero = same_text(rounding, "rtz");
  if (!toward_zero && !same_text(rounding, "rtne"))
    FAIL(self, "fp_downcast_rounding is 'rtne' or 'rtz', not '%s'", rounding);
  Object source = value_object(value);
  Object dtype = type_object(self->arena, (Type){element});
  if (same_element(value->type.element, element)) return source;
  if (toward_zero) return call_library(self, "_round_toward_zero", (Object[]){source, dtype}, 2);
  if (is_float(value->type) && !is_float((Type){element}))
    FAIL(self, "fp_downcast_rounding is for casts between floats; a cast to an integer rounds toward zero");
  return value_object(to_element(self, source, element));
}

static Object cast(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  Element element = expect_element(self, given[1], "dtype");
  Value *value = to_value(self, given[0]);
  bool keeps_bits = expect_truth(self, given[3], "bitcast");
  if (given[2].kind && !keeps_bits)
    return convert_with_rounding(self, value, element, expect_string(self, given[2], "fp_downcast_rounding"));
  if (!keeps_bits || element.space || is_pointer(value->type))
    return value_object(to_element(self, value_object(value), element));
  if (dtype_bits(element.dtype) != dtype_bits(value->type.element.dtype))
    FAIL(self, "a bitcast keeps the width, but %s and %s differ", language_dtype_name(value->type.element.dtype),
         language_dtype_name(element.dtype));
  return value_object(build_bitcast(&self->builder, value, element));
}

static Object pointer_type(Interpreter *self, const Call *call) {
  Element element = expect_element(self, call->arguments[0], "a pointer's element type");
  if (element.space) FAIL(self, "pointers to pointers are not supported; load a tl.uint64 and cast it");
  if (call->variant == SPACE_GLOBAL && call->arguments[1].kind &&
      !equal_objects(known(call->arguments[1]), integer_object(1)))
    FAIL(self, "address_space must be 1, for global memory; tc.shared gives pointers to shared memory");
  return type_object(self->arena, (Type){{element.dtype, call->variant}});
}

static Object block_type(Interpreter *self, const Call *call) {
  Element element = expect_element(self, call->arguments[0], "element_ty");
  return type_object(self->arena, (Type){element, expect_shape(self, call->arguments[1])});
}

static Object to_tensor(Interpreter *self, const Call *call) {
  return value_object(to_value(self, call->arguments[0]));
}

static Object where(Interpreter *self, const Call *call) {
  Value *values[3] = {to_condition(self, call->arguments[0])};
  promote(self, call->arguments[1], call->arguments[2], values + 1);
  broadcast_together(self, values, 3);
  return value_object(build_select(&self->builder, values[0], values[1], values[2]));
}

static Value *build_intrinsic(Interpreter *self, const char *name, Value **operands, size_t count) {
  Value *result = build(&self->builder, OP_INTRINSIC, operands[0]->type, operands, count);
  result->op->intrinsic = name;
  return result;
}

static Object extreme(Interpreter *self, const Call *call) {
  Object operands[2];
  for (int i = 0; i < 2; i++) {
    Value *value = to_value(self, call->arguments[i]);
    if (is_pointer(value->type)) FAIL(self, "%s does not take pointers", call->name);
    bool widened =
        is_float(value->type) && value->type.element.dtype != DTYPE_F16 && value->type.element.dtype != DTYPE_F64;
    operands[i] = value_object(widened ? to_element(self, value_object(value), (Element){DTYPE_F32}) : value);
  }
  Value *values[2];
  promote(self, operands[0], operands[1], values);
  if (is_float(values[0]->type) && expect_truth(self, call->arguments[2], "propagate_nan"))
    return value_object(
        build_intrinsic(self, call->variant == OP_MINIMUM ? "llvm.minimum" : "llvm.maximum", values, 2));
  return value_object(build_binary(&self->builder, call->variant, values[0], values[1]));
}

static void require_language(Interpreter *self, const Call *call) {
  if (!self->frame->module->part_of_language) FAIL(self, "%s is private to the language's own library", call->name);
}

static Object intrinsic(Interpreter *self, const Call *call) {
  require_language(self, call);
  Object given = call->arguments[1];
  Value **values = NEW_ARRAY(self->arena, Value *, given.count), *pair[2];
  values[0] = to_value(self, given.items[0]);
  for (size_t i = 1; i < given.count; i++) {
    promote(self, value_object(values[0]), given.items[i], pair);
    values[0] = pair[0];
  }
  for (size_t i = 1; i < given.count; i++)
    values[i] = to_element(self, given.items[i], values[0]->type.element);
  broadcast_together(self, values, given.count);
  return value_object(build_intrinsic(self, call->arguments[0].string, values, given.count));
}

static Object special_register(Interpreter *self, const Call *call) {
  require_language(self, call);
  if (expect_truth(self, call->arguments[2], "per_thread")) require_thread_level(self, "a thread's position");
  Value *value = build(&self->builder, OP_SPECIAL, scalar_type(DTYPE_I32), NULL, 0);
  value->op->special.name = call->arguments[0].string;
  value->op->special.end = (int64_t)call->arguments[1].integer;
  return value_object(value);
}

enum { SETTING_THREADS, SETTING_CLUSTER, SETTING_CAPABILITY, SETTING_EXACT };

static Object setting(Interpreter *self, const Call *call) {
  const CompileRequest *request = self->builder.kernel->request;
  request->target->asked->identity |= call->variant == SETTING_CAPABILITY || call->variant == SETTING_EXACT;
  const int values[] = {self->builder.kernel->threads, request->cluster ? request->cluster : 1,
                        request->target->capability};
  return call->variant == SETTING_EXACT ? bool_object(request->target->exact) : integer_object(values[call->variant]);
}

static Object is_per_thread(Interpreter *self, const Call *call) {
  (void)call;
  return bool_object(self->builder.per_thread);
}

static Object supports(Interpreter *self, const Call *call) {
  const char *name = expect_string(self, call->arguments[0], "a feature's name");
  TargetFeature feature = find_feature(self->builder.job, name, self->builder.at);
  return bool_object(target_supports(self->builder.kernel->request->target, feature));
}

static Object hint(Interpreter *self, const Call *call) {
  if (is_number(call->arguments[0])) return call->arguments[0];
  Value *value = to_value(self, call->arguments[0]);
  Object promises = as_tuple(&call->arguments[1]);
  size_t needed = value->type.shape.rank ? value->type.shape.rank : 1;
  if (promises.count != needed)
    FAIL(self, "%s needs %zu values for %s, one for each axis", call->name, needed, DESCRIBE(self, call->arguments[0]));
  int *table = NEW_ARRAY(self->arena, int, needed);
  for (size_t i = 0; i < needed; i++)
    table[i] = (int)expect_integer(self, promises.items[i], "each value", 1, INT32_MAX);
  if (is_constant(value)) return call->arguments[0];
  Value *result = build(&self->builder, OP_HINT, value->type, OPERANDS(value));
  result->op->hint.kind = call->variant;
  result->op->hint.by_axis = table;
  result->nullable = value->nullable;
  // Triton marks the value itself, so kernels rely on a hint whose result they drop.
  FOR_EACH (variable, self->frame->variables)
    if (variable->object.kind == OBJECT_VALUE && variable->object.value == value) variable->object.value = result;
  return value_object(result);
}

static Object device_print(Interpreter *self, const Call *call) {
  const char *prefix = expect_string(self, call->arguments[0], "the first argument");
  Object given = call->arguments[1];
  if (!given.count) add_op(&self->builder, OP_PRINT, NULL, 0)->message.text = prefix;
  for (size_t i = 0; i < given.count; i++) {
    Value *value = to_value(self, given.items[i]);
    bool hexadecimal = expect_truth(self, call->arguments[2], "hex");
    if (is_float(value->type) && !hexadecimal) value = to_element(self, given.items[i], (Element){DTYPE_F64});
    Op *op = add_op(&self->builder, OP_PRINT, OPERANDS(value));
    op->message.text = given.count > 1 ? arena_format(self->arena, "%s (operand %zu)", prefix, i) : prefix;
    op->message.hexadecimal = hexadecimal;
  }
  return NONE;
}

static Object device_assert(Interpreter *self, const Call *call) {
  Object holds = value_object(to_condition(self, call->arguments[0]));
  if (call->arguments[2].kind)
    holds = binary_operation(self, OPERATOR_BIT_OR, holds, unary_operation(self, OPERATOR_NOT, call->arguments[2]));
  assert_at_run_time(self, holds,
                     call->arguments[1].kind ? object_text(self->arena, call->arguments[1]) : "this assertion fails");
  return NONE;
}

const Builtin VALUE_BUILTINS[] = {
    {"tl.cast", "input dtype fp_downcast_rounding? bitcast?", cast},
    {"tl.pointer_type", "element_ty address_space? const?", pointer_type, SPACE_GLOBAL},
    {"tc.remote_pointer_type", "element_ty", pointer_type, SPACE_CLUSTER},
    {"tl.to_tensor", "x", to_tensor},
    {"tl.tensor", "x", to_tensor},
    {"tl.where", "condition x y", where},
    {"tl.minimum", "x y propagate_nan?", extreme, OP_MINIMUM},
    {"tl.maximum", "x y propagate_nan?", extreme, OP_MAXIMUM},
    {"tl._intrinsic", "name *operands", intrinsic},
    {"tl._special_register", "name end per_thread?", special_register},
    {"tl._is_per_thread", "", is_per_thread},
    {"tl.block_type", "element_ty shape", block_type},
    {"tc.num_threads", "", setting, SETTING_THREADS},
    {"tc.cluster_size", "", setting, SETTING_CLUSTER},
    {"tc.capability", "", setting, SETTING_CAPABILITY},
    {"tc.supports", "feature", supports},
    {"tc.exact_architecture", "", setting, SETTING_EXACT},
    {"tl.multiple_of", "input values", hint, HINT_MULTIPLE_OF},
    {"tl.max_contiguous", "input values", hint, HINT_CONTIGUOUS},
    {"tl.max_constancy", "input values", hint, HINT_CONSTANT},
    {"tl.device_print", "prefix *args hex?", device_print},
    {"print", "prefix *args hex?", device_print},
    {"tl.device_assert", "cond msg? mask?", device_assert},
    {0},
};
