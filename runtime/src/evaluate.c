// The bytecode interpreter. Reading a bundle has checked every slot, argument and jump that the code names.
#include "evaluate.h"

static bool is_power_of_2(int64_t number) {
  return number > 0 && (number & (number - 1)) == 0;
}

Shortcut find_shortcut(const Program *program) {
  size_t count = program->code.count;
  if (count != 1 && count != 2) return (Shortcut){SHORTCUT_NONE};
  const Bytecode *first = program->code.items, *last = first + count - 1;
  int64_t number = last->operand;
  uint8_t slot = (uint8_t)first->operand;
  if (count == 1 && first->opcode == CODE_LOAD)
    return (Shortcut){first->from_slot ? SHORTCUT_SLOT : SHORTCUT_LITERAL, slot, number};
  if (count == 1 && !last->from_slot && !last->item) {
    if (last->opcode == CODE_STRIDE && number >= 0) return (Shortcut){SHORTCUT_STRIDE, last->argument, number};
    if (last->opcode == CODE_ALIGNED && is_power_of_2(number))
      return (Shortcut){SHORTCUT_ALIGNED, last->argument, number};
  } else if (first->opcode == CODE_LOAD && first->from_slot && !last->from_slot) {
    if (last->opcode == CODE_LESS_EQUAL) return (Shortcut){SHORTCUT_AT_MOST, slot, number};
    if (last->opcode == CODE_LESS && number > INT64_MIN) return (Shortcut){SHORTCUT_AT_MOST, slot, number - 1};
    if (last->opcode == CODE_CDIV && is_power_of_2(number)) return (Shortcut){SHORTCUT_CDIV, slot, number};
  }
  return (Shortcut){SHORTCUT_NONE};
}

static bool is_aligned(const tilecast_tensor *tensor, int64_t bytes) {
  if (is_power_of_2(bytes)) return !(tensor_alignment_bits(tensor) & (uint64_t)(bytes - 1));
  for (int i = 0; i < tensor->ndim - 1; i++)
    if ((int64_t)((uint64_t)tensor_stride(tensor, i) * (uint64_t)element_bytes(tensor->dtype)) % bytes) return false;
  return tensor_address(tensor) % (uint64_t)bytes == 0;
}

// An absent tensor passes every test of layout and measures 0, so a guard need not ask whether it is there.
static inline ArithmeticFault read_property(Opcode opcode, const tilecast_tensor *tensor, int64_t operand,
                                            int64_t *result) {
  int64_t other;
  if (opcode == CODE_ALIGNED && operand < 1) return FAULT_ZERO_DIVISOR;
  if (!tensor) {
    *result = opcode == CODE_ALIGNED || opcode == CODE_CONTIGUOUS;
    return FAULT_NONE;
  }
  switch (opcode) {
  case CODE_PRESENT: *result = 1; break;
  case CODE_RANK: *result = tensor->ndim; break;
  case CODE_SIZE:
  case CODE_STRIDE:
    if (operand < 0) operand += tensor->ndim;
    if (operand < 0 || operand >= tensor->ndim) return FAULT_AXIS;
    *result = opcode == CODE_SIZE ? tensor->shape[operand] : tensor_stride(tensor, (int)operand);
    break;
  case CODE_NUMEL: return tensor_elements(tensor, result) ? FAULT_NONE : FAULT_OVERFLOW;
  case CODE_ELEMENT_BYTES: *result = element_bytes(tensor->dtype); break;
  case CODE_ADDRESS: *result = (int64_t)tensor_address(tensor); break;
  case CODE_ALIGNED: *result = is_aligned(tensor, operand); break;
  case CODE_CONTIGUOUS: *result = tensor_is_contiguous(tensor); break;
  case CODE_FIRST_BYTE: return tensor_span(tensor, result, &other) ? FAULT_NONE : FAULT_OVERFLOW;
  default: return tensor_span(tensor, &other, result) ? FAULT_NONE : FAULT_OVERFLOW;
  }
  return FAULT_NONE;
}

