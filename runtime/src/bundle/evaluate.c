// The bytecode interpreter. Reading a bundle has checked every slot, argument and jump that the code names.
#include "bundle/evaluate.h"

typedef struct {
  int64_t value;
  ArithmeticFault fault;
} Evaluation;

static bool is_power_of_2(int64_t number) {
  return number > 0 && (number & (number - 1)) == 0;
}

static bool is_aligned(const tilecast_tensor *tensor, int64_t bytes) {
  if (is_power_of_2(bytes)) return !(tensor_alignment_bits(tensor) & (uint64_t)(bytes - 1));
  for (int i = 0; i < tensor->ndim - 1; i++)
    if ((int64_t)((uint64_t)tensor_stride(tensor, i) * (uint64_t)element_bytes(tensor->dtype)) % bytes) return false;
  return tensor_address(tensor) % (uint64_t)bytes == 0;
}

static inline bool find_span(Span *span, const tilecast_tensor *tensor) {
  if (span->tensor != tensor) span->tensor = tensor_span(tensor, &span->first, &span->end) ? tensor : NULL;
  return span->tensor;
}

// An absent tensor passes every test of layout and measures 0, so a guard need not ask whether it is there.
__attribute__((always_inline)) static inline ArithmeticFault
read_property(Opcode opcode, const tilecast_tensor *tensor, int64_t operand, Span *span, int64_t *result) {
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
  default:
    if (!find_span(span, tensor)) return FAULT_OVERFLOW;
    *result = opcode == CODE_FIRST_BYTE ? span->first : span->end;
  }
  return FAULT_NONE;
}

__attribute__((always_inline)) static inline ArithmeticFault inspect(Frame *frame, const Bytecode *code, Opcode opcode,
                                                                     int64_t operand, int64_t *result) {
  const tilecast_tensor *tensor = frame->tensors[code->argument];
  if (code->item && tensor) {
    uint64_t index = (uint64_t)frame->slots[code->item];
    if (index >= (uint64_t)frame->slots[SLOT_ARGUMENTS + code->argument]) return FAULT_ITEM;
    tensor += index;
  }
  int64_t value = 0; // Keeps the caller's accumulator in a register.
  ArithmeticFault fault = read_property(opcode, tensor, operand, &frame->spans[code->item != 0], &value);
  *result = value;
  return fault;
}

static Evaluation run(Frame *frame, const Bytecode *code, const Bytecode *end);

static Evaluation run_loop(Frame *frame, const Bytecode *loop, int64_t begin) {
  int64_t end = frame->slots[loop->argument];
  if (end > begin && (uint64_t)end - (uint64_t)begin > (uint64_t)frame->longest_loop)
    return (Evaluation){0, FAULT_RANGE};
  Evaluation outcome = {0};
  for (int64_t i = begin; i < end && !outcome.value && !outcome.fault; i++) {
    frame->slots[loop->item] = i;
    outcome = run(frame, loop + 1, loop + 1 + loop->operand);
  }
  return outcome;
}

static int64_t chunk_begin(const Frame *frame, uint8_t list) {
  return frame->chunk_list == list ? frame->chunk_begin : 0;
}

static int64_t chunk_end(const Frame *frame, uint8_t list) {
  return frame->chunk_list == list ? frame->chunk_end : frame->slots[SLOT_ARGUMENTS + list];
}

// Each opcode has a handler that jumps straight to the next one, which costs less than a switch in a loop.
// clang-format off
#define ARITHMETIC_CODES(X) \
  X(CODE_ADD) X(CODE_SUBTRACT) X(CODE_MULTIPLY) X(CODE_DIVIDE) X(CODE_MODULO) X(CODE_CDIV) X(CODE_POWER) \
  X(CODE_SHIFT_LEFT) X(CODE_SHIFT_RIGHT) X(CODE_AND) X(CODE_OR) X(CODE_XOR) X(CODE_MIN) X(CODE_MAX) X(CODE_GCD) \
  X(CODE_EQUAL) X(CODE_NOT_EQUAL) X(CODE_LESS) X(CODE_LESS_EQUAL) X(CODE_GREATER) X(CODE_GREATER_EQUAL) \
  X(CODE_NEXT_POWER_OF_2) X(CODE_LOG2)
#define PROPERTY_CODES(X) \
  X(CODE_PRESENT) X(CODE_RANK) X(CODE_SIZE) X(CODE_STRIDE) X(CODE_NUMEL) X(CODE_ELEMENT_BYTES) X(CODE_ADDRESS) \
  X(CODE_ALIGNED) X(CODE_CONTIGUOUS) X(CODE_FIRST_BYTE) X(CODE_END_BYTE)
#define OTHER_CODES(X) \
  X(CODE_LOAD) X(CODE_STORE) X(CODE_JUMP) X(CODE_JUMP_IF_ZERO) X(CODE_JUMP_UNLESS_ZERO) X(CODE_LOOP) \
  X(CODE_CHUNK_BEGIN) X(CODE_CHUNK_END)

#define HANDLER(opcode) [opcode] = &&on_##opcode,
#define NEXT(skipped) \
  do { \
    code += 1 + (skipped); \
    if (code >= end) return (Evaluation){value}; \
    goto *HANDLERS[code->opcode]; \
  } while (0)
#define CHECKED(step) \
  if (__builtin_expect((fault = (step)) != FAULT_NONE, 0)) return (Evaluation){0, fault}; \
  NEXT(0);
#define ARITHMETIC(opcode) on_##opcode: CHECKED(checked_arithmetic(opcode, value, operand_of(frame, code), &value))
#define PROPERTY(opcode) on_##opcode: CHECKED(inspect(frame, code, opcode, operand_of(frame, code), &value))

static Evaluation run(Frame *frame, const Bytecode *code, const Bytecode *end) {
  static const void *const HANDLERS[CODE_COUNT] = {
      ARITHMETIC_CODES(HANDLER) PROPERTY_CODES(HANDLER) OTHER_CODES(HANDLER)};
  int64_t value = 0;
  ArithmeticFault fault;
  if (code < end && code->opcode == CODE_LOAD) goto on_CODE_LOAD; // As nearly all code begins.
  NEXT(-1);
  ARITHMETIC_CODES(ARITHMETIC)
  PROPERTY_CODES(PROPERTY)
on_CODE_LOAD: value = operand_of(frame, code); NEXT(0);
on_CODE_STORE: frame->slots[code->operand] = value; NEXT(0);
on_CODE_JUMP: NEXT(code->operand);
on_CODE_JUMP_IF_ZERO: NEXT(value ? 0 : code->operand);
on_CODE_JUMP_UNLESS_ZERO: NEXT(value ? code->operand : 0);
on_CODE_CHUNK_BEGIN: value = chunk_begin(frame, code->argument); NEXT(0);
on_CODE_CHUNK_END: value = chunk_end(frame, code->argument); NEXT(0);
on_CODE_LOOP:;
  Evaluation outcome = run_loop(frame, code, value);
  if (outcome.fault) return (Evaluation){0, outcome.fault};
  value = outcome.value;
  NEXT(code->operand);
}
// clang-format on

int64_t interpret(Frame *frame, const Program *program) {
  Evaluation outcome = run(frame, program->code.items, program->code.items + program->code.count);
  if (outcome.fault && !frame->fault) {
    frame->fault = outcome.fault;
    frame->faulty = program;
  }
  return outcome.value;
}
