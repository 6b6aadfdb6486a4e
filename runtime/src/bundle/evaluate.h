// Runs bytecode over the values of one call.
#ifndef TILECAST_EVALUATE_H
#define TILECAST_EVALUATE_H

#include "bundle/arithmetic.h"
#include "bundle/model.h"
#include "bundle/tensor.h"

typedef struct {
  const tilecast_tensor *tensor;
  int64_t first, end;
} Span;

typedef struct {
  // The first fault and where it was. A program that faults gives 0, so several can run before anyone looks.
  ArithmeticFault fault;
  const Program *faulty;
  int64_t longest_loop;
  int64_t chunk_list, chunk_begin, chunk_end; // `chunk_list` is -1 outside a launch over a list.
  Span spans[2]; // The latest of a tensor and of a list's item, since `overlaps` asks for each twice.
  const tilecast_tensor *tensors[MOST_ARGUMENTS]; // Null if absent; of a list, the first.
  int64_t slots[SLOT_COUNT];
} Frame;

static inline void reset_frame(Frame *frame) {
  frame->fault = FAULT_NONE;
  frame->longest_loop = MOST_RANGE;
  frame->chunk_list = -1;
  frame->spans[0].tensor = frame->spans[1].tensor = NULL;
}

int64_t interpret(Frame *frame, const Program *program);

static inline int64_t operand_of(const Frame *frame, const Bytecode *code) {
  return code->from_slot ? frame->slots[code->operand] : code->operand;
}

static inline bool is_one_load(const Program *program) {
  return program->code.count == 1 && program->code.items->opcode == CODE_LOAD;
}

static inline bool is_literal(const Program *program) {
  return is_one_load(program) && !program->code.items->from_slot;
}

static inline int64_t literal_of(const Program *program) {
  return program->code.items->operand;
}

static inline int64_t evaluate(Frame *frame, const Program *program) {
  return is_one_load(program) ? operand_of(frame, program->code.items) : interpret(frame, program);
}

#endif
