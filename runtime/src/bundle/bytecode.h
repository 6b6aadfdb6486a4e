// The compiled form of an expression: code for a machine with one accumulator and an array of 64-bit slots.
//
// The numbers of the opcodes and of the slots are part of the bundle format: add to them, never reorder.
#ifndef TILECAST_BYTECODE_H
#define TILECAST_BYTECODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
  MOST_ARGUMENTS = 64,
  MOST_DIMENSIONS = 64,
  MOST_LOOP_DEPTH = 4,
  MOST_TEMPORARIES = 56,
  MOST_RANGE = 16, // Steps of a loop over range(n), which is meant for axes.
};

enum {
  SLOT_MULTIPROCESSORS,
  SLOT_SHARED_LIMIT,
  SLOT_CAPABILITY,
  SLOT_LOOPS = 4, // A loop's variable, by depth: a number, or an index into a list.
  SLOT_TEMPORARIES = SLOT_LOOPS + MOST_LOOP_DEPTH,
  SLOT_DIMENSIONS = SLOT_TEMPORARIES + MOST_TEMPORARIES,
  SLOT_ARGUMENTS = SLOT_DIMENSIONS + MOST_DIMENSIONS, // A scalar's value, a tensor's address or a list's length.
  SLOT_COUNT = SLOT_ARGUMENTS + MOST_ARGUMENTS
};

typedef enum {
  CODE_LOAD, // accumulator = operand

  // accumulator = accumulator OP operand, with Python's meaning. Overflow and division by zero are faults.
  CODE_ADD,
  CODE_SUBTRACT,
  CODE_MULTIPLY,
  CODE_DIVIDE,
  CODE_MODULO,
  CODE_CDIV,
  CODE_POWER,
  CODE_SHIFT_LEFT,
  CODE_SHIFT_RIGHT,
  CODE_AND,
  CODE_OR,
  CODE_XOR,
  CODE_MIN,
  CODE_MAX,
  CODE_GCD,
  CODE_EQUAL,
  CODE_NOT_EQUAL,
  CODE_LESS,
  CODE_LESS_EQUAL,
  CODE_GREATER,
  CODE_GREATER_EQUAL,
  CODE_NEXT_POWER_OF_2, // These two ignore the operand.
  CODE_LOG2,

  CODE_STORE, // The temporary whose slot is `operand` = accumulator

  // Jumps skip the next `operand` instructions, so they only go forward.
  CODE_JUMP,
  CODE_JUMP_IF_ZERO,
  CODE_JUMP_UNLESS_ZERO,

  // Runs the next `operand` instructions with slot `item` counting from the accumulator up to slot `argument`,
  // exclusive. The body gathers its result in a temporary, and ends the loop early by leaving an accumulator that is
  // not zero.
  CODE_LOOP,

  // accumulator = a property of `argument`, or of its item whose index is in slot `item` if it is a list.
  CODE_PRESENT,
  CODE_RANK,
  CODE_SIZE,   // The operand is the axis, negative from the end.
  CODE_STRIDE, // Likewise.
  CODE_NUMEL,
  CODE_ELEMENT_BYTES,
  CODE_ADDRESS,
  CODE_ALIGNED, // The operand is the bytes that the address and the outer strides are multiples of.
  CODE_CONTIGUOUS,
  CODE_FIRST_BYTE, // The span of addresses that it touches; both 0 if it touches none.
  CODE_END_BYTE,

  // The items of the list `argument` that the launch in hand covers: all of them outside a launch over that list.
  CODE_CHUNK_BEGIN,
  CODE_CHUNK_END,
  CODE_COUNT
} Opcode;

typedef struct {
  uint8_t opcode;
  bool from_slot; // `operand` is the number of the slot that holds the operand.
  uint8_t argument, item;
  int64_t operand;
} Bytecode;

// The same shape as the generator's VECTOR, so that PUSH and FOR_EACH work on it.
#define ARRAY(type)          \
  struct {                   \
    __typeof__(type) *items; \
    size_t count, capacity;  \
  }

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define FOR_ITEMS(item, array)                                                                             \
  for (__typeof__(*(array).items) *item = (array).items, *item##_end = item ? item + (array).count : item; \
       item != item##_end; item++)
// NOLINTEND(bugprone-macro-parentheses)

// Zeroed, it is "not given".
typedef struct {
  ARRAY(Bytecode) code;
  const char *text; // The expression after folding.
} Program;

static inline bool program_given(const Program *program) {
  return program->code.count != 0;
}

#endif
