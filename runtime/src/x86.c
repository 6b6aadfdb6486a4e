// Encodes x86-64 instructions into a private mapping.
#include "x86.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Only the pages that are written take memory.
enum { MOST_CODE_BYTES = 1 << 24, LONGEST_INSTRUCTION = 16, FUNCTION_ALIGNMENT = 16 };
enum { REX = 0x40, ESCAPE = 0x0F, BREAKPOINT = 0xCC };

void x86_open(Assembler *assembler) {
  *assembler = (Assembler){0};
#if defined(__x86_64__) && defined(__LP64__)
  void *code = mmap(NULL, MOST_CODE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (code == MAP_FAILED) return;
  madvise(code, MOST_CODE_BYTES, MADV_NOHUGEPAGE);
  // The first bytes stay unused: 0 is no place for a label, and a sanitizer reads what lies before a function.
  *assembler = (Assembler){code, FUNCTION_ALIGNMENT, MOST_CODE_BYTES};
#endif
}

bool x86_seal(Assembler *assembler) {
  if (!assembler->code) return false;
  size_t kept = assembler->size + -assembler->size % (size_t)sysconf(_SC_PAGESIZE);
  if (kept < assembler->capacity && munmap(assembler->code + kept, assembler->capacity - kept) == 0)
    assembler->capacity = kept;
  if (mprotect(assembler->code, assembler->capacity, PROT_READ | PROT_EXEC) == 0) return true;
  x86_close(assembler);
  return false;
}

void x86_close(Assembler *assembler) {
  if (assembler->code) munmap(assembler->code, assembler->capacity);
  *assembler = (Assembler){0};
}

// Appends the low bytes of `value`.
static void put(Assembler *assembler, uint64_t value, size_t bytes) {
  if (assembler->size + LONGEST_INSTRUCTION > assembler->capacity) {
    assembler->failed = true;
    return;
  }
  memcpy(assembler->code + assembler->size, &value, sizeof value);
  assembler->size += bytes;
}

static bool fits_8(int64_t number) {
  return number >= INT8_MIN && number <= INT8_MAX;
}
static bool fits_32(int64_t number) {
  return number >= INT32_MIN && number <= INT32_MAX;
}

// `field` is a register or the rest of the opcode. An opcode above 0xFF begins with the escape byte.
static void encode(Assembler *assembler, bool is_narrow, unsigned opcode, unsigned field, Operand operand) {
  unsigned prefix = REX | !is_narrow << 3 | field >> 3 << 2 | operand.base >> 3, base = operand.base & 7;
  if (prefix != REX) put(assembler, prefix, 1);
  if (opcode > 0xFF) put(assembler, ESCAPE, 1);
  put(assembler, opcode, 1);
  unsigned mode = operand.kind == OPERAND_REGISTER ? 3 : fits_8(operand.number) ? 1 : 2;
  put(assembler, mode << 6 | (field & 7) << 3 | base, 1);
  if (mode == 3) return;
  if (base == RSP) put(assembler, RSP << 3 | RSP, 1); // RSP and R12 need an index byte that names no index.
  put(assembler, (uint64_t)operand.number, mode == 1 ? 1 : 4);
}

static void load_number(Assembler *assembler, unsigned to, int64_t number) {
  bool wide = (uint64_t)number > UINT32_MAX;
  if (wide || to >> 3) put(assembler, REX | wide << 3 | to >> 3, 1);
  put(assembler, 0xB8 | (to & 7), 1);
  put(assembler, (uint64_t)number, wide ? 8 : 4);
}

static Operand encodable(Assembler *assembler, Operand operand) {
  if (operand.kind != OPERAND_NUMBER || fits_32(operand.number)) return operand;
  load_number(assembler, R11, operand.number);
  return in_register(R11);
}

// `opcode` is the form whose right operand is a register. Two more gives the form whose left one is.
static void encode_pair(Assembler *assembler, unsigned opcode, Operand left, Operand right) {
  if (right.kind == OPERAND_REGISTER)
    encode(assembler, left.narrow, opcode, right.base, left);
  else
    encode(assembler, left.narrow, opcode + 2, left.base, right);
}

void x86_move(Assembler *assembler, Operand to, Operand from) {
  if (to.kind == OPERAND_REGISTER && from.kind == OPERAND_NUMBER) {
    load_number(assembler, to.base, from.number);
  } else if ((from = encodable(assembler, from)).kind == OPERAND_NUMBER) {
    encode(assembler, to.narrow, 0xC7, 0, to);
    put(assembler, (uint64_t)from.number, 4);
  } else {
    encode_pair(assembler, 0x89, to, from);
  }
}

void x86_move_if(Assembler *assembler, Condition condition, Register to, Register from) {
  encode(assembler, false, 0x0F40 | condition, to, in_register(from));
}

void x86_widen_signed(Assembler *assembler, Register to, Operand from) {
  encode(assembler, false, 0x63, to, from);
}

void x86_address(Assembler *assembler, Register to, Operand memory) {
  encode(assembler, false, 0x8D, to, memory);
}

void x86_combine(Assembler *assembler, Combination combination, Operand left, Operand right) {
  if ((right = encodable(assembler, right)).kind != OPERAND_NUMBER) {
    encode_pair(assembler, combination << 3 | 1, left, right);
    return;
  }
  encode(assembler, left.narrow, fits_8(right.number) ? 0x83 : 0x81, combination, left);
  put(assembler, (uint64_t)right.number, fits_8(right.number) ? 1 : 4);
}

void x86_test(Assembler *assembler, Operand left, Operand right) {
  right = encodable(assembler, right);
  bool number = right.kind == OPERAND_NUMBER;
  encode(assembler, left.narrow, number ? 0xF7 : 0x85, number ? 0 : right.base, left);
  if (number) put(assembler, (uint64_t)right.number, 4);
}

void x86_multiply(Assembler *assembler, Register left, Operand right) {
  right = encodable(assembler, right);
  bool number = right.kind == OPERAND_NUMBER;
  encode(assembler, false, number ? 0x69 : 0x0FAF, left, number ? in_register(left) : right);
  if (number) put(assembler, (uint64_t)right.number, 4);
}

void x86_shift(Assembler *assembler, Shift shift, Register which, int bits) {
  if (!bits) return;
  encode(assembler, false, 0xC1, shift, in_register(which));
  put(assembler, (uint64_t)bits, 1);
}

void x86_divide(Assembler *assembler, Register divisor) {
  x86_combine(assembler, X86_XOR, narrow(in_register(RDX)), in_register(RDX));
  encode(assembler, false, 0xF7, 6, in_register(divisor));
}

void x86_set_if(Assembler *assembler, Condition condition) {
  encode(assembler, true, 0x0F90 | condition, 0, in_register(RAX));
  encode(assembler, true, 0x0FB6, RAX, in_register(RAX));
}

void x86_call(Assembler *assembler, uintptr_t function) {
  load_number(assembler, RAX, (int64_t)function);
  encode(assembler, true, 0xFF, 2, in_register(RAX));
}

void x86_jump(Assembler *assembler, Condition condition, Label *label) {
  if (condition == ALWAYS)
    put(assembler, 0xE9, 1);
  else
    put(assembler, (0x80 | condition) << 8 | ESCAPE, 2);
  uint32_t end = (uint32_t)assembler->size + 4;
  put(assembler, label->place ? label->place - end : label->waiting, 4);
  if (!label->place) label->waiting = end;
}

void x86_branch(Assembler *assembler, Operand left, Condition condition, Operand right, Label *label) {
  x86_combine(assembler, X86_COMPARE, left, right);
  x86_jump(assembler, condition, label);
}

void x86_branch_on_bits(Assembler *assembler, Operand left, Condition condition, Operand right, Label *label) {
  x86_test(assembler, left, right);
  x86_jump(assembler, condition, label);
}

void x86_place(Assembler *assembler, Label *label) {
  label->place = (uint32_t)assembler->size;
  while (label->waiting && !assembler->failed) {
    uint8_t *field = assembler->code + label->waiting - 4;
    uint32_t distance = label->place - label->waiting;
    memcpy(&label->waiting, field, 4);
    memcpy(field, &distance, 4);
  }
}

size_t x86_begin(Assembler *assembler) {
  assembler->failed = false;
  while (assembler->size % FUNCTION_ALIGNMENT && !assembler->failed) put(assembler, BREAKPOINT, 1);
  size_t start = assembler->size;
  put(assembler, 0xFA1E0FF3, 4);   // endbr64
  put(assembler, 0x5541544153, 5); // push rbx, r12, r13
  x86_combine(assembler, X86_SUBTRACT, in_register(RSP), immediate(X86_LOCAL_BYTES));
  return start;
}

void x86_return(Assembler *assembler) {
  x86_combine(assembler, X86_ADD, in_register(RSP), immediate(X86_LOCAL_BYTES));
  put(assembler, 0xC35B5C415D41, 6); // pop r13, r12, rbx; ret
}

void *x86_end(Assembler *assembler, size_t start) {
  return assembler->failed ? NULL : assembler->code + start;
}
