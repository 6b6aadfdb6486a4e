// An assembler for the few x86-64 instructions that dispatch compiles to, and the memory that holds them.
//
// The memory is writable until it is sealed and executable afterwards, never both.
#ifndef TILECAST_X86_H
#define TILECAST_X86_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Zeroed, it has no room. Without room it writes nothing and gives null for every function.
typedef struct {
  uint8_t *code;
  size_t size, capacity;
  bool failed; // The function in hand is incomplete.
} Assembler;

// Numbers too wide for their instruction pass through R11.
typedef enum { RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI, R11 = 11, R12, R13 } Register;
typedef enum { OPERAND_REGISTER, OPERAND_MEMORY, OPERAND_NUMBER } OperandKind;

typedef struct {
  uint8_t kind, base;
  bool narrow; // 32 bits rather than 64.
  int64_t number;
} Operand;

static inline Operand in_register(Register which) {
  return (Operand){OPERAND_REGISTER, which};
}
static inline Operand in_memory(Register base, int64_t offset) {
  return (Operand){OPERAND_MEMORY, base, false, offset};
}
static inline Operand immediate(int64_t number) {
  return (Operand){OPERAND_NUMBER, .number = number};
}
static inline Operand narrow(Operand operand) {
  operand.narrow = true;
  return operand;
}
#define MEMBER(base, type, member) in_memory(base, (int64_t)offsetof(type, member))

// The values of these three are the processor's own.
typedef enum { X86_ADD, X86_OR, X86_ADD_CARRY, X86_AND = 4, X86_SUBTRACT, X86_XOR, X86_COMPARE } Combination;
typedef enum { X86_LEFT = 4, X86_RIGHT, X86_RIGHT_SIGNED = 7 } Shift;
typedef enum {
  IF_OVERFLOW,
  IF_BELOW = 2,
  IF_NOT_BELOW,
  IF_EQUAL,
  IF_UNEQUAL,
  IF_NOT_ABOVE,
  IF_ABOVE,
  IF_NEGATIVE,
  IF_NOT_NEGATIVE,
  IF_LESS = 12,
  IF_NOT_LESS,
  IF_NOT_GREATER,
  IF_GREATER,
  ALWAYS,
} Condition;

static inline Condition opposite(Condition condition) {
  return condition ^ 1;
}

// Starts zeroed, and is placed once.
typedef struct {
  uint32_t place;   // 0 until it is placed.
  uint32_t waiting; // The end of the latest jump to it before that. Each such jump holds the end of the one before.
} Label;

// On any other processor, the assembler is left without room.
void x86_open(Assembler *assembler);
// False if the system forbids running the code. The assembler is then closed.
bool x86_seal(Assembler *assembler);
void x86_close(Assembler *assembler);

// A function may change RBX, R12, R13 and `X86_LOCAL_BYTES` from RSP, besides what any C function may.
enum { X86_LOCAL_BYTES = 64 };
size_t x86_begin(Assembler *assembler);
void x86_return(Assembler *assembler);
void *x86_end(Assembler *assembler, size_t start);

// Of two operands, at most one is in memory, and the first gives the width. A move leaves the flags alone.
void x86_move(Assembler *assembler, Operand to, Operand from);
void x86_move_if(Assembler *assembler, Condition condition, Register to, Register from);
void x86_widen_signed(Assembler *assembler, Register to, Operand from);
void x86_address(Assembler *assembler, Register to, Operand memory);
void x86_combine(Assembler *assembler, Combination combination, Operand left, Operand right);
void x86_test(Assembler *assembler, Operand left, Operand right);
void x86_multiply(Assembler *assembler, Register left, Operand right);
void x86_shift(Assembler *assembler, Shift shift, Register which, int bits);
// RAX, without a sign. Leaves the remainder in RDX.
void x86_divide(Assembler *assembler, Register divisor);
// RAX = 1 or 0.
void x86_set_if(Assembler *assembler, Condition condition);
void x86_call(Assembler *assembler, uintptr_t function);

void x86_jump(Assembler *assembler, Condition condition, Label *label);
// Jumps if `left` stands to `right` as the condition says.
void x86_branch(Assembler *assembler, Operand left, Condition condition, Operand right, Label *label);
// Likewise on whether they have no bit in common (IF_EQUAL) or some (IF_UNEQUAL).
void x86_branch_on_bits(Assembler *assembler, Operand left, Condition condition, Operand right, Label *label);
void x86_place(Assembler *assembler, Label *label);

#endif
