// The IR as text, for `--emit` and for tests. Each line of the template stands above the operations that come from it.
//
// A value has the name of the first variable that held it, and otherwise a number. `%x.2` is the second with that name.
#include "compiler/ir/builder.h"
#include "compiler/ir/matrix.h"
#include "support/file.h"
#include "support/names.h"
#include "support/text.h"

#include <inttypes.h>

typedef struct {
  Job job;
  Text text;
  const char **names; // By value.
  NameTable *uses;    // How many values have each name.
  int unnamed;
  Location latest;
  VECTOR(const Op *) enclosing;
} Printer;

static void print_definitions(Printer *printer, Values values) {
  Text *text = &printer->text;
  FOR_EACH (item, values) {
    const Value *value = *item;
    printer->names[value->id] = value->name ? numbered_name(&printer->job, printer->uses, value->name)
                                            : arena_format(text->arena, "%d", printer->unnamed++);
    if (item != values.items) text_append(text, ", ");
    text_format(text, "%%%s: %s", printer->names[value->id], describe_type(text->arena, value->type));
    if (value->type.local)
      text_append(text, " <local>");
    else if (!same_layout(value->layout, private_layout(value->type)))
      text_format(text, " <%s>", describe_layout(text->arena, value->layout));
  }
}

static void print_word(Text *text, bool present, const char *word) {
  if (present) text_format(text, " %s", word);
}

static void print_first_line(Text *text, const char *string) {
  text_format(text, " \"%.*s\"", (int)strcspn(string, "\n"), string);
}

static void print_access(Text *text, AccessOptions access) {
  print_word(text, access.cache != CACHE_DEFAULT, CACHE_NAMES[access.cache]);
  print_word(text, access.eviction != EVICT_DEFAULT, EVICTION_NAMES[access.eviction]);
  print_word(text, access.is_volatile, "volatile");
  print_word(text, access.read_once, "once");
}

static void print_shared_tile(Text *text, const Matrix *matrix) {
  text_format(text, " %s%s", dtype_name(matrix->dtype), describe_shape(text->arena, matrix->shape));
  print_word(text, matrix->inner_axis == 0, "transposed");
  print_word(text, matrix->flat, "flat");
  if (matrix->panel_rows != matrix->shape.sizes[!matrix->inner_axis]) text_format(text, " of %d", matrix->panel_rows);
}

static void print_product(Text *text, const Product *product) {
  print_word(text, product->engine != ENGINE_PLAIN, ENGINE_NAMES[product->engine]);
  print_word(text, product->asynchronous, "async");
  for (int i = DOT_LEFT; i <= DOT_RIGHT; i++)
    if (product->staged[i] && is_shared_tile(product->staged[i])) print_shared_tile(text, product->staged[i]);
}

static void print_attributes(Text *text, const Op *op) {
  Type type = op->results.count ? result_of(op)->type : (Type){0};
  if (has_trait(op, TRAIT_PTX)) print_first_line(text, op->ptx.text);
  if (has_trait(op, TRAIT_MATRIX) && is_shared_tile(op->matrix)) print_shared_tile(text, op->matrix);
  switch (op->code) {
  case OP_CONSTANT:
    if (is_float(type))
      text_format(text, " %.9g", constant_as_float(result_of(op)));
    else
      text_format(text, " %" PRId64, op->bits);
    break;
  case OP_PARAMETER: text_format(text, " %d", op->parameter); break;
  case OP_SPECIAL: text_format(text, " %s", op->special.name); break;
  case OP_ARANGE: text_format(text, " from %" PRId64, op->start); break;
  case OP_ADD: print_word(text, op->cannot_wrap, "nowrap"); break;
  case OP_HINT:
    text_format(text, " %s %s", HINT_NAMES[op->hint.kind],
                describe_list(text->arena, op->hint.by_axis, type.shape.rank ? type.shape.rank : 1));
    break;
  case OP_INTRINSIC: text_format(text, " %s", op->intrinsic); break;
  case OP_TRANSPOSE: text_format(text, " %s", describe_list(text->arena, op->order, type.shape.rank)); break;
  case OP_PICK: text_format(text, " %s", describe_list(text->arena, op->picks, element_count(type.shape))); break;
  case OP_REDUCE:
  case OP_SCAN:
  case OP_GATHER:
    text_format(text, " axis=%d", op->along.axis);
    print_word(text, op->along.reverse, "reverse");
    print_word(text, op->along.crowded, "crowded");
    break;
  case OP_LOAD_BULK:
  case OP_LOAD_BOX:
    print_word(text, op->eviction != EVICT_DEFAULT, EVICTION_NAMES[op->eviction]);
    print_word(text, op->multicast, "multicast");
    break;
  case OP_LOAD:
  case OP_STORE: print_access(text, op->access); break;
  case OP_ATOMIC:
    text_format(text, " %s %s %s", ATOMIC_NAMES[op->atomic.kind], ORDER_NAMES[op->atomic.order],
                SCOPE_NAMES[op->atomic.scope]);
    break;
  case OP_SHARED:
  case OP_HOLD: text_format(text, " bytes=%" PRId64, op->allocation.bytes); break;
  case OP_DOT: print_product(text, op->product); break;
  case OP_MAKE_MAP: text_format(text, " %s", describe_shape(text->arena, *op->box)); break;
  case OP_NEXT_STEP: text_format(text, " counter=%d", op->counter); break;
  case OP_ARRIVE: print_word(text, op->alone, "alone"); break;
  case OP_CAPTURE: text_format(text, " %d", op->captured.operand); break;
  case OP_INIT_BARRIERS:
    text_format(text, " count=%d arrivals=%d", op->barriers.count, op->barriers.arrivals);
    print_word(text, op->barriers.cluster, "cluster");
    break;
  case OP_SPECIALIZE:
    FOR_EACH (partition, op->partitions)
      text_format(text, " (warp=%d registers=%d)", partition->first_warp, partition->registers);
    break;
  case OP_WAIT_STORES:
  case OP_WAIT_DOT:
  case OP_WAIT_PRODUCTS:
  case OP_WAIT_COPIES: text_format(text, " pending=%d", op->pending); break;
  case OP_PRINT:
  case OP_ASSERT: print_first_line(text, op->message.text); break;
  default: break;
  }
}

