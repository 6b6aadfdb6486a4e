// Inline PTX: Triton's elementwise form, and the thread-level one that infers its constraints.
#include "compiler/frontend/interpreter.h"

#include <ctype.h>
#include <stdlib.h>

// Replaces each `$n` by `pieces[n]`. LLVM ends the process on an operand that it does not have, so that is checked
// here.
static const char *substitute(Interpreter *self, const char *template, Strings pieces) {
  Text text = {self->arena};
  for (const char *next = template; *next;) {
    size_t plain = strcspn(next, "$");
    text_write(&text, next, plain);
    if (!*(next += plain)) break;
    bool braced = next[1] == '{';
    if (!isdigit((unsigned char)next[1 + braced])) {
      text_append(&text, "$$");
      next += next[1] == '$' ? 2 : 1;
      continue;
    }
    char *end;
    unsigned long number = strtoul(next + 1 + braced, &end, 10);
    if (number >= pieces.count)
      FAIL(self, "this PTX names $%lu, but has only %zu results and operands", number, pieces.count);
    text_append(&text, pieces.items[number]);
    next = end + (braced && *end == '}');
  }
  return text_string(&text);
}

static int registers_for(Element element, int pack) {
  return element_bytes(element) >= 4 ? pack : (pack * element_bytes(element) + 3) / 4;
}

// Returns the constraints without blanks or clobbers.
static const char *check_constraints(Interpreter *self, const char *given, int results, int operands) {
  Text text = {self->arena};
  int count = 0;
  Strings items = split_text(self->arena, given, ", ");
  FOR_EACH (each, items) {
    const char *item = *each;
    if (*item == '~') continue;
    const char *letter = *item != '=' ? item : item + 1 + (item[1] == '&');
    bool tied = count >= results && !item[strspn(item, "0123456789")] && strtol(item, NULL, 10) < results;
    if (!tied && (strlen(letter) != 1 || !strchr("bchrlfd", *letter) || (*item == '=') != (count < results)))
      FAIL(self, "the constraint '%s' is not supported here; the %d results come first, as in '=r', then the operands",
           item, results);
    text_format(&text, "%s%s", count++ ? "," : "", item);
  }
  if (count != results + operands)
    FAIL(self, "this PTX has %d results and %d operands, but %d constraints", results, operands, count);
  return text_string(&text);
}

static Object map_ptx(Interpreter *self, const Call *call) {
  const Object *given = call->arguments;
  Object arguments = items_of(self, given[2]);
  Object dtypes = as_tuple(&given[3]);
  int pack = (int)expect_integer(self, given[5], "pack", 1, 64);
  int inputs = 0;
  int outputs = 0;
  if (!is_power_of_two(pack) || !dtypes.count) FAIL(self, "pack must be a power of two, and there must be a result");
  Values values = {0};
  FOR_EACH (argument, arguments) {
    Value *value = to_value(self, *argument);
    PUSH(self->arena, values, value);
    inputs += registers_for(value->type.element, pack);
  }
  broadcast_together(self, values.items, values.count);
  Op *op = add_op(&self->builder, expect_truth(self, given[4], "is_pure") ? OP_MAP_PTX : OP_MAP_VOLATILE_PTX,
                  values.items, values.count);
  Objects results = {0};
  FOR_EACH (dtype, dtypes) {
    Element element = expect_element(self, *dtype, "dtype");
    Type type = values.count ? with_element(values.items[0]->type, element) : (Type){element};
    PUSH(self->arena, results, value_object(add_result(&self->builder, op, type)));
    outputs += registers_for(element, pack);
  }
  Strings pieces = {0};
  for (int i = 0; i < inputs + outputs; i++)
    PUSH(self->arena, pieces, arena_format(self->arena, "${%d}", i));
  op->ptx.pack = pack;
  op->ptx.text = substitute(self, expect_string(self, given[0], "the PTX"), pieces);
  op->ptx.constraints = check_constraints(self, expect_string(self, given[1], "constraints"), outputs, inputs);
  return given[3].kind == OBJECT_TUPLE ? tuple_object(results) : value_object(result_of(op));
}

