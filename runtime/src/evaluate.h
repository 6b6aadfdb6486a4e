// Runs bytecode over the values of one call.
#ifndef TILECAST_EVALUATE_H
#define TILECAST_EVALUATE_H

#include "arithmetic.h"
#include "model.h"

typedef struct {
  // The first fault and where it was. A program that faults gives 0, so several can run before anyone looks.
  ArithmeticFault fault;
  const Program *faulty;
  int64_t longest_loop;
  int64_t chunk_list, chunk_begin, chunk_end;     // `chunk_list` is -1 outside a launch over a list.
  const tilecast_tensor *tensors[MOST_ARGUMENTS]; // Null if absent; of a list, the first.
  int64_t slots[SLOT_COUNT];
} Frame;

int64_t interpret(Frame *frame, const Program *program);

static inline int64_t operand_of(const Frame *frame, const Bytecode *code) {
  return code->from_slot ? frame->slots[code->operand] : code->operand;
}

// Most programs are one name or one number.
static inline int64_t evaluate(Frame *frame, const Program *program) {
  const Bytecode *code = program->code.items;
  return program->code.count == 1 && code->opcode == CODE_LOAD ? operand_of(frame, code) : interpret(frame, program);
}

static inline bool is_literal(const Program *program) {
  return program->code.count == 1 && program->code.items->opcode == CODE_LOAD && !program->code.items->from_slot;
}

#endif