const char *describe_attributes(Arena *arena, const Op *op) {
  Text text = {arena};
  print_attributes(&text, op);
  return text_string(&text);
}

static void print_source_line(Printer *printer, Location at, int indent) {
  if (!at.source || !at.line || (at.source == printer->latest.source && at.line == printer->latest.line)) return;
  printer->latest = at;
  const char *line = line_start(at);
  if (!line) return;
  line += strspn(line, " \t");
  int length = (int)strcspn(line, "\r\n");
  text_format(&printer->text, "%*s# %s:%d: %.*s\n", indent, "", path_name(at.source->path), at.line, length, line);
}

static void print_ops(Printer *printer, const Region *region);

// A jump names its target by the depth that stands before the target's region.
static void print_regions(Printer *printer, const Op *op, int indent) {
  Text *text = &printer->text;
  for (int i = 0; i < 2 && op->regions[i]; i++) {
    if (i)
      text_append(text, " else {");
    else
      text_format(text, " @%zu {", printer->enclosing.count);
    if (op->regions[i]->arguments.count) text_append(text, " ");
    print_definitions(printer, op->regions[i]->arguments);
    text_append(text, "\n");
    PUSH(text->arena, printer->enclosing, op);
    print_ops(printer, op->regions[i]);
    printer->enclosing.count--;
    text_format(text, "%*s}", indent, "");
  }
}

static void print_ops(Printer *printer, const Region *region) {
  Text *text = &printer->text;
  int indent = 2 + 2 * (int)printer->enclosing.count;
  FOR_EACH (item, region->ops) {
    const Op *op = *item;
    if (op->code != OP_PARAMETER && op->code != OP_CAPTURE) print_source_line(printer, op->at, indent);
    text_format(text, "%*s", indent, "");
    print_definitions(printer, op->results);
    text_format(text, "%s%s", op->results.count ? " = " : "", OP_INFO[op->code].name);
    print_attributes(text, op);
    for (size_t depth = 0; op->target && depth < printer->enclosing.count; depth++)
      if (printer->enclosing.items[depth] == op->target) text_format(text, " @%zu", depth);
    FOR_EACH (operand, op->operands)
      text_format(text, "%s %%%s", operand == op->operands.items ? "" : ",", printer->names[(*operand)->id]);
    print_regions(printer, op, indent);
    text_append(text, "\n");
  }
}

const char *dump_kernel(Arena *arena, const Kernel *kernel) {
  Printer printer = {{arena}, {arena}, NEW_ARRAY(arena, const char *, kernel->value_count), NEW(arena, NameTable)};
  const char *kind = is_partition(kernel) ? "partition of" : "kernel";
  text_format(&printer.text, "%s %s, %d threads {\n", kind, kernel->request->kernel, kernel->threads);
  print_ops(&printer, &kernel->body);
  text_append(&printer.text, "}\n");
  Partitions partitions = partitions_of(arena, kernel);
  FOR_EACH (partition, partitions)
    text_append(&printer.text, dump_kernel(arena, partition->kernel));
  return printer.text.data;
}
