// Runs bytecode over the values of one call.
#ifndef TILECAST_EVALUATE_H
#define TILECAST_EVALUATE_H

#include "arithmetic.h"
#include "model.h"
#include "tensor.h"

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

static inline bool is_power_of_2(int64_t number) {
  return number > 0 && (number & (number - 1)) == 0;
}

Shortcut find_shortcut(const Program *program);

static inline bool is_literal(const Program *program) {
  return program->shortcut.kind == SHORTCUT_LITERAL;
}

__attribute__((always_inline)) static inline int64_t evaluate(Frame *frame, const Program *program) {
  int64_t number = program->shortcut.number;
  size_t kind = program->shortcut.kind, index = program->shortcut.index;
  if (kind == SHORTCUT_SLOT) return frame->slots[index];
  if (kind == SHORTCUT_STRIDE && frame->tensors[index] && number < frame->tensors[index]->ndim)
    return tensor_stride(frame->tensors[index], (int)number);
  if (kind == SHORTCUT_ALIGNED)
    return !frame->tensors[index] || !(tensor_alignment_bits(frame->tensors[index]) & (uint64_t)(number - 1));
  if (kind == SHORTCUT_AT_MOST) return frame->slots[index] <= number;
  if (kind == SHORTCUT_CDIV)
    return (frame->slots[index] >> __builtin_ctzll((uint64_t)number)) + ((frame->slots[index] & (number - 1)) != 0);
  return kind == SHORTCUT_LITERAL ? number : interpret(frame, program);
}

#endif