__attribute__((always_inline)) static inline ArithmeticFault inspect(const Frame *frame, const Bytecode *code,
                                                                     Opcode opcode, int64_t operand, int64_t *result) {
  const tilecast_tensor *tensor = frame->tensors[code->argument];
  if (code->item && tensor) {
    uint64_t index = (uint64_t)frame->slots[code->item];
    if (index >= (uint64_t)frame->slots[SLOT_ARGUMENTS + code->argument]) return FAULT_ITEM;
    tensor += index;
  }
  int64_t value = 0; // Keeps the caller's accumulator in a register.
  ArithmeticFault fault = read_property(opcode, tensor, operand, &value);
  *result = value;
  return fault;
}

typedef struct {
  int64_t value;
  ArithmeticFault fault;
} Outcome;

static Outcome run(Frame *frame, const Bytecode *code, const Bytecode *end);

static Outcome run_loop(Frame *frame, const Bytecode *loop, int64_t begin) {
  int64_t end = frame->slots[loop->argument];
  if (end > begin && (uint64_t)end - (uint64_t)begin > (uint64_t)frame->longest_loop) return (Outcome){0, FAULT_RANGE};
  Outcome outcome = {0};
  for (int64_t i = begin; i < end && !outcome.value && !outcome.fault; i++) {
    frame->slots[loop->item] = i;
    outcome = run(frame, loop + 1, loop + 1 + loop->operand);
  }
  return outcome;
}

// The commonest opcodes get a case each, so that they are told apart only once.
#define ARITHMETIC(opcode) \
  case opcode: fault = checked_arithmetic(opcode, value, operand, &value); break
#define PROPERTY(opcode) \
  case opcode: fault = inspect(frame, code, opcode, operand, &value); break

static Outcome run(Frame *frame, const Bytecode *code, const Bytecode *end) {
  int64_t value = 0;
  for (; code < end; code++) {
    int64_t operand = operand_of(frame, code);
    ArithmeticFault fault = FAULT_NONE;
    switch ((Opcode)code->opcode) {
      ARITHMETIC(CODE_ADD);
      ARITHMETIC(CODE_SUBTRACT);
      ARITHMETIC(CODE_MULTIPLY);
      ARITHMETIC(CODE_DIVIDE);
      ARITHMETIC(CODE_MODULO);
      ARITHMETIC(CODE_CDIV);
      ARITHMETIC(CODE_MIN);
      ARITHMETIC(CODE_MAX);
      ARITHMETIC(CODE_EQUAL);
      ARITHMETIC(CODE_NOT_EQUAL);
      ARITHMETIC(CODE_LESS);
      ARITHMETIC(CODE_LESS_EQUAL);
      ARITHMETIC(CODE_GREATER);
      ARITHMETIC(CODE_GREATER_EQUAL);
      PROPERTY(CODE_PRESENT);
      PROPERTY(CODE_SIZE);
      PROPERTY(CODE_STRIDE);
      PROPERTY(CODE_ALIGNED);
    case CODE_LOAD: value = operand; break;
    case CODE_STORE: frame->slots[operand] = value; break;
    case CODE_JUMP: code += operand; break;
    case CODE_JUMP_IF_ZERO: code += value ? 0 : operand; break;
    case CODE_JUMP_UNLESS_ZERO: code += value ? operand : 0; break;
    case CODE_LOOP: {
      Outcome outcome = run_loop(frame, code, value);
      value = outcome.value;
      fault = outcome.fault;
      code += operand;
      break;
    }
    case CODE_CHUNK_BEGIN: value = frame->chunk_list == code->argument ? frame->chunk_begin : 0; break;
    case CODE_CHUNK_END:
      value = frame->chunk_list == code->argument ? frame->chunk_end : frame->slots[SLOT_ARGUMENTS + code->argument];
      break;
    default:
      fault = code->opcode < CODE_STORE ? checked_arithmetic(code->opcode, value, operand, &value)
                                        : inspect(frame, code, code->opcode, operand, &value);
    }
    if (__builtin_expect(fault != FAULT_NONE, 0)) return (Outcome){0, fault};
  }
  return (Outcome){value};
}

int64_t interpret(Frame *frame, const Program *program) {
  Outcome outcome = run(frame, program->code.items, program->code.items + program->code.count);
  if (outcome.fault && !frame->fault) {
    frame->fault = outcome.fault;
    frame->faulty = program;
  }
  return outcome.value;
}