typedef struct {
  Strings pieces;
  Text constraints;
  int registers;
} Operands;

static const char *constraint_letter(Type type) {
  int bytes = element_bytes(type.element);
  if (is_bool(type)) return "b";
  if (bytes <= 2) return "h";
  if (is_float(type)) return bytes == 4 ? "f" : "d";
  return bytes == 4 ? "r" : "l";
}

static void add_registers(Interpreter *self, Operands *operands, Type type, const char *prefix) {
  Text piece = {self->arena};
  for (int i = 0; i < element_count(type.shape); i++) {
    text_format(&operands->constraints, "%s%s%s", operands->registers ? "," : "", prefix, constraint_letter(type));
    text_format(&piece, "%s${%d}", i ? ", " : "", operands->registers++);
  }
  PUSH(self->arena, operands->pieces, type.shape.rank ? arena_format(self->arena, "{%s}", piece.data) : piece.data);
}

static bool is_tile_description(Object result) {
  return result.kind == OBJECT_TUPLE && result.count == 2 && result.items[0].kind == OBJECT_TYPE &&
         is_whole_number(known(result.items[1]));
}

static Type result_type(Interpreter *self, Object result) {
  if (result.kind == OBJECT_VALUE) return result.value->type;
  if (!is_tile_description(result)) return (Type){expect_element(self, result, "a result")};
  return tile_type(&self->builder, result.items[0].type->element, expect_shape(self, tuple_of_one(&result.items[1])));
}

// A result that is given as a value is also a last operand, tied to it.
static Objects add_results(Interpreter *self, Op *op, Object results, Operands *operands) {
  Objects made = {0};
  int position = 0;
  FOR_EACH (result, results) {
    Type type = result_type(self, *result);
    PUSH(self->arena, made, value_object(add_result(&self->builder, op, type)));
    bool is_tied = result->kind == OBJECT_VALUE;
    if (is_tied) PUSH(self->arena, op->operands, result->value);
    for (int end = position + element_count(type.shape); position < end; position++)
      if (is_tied) text_format(&operands->constraints, ",%d", position);
  }
  return made;
}

static Object thread_ptx(Interpreter *self, const Call *call) {
  const char *template = expect_string(self, call->arguments[0], "the PTX");
  Object wanted = call->arguments[1], arguments = call->arguments[2];
  bool several = wanted.kind == OBJECT_TUPLE && !is_tile_description(wanted);
  Object results = several ? wanted : (Object){OBJECT_TUPLE, .items = &wanted, .count = wanted.kind != OBJECT_NONE};
  if (results.count || arguments.count) require_thread_level(self, call->name);
  // Where there are several instructions, a result may be written before the last operand is read.
  const char *fresh = strchr(template, ';') != strrchr(template, ';') ? "=&" : "=";
  Operands operands = {.constraints = {self->arena}};
  Values values = {0};
  FOR_EACH (result, results)
    add_registers(self, &operands, result_type(self, *result), result->kind == OBJECT_VALUE ? "=" : fresh);
  FOR_EACH (argument, arguments) {
    if (argument->kind == OBJECT_INTEGER) {
      PUSH(self->arena, operands.pieces, object_text(self->arena, *argument));
      continue;
    }
    Value *value = to_value(self, *argument);
    PUSH(self->arena, values, value);
    add_registers(self, &operands, value->type, "");
  }
  Op *op = add_op(&self->builder, expect_truth(self, call->arguments[3], "pure") ? OP_PTX : OP_VOLATILE_PTX,
                  values.items, values.count);
  Objects made = add_results(self, op, results, &operands);
  op->ptx.text = substitute(self, template, operands.pieces);
  op->ptx.constraints = text_string(&operands.constraints);
  if (several) return tuple_object(made);
  return made.count ? made.items[0] : NONE;
}

const Builtin PTX_BUILTINS[] = {
    {"tl.inline_asm_elementwise", "asm constraints args dtype is_pure pack", map_ptx},
    {"tc.asm", "text results? *operands pure?", thread_ptx},
    {0},
};
