// Finds which of a signature's defaults a query can leave out. Those that loop over a list cost the most of any call.
#include "bundle/format.h"

// A bit for each that some programs read: `tokens * block` sets one bit in each.
typedef struct {
  uint64_t dimensions, arguments;
  bool gpu;
} Reads;

static void read_slot(Reads *reads, int64_t slot) {
  if (slot >= SLOT_ARGUMENTS)
    reads->arguments |= UINT64_C(1) << (slot - SLOT_ARGUMENTS);
  else if (slot >= SLOT_DIMENSIONS)
    reads->dimensions |= UINT64_C(1) << (slot - SLOT_DIMENSIONS);
}

static void add_reads(Reads *reads, const Program *program) {
  FOR_ITEMS (code, program->code) {
    reads->gpu |= code->from_slot && code->operand < SLOT_LOOPS;
    if (code->from_slot) read_slot(reads, code->operand);
    if (code->opcode == CODE_LOOP) read_slot(reads, code->argument);
    if (code->opcode < CODE_PRESENT || code->opcode >= CODE_CHUNK_BEGIN) continue;
    read_slot(reads, SLOT_ARGUMENTS + code->argument);
    read_slot(reads, code->item);
  }
}

static Reads reads_of_checks(const BundleSpecialisation *signature) {
  Reads reads = {0};
  FOR_ITEMS (argument, signature->arguments) {
    add_reads(&reads, &argument->rank);
    add_reads(&reads, &argument->size);
    FOR_ITEMS (axis, argument->axes) {
      if (axis->kind == AXIS_DIMENSION) read_slot(&reads, SLOT_DIMENSIONS + (int64_t)axis->dimension);
      if (axis->kind == AXIS_EXPRESSION) add_reads(&reads, &axis->size);
    }
  }
  FOR_ITEMS (requirement, signature->requirements) {
    add_reads(&reads, &requirement->condition);
    for (size_t i = 0; i < requirement->values.count; i++)
      add_reads(&reads, &requirement->values.items[i]);
  }
  for (size_t i = 0; i < signature->dimensions.count; i++) {
    if (!program_given(&signature->dimensions.items[i].minimum)) continue;
    read_slot(&reads, SLOT_DIMENSIONS + (int64_t)i);
    add_reads(&reads, &signature->dimensions.items[i].minimum);
  }
  return reads;
}

void classify_defaults(BundleSpecialisation *signature) {
  Reads reads = reads_of_checks(signature);
  reads.arguments = 0;
  // A default reads earlier dimensions, so one pass from the last finds all that the checked ones need.
  signature->checked_dimensions = signature->derived_dimensions = 0;
  for (size_t i = signature->dimensions.count; i-- > 0;) {
    bool checked = reads.dimensions >> i & 1;
    if (checked) add_reads(&reads, &signature->dimensions.items[i].default_value);
    uint64_t *set = checked ? &signature->checked_dimensions : &signature->derived_dimensions;
    *set |= UINT64_C(1) << i;
  }
  signature->shapes_read_gpu = reads.gpu;
  signature->defaults_read_outputs = false;
  for (size_t i = 0; i < signature->arguments.count; i++)
    if (reads.arguments >> i & 1)
      signature->defaults_read_outputs |= signature->arguments.items[i].role == TILECAST_OUT;
}
