// The IR as text, for `--emit ir` and for tests. Values are numbered in the order in which they appear.
#include "compiler/ir/builder.h"
#include "support/text.h"

#include <inttypes.h>

typedef struct {
  Text text;
  int *numbers, count;
  VECTOR(const Op *) enclosing;
} Printer;

static void print_definitions(Printer *printer, Values values) {
  FOR_EACH (item, values) {
    const Value *value = *item;
    printer->numbers[value->id] = printer->count++;
    text_format(&printer->text, "%s%%%d: %s", item == values.items ? "" : ", ", printer->numbers[value->id],
                describe_type(printer->text.arena, value->type));
    if (value->type.local)
      text_append(&printer->text, " <local>");
    else if (!same_layout(value->layout, private_layout(value->type)))
      text_format(&printer->text, " <%s>", describe_layout(printer->text.arena, value->layout));
  }
}

static int table_length(const Op *op) {
  if (op->code == OP_PICK) return element_count(result_of(op)->type.shape);
  return op->code == OP_TRANSPOSE || op->code == OP_HINT ? result_of(op)->type.shape.rank : 0;
}

static void print_attributes(Printer *printer, const Op *op) {
  Text *text = &printer->text;
  if (op->code == OP_CONSTANT && is_float(result_of(op)->type))
    text_format(text, " %.9g", constant_as_float(result_of(op)));
  else if (op->code == OP_CONSTANT || op->number)
    text_format(text, " %" PRId64, op->number);
  if (op->text && *op->text) text_format(text, " \"%.*s\"", (int)strcspn(op->text, "\n"), op->text);
  if (op->constraints) text_format(text, " \"%s\"", op->constraints);
  if (op->reverse) text_append(text, " reverse");
  for (int i = 0, count = table_length(op); i < count; i++)
    text_format(text, "%s%d%s", i ? ", " : " [", op->table[i], i + 1 == count ? "]" : "");
  for (size_t depth = 0; op->target && depth < printer->enclosing.count; depth++)
    if (printer->enclosing.items[depth] == op->target) text_format(text, " @%zu", depth);
}

static void print_ops(Printer *printer, const Region *region) {
  Text *text = &printer->text;
  int indent = 2 + 2 * (int)printer->enclosing.count;
  FOR_EACH (item, region->ops) {
    const Op *op = *item;
    text_format(text, "%*s", indent, "");
    print_definitions(printer, op->results);
    text_format(text, "%s%s", op->results.count ? " = " : "", OP_INFO[op->code].name);
    print_attributes(printer, op);
    FOR_EACH (operand, op->operands)
      text_format(text, "%s %%%d", operand == op->operands.items ? "" : ",", printer->numbers[(*operand)->id]);
    for (int i = 0; i < 2 && op->regions[i]; i++) {
      if (i)
        text_append(text, " else {");
      else
        text_format(text, " @%zu { ", printer->enclosing.count);
      print_definitions(printer, op->regions[i]->arguments);
      text_append(text, "\n");
      PUSH(text->arena, printer->enclosing, op);
      print_ops(printer, op->regions[i]);
      printer->enclosing.count--;
      text_format(text, "%*s}", indent, "");
    }
    text_append(text, "\n");
  }
}

const char *dump_kernel(Arena *arena, const Kernel *kernel) {
  Printer printer = {{arena}, NEW_ARRAY(arena, int, kernel->value_count)};
  text_format(&printer.text, "kernel %s, %d threads {\n", kernel->request->kernel, kernel->threads);
  print_ops(&printer, &kernel->body);
  text_append(&printer.text, "}\n");
  return printer.text.data;
}
