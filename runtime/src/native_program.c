// Translates bytecode to machine code, an instruction at a time. What is rare calls the interpreter's own step.
#include "native.h"

#include <stdlib.h>

#define ACCUMULATOR in_register(RAX)
#define OF_TENSOR(member) MEMBER(RDI, tilecast_tensor, member)

enum { LOOP_BYTES = 2 * sizeof(int64_t) };
_Static_assert(LOOP_BYTES *MOST_LOOP_DEPTH <= X86_LOCAL_BYTES, "each loop keeps its counter and its end");

static Operand operand_in(const Bytecode *code) {
  return code->from_slot ? frame_slot(code->operand) : immediate(code->operand);
}

static bool is_comparison(const Bytecode *code) {
  return code->opcode >= CODE_EQUAL && code->opcode <= CODE_GREATER_EQUAL;
}

static Condition condition_of(const Bytecode *comparison) {
  static const uint8_t CONDITIONS[] = {IF_EQUAL, IF_UNEQUAL, IF_LESS, IF_NOT_GREATER, IF_GREATER, IF_NOT_LESS};
  return CONDITIONS[comparison->opcode - CODE_EQUAL];
}

static void emit_interpreted(Native *native, const Bytecode *code) {
  Assembler *assembler = native->assembler;
  x86_move(assembler, in_register(RDI), in_register(FRAME_REGISTER));
  x86_move(assembler, in_register(RSI), immediate((int64_t)(uintptr_t)code));
  x86_move(assembler, in_register(RDX), ACCUMULATOR);
  x86_call(assembler, (uintptr_t)step_for(code->opcode));
  x86_branch_on_bits(assembler, narrow(in_register(RDX)), IF_UNEQUAL, in_register(RDX), &native->give_up);
}

static bool needs_divider(const Bytecode *code) {
  return code->opcode >= CODE_DIVIDE && code->opcode <= CODE_CDIV && (code->from_slot || !is_power_of_2(code->operand));
}

static void emit_division_by_shift(Native *native, Opcode opcode, int64_t divisor) {
  Assembler *assembler = native->assembler;
  if (opcode == CODE_MODULO) {
    x86_combine(assembler, X86_AND, ACCUMULATOR, immediate(divisor - 1));
    return;
  }
  if (opcode == CODE_CDIV) {
    x86_combine(assembler, X86_ADD, ACCUMULATOR, immediate(divisor - 1));
    x86_jump(assembler, IF_OVERFLOW, &native->give_up);
  }
  x86_shift(assembler, X86_RIGHT_SIGNED, RAX, __builtin_ctzll((uint64_t)divisor));
}

// Gives up on a negative number, for which Python and the processor round differently.
static void emit_division(Native *native, const Bytecode *code) {
  Assembler *assembler = native->assembler;
  if (!needs_divider(code)) {
    emit_division_by_shift(native, code->opcode, code->operand);
    return;
  }
  x86_move(assembler, in_register(RCX), operand_in(code));
  x86_branch_on_bits(assembler, in_register(RCX), IF_NOT_GREATER, in_register(RCX), &native->give_up);
  x86_branch_on_bits(assembler, ACCUMULATOR, IF_NEGATIVE, ACCUMULATOR, &native->give_up);
  x86_divide(assembler, RCX);
  if (code->opcode == CODE_MODULO) x86_move(assembler, ACCUMULATOR, in_register(RDX));
  if (code->opcode != CODE_CDIV) return;
  x86_combine(assembler, X86_ADD, in_register(RDX), immediate(-1)); // Carries unless the remainder is 0.
  x86_combine(assembler, X86_ADD_CARRY, ACCUMULATOR, immediate(0));
}

static void emit_arithmetic(Native *native, const Bytecode *code) {
  Assembler *assembler = native->assembler;
  Operand operand = operand_in(code);
  switch (code->opcode) {
  case CODE_ADD: x86_combine(assembler, X86_ADD, ACCUMULATOR, operand); break;
  case CODE_SUBTRACT: x86_combine(assembler, X86_SUBTRACT, ACCUMULATOR, operand); break;
  case CODE_MULTIPLY: x86_multiply(assembler, RAX, operand); break;
  case CODE_DIVIDE:
  case CODE_MODULO:
  case CODE_CDIV: emit_division(native, code); break;
  case CODE_AND: x86_combine(assembler, X86_AND, ACCUMULATOR, operand); break;
  case CODE_OR: x86_combine(assembler, X86_OR, ACCUMULATOR, operand); break;
  case CODE_XOR: x86_combine(assembler, X86_XOR, ACCUMULATOR, operand); break;
  case CODE_MIN:
  case CODE_MAX:
    x86_move(assembler, in_register(RCX), operand);
    x86_combine(assembler, X86_COMPARE, ACCUMULATOR, in_register(RCX));
    x86_move_if(assembler, code->opcode == CODE_MIN ? IF_GREATER : IF_LESS, RAX, RCX);
    break;
  default: emit_interpreted(native, code);
  }
  if (code->opcode <= CODE_MULTIPLY) x86_jump(assembler, IF_OVERFLOW, &native->give_up);
}

// Properties of the tensor in RDI, whose rank is known.

static void emit_stride(Assembler *assembler, int rank, int64_t axis) {
  Label done = {0};
  if (axis < rank - 1) x86_move(assembler, in_register(RSI), OF_TENSOR(shape));
  x86_move(assembler, ACCUMULATOR, axis < rank - 1 ? axis_in(RSI, axis + 1) : immediate(1));
  for (int64_t i = axis + 2; i < rank; i++) x86_multiply(assembler, RAX, axis_in(RSI, i));
  x86_move(assembler, in_register(RDX), OF_TENSOR(strides));
  x86_branch_on_bits(assembler, in_register(RDX), IF_EQUAL, in_register(RDX), &done);
  x86_move(assembler, ACCUMULATOR, axis_in(RDX, axis));
  x86_place(assembler, &done);
}

static void emit_aligned(Assembler *assembler, int rank, int64_t element, int64_t bytes) {
  x86_move(assembler, in_register(RCX), OF_TENSOR(data));
  x86_combine(assembler, X86_ADD, in_register(RCX), OF_TENSOR(byte_offset));
  for (int axis = 0; axis < rank - 1; axis++) {
    emit_stride(assembler, rank, axis);
    x86_shift(assembler, X86_LEFT, RAX, __builtin_ctzll((uint64_t)element));
    x86_combine(assembler, X86_OR, in_register(RCX), ACCUMULATOR);
  }
  x86_test(assembler, in_register(RCX), immediate(bytes - 1));
  x86_set_if(assembler, IF_EQUAL);
}

void emit_dense_check(Native *native, int rank, Label *otherwise) {
  Assembler *assembler = native->assembler;
  for (int axis = rank - 1; axis >= 0; axis--) {
    if (axis == rank - 2) x86_move(assembler, in_register(RCX), axis_in(RSI, axis + 1));
    if (axis < rank - 2) x86_multiply(assembler, RCX, axis_in(RSI, axis + 1));
    x86_branch(assembler, axis_in(RDX, axis), IF_UNEQUAL, axis == rank - 1 ? immediate(1) : in_register(RCX),
               otherwise);
  }
}

static void emit_contiguous(Native *native, const Bytecode *code, int rank, Label *done) {
  Assembler *assembler = native->assembler;
  Label doubtful = {0};
  x86_move(assembler, ACCUMULATOR, immediate(1));
  x86_move(assembler, in_register(RDX), OF_TENSOR(strides));
  x86_branch_on_bits(assembler, in_register(RDX), IF_EQUAL, in_register(RDX), done);
  x86_move(assembler, in_register(RSI), OF_TENSOR(shape));
  emit_dense_check(native, rank, &doubtful);
  x86_jump(assembler, ALWAYS, done);
  x86_place(assembler, &doubtful);
  emit_interpreted(native, code);
}

// Properties of the tensor in RDI, whose rank is read.

static void emit_any_size(Native *native, const Bytecode *code) {
  Assembler *assembler = native->assembler;
  x86_widen_signed(assembler, RCX, OF_TENSOR(ndim));
  x86_move(assembler, ACCUMULATOR, operand_in(code));
  x86_move(assembler, in_register(RDX), ACCUMULATOR);
  x86_combine(assembler, X86_ADD, in_register(RDX), in_register(RCX));
  x86_test(assembler, ACCUMULATOR, ACCUMULATOR);
  x86_move_if(assembler, IF_NEGATIVE, RAX, RDX);
  x86_branch(assembler, ACCUMULATOR, IF_NOT_BELOW, in_register(RCX), &native->give_up);
  x86_shift(assembler, X86_LEFT, RAX, 3);
  x86_combine(assembler, X86_ADD, ACCUMULATOR, OF_TENSOR(shape));
  x86_move(assembler, ACCUMULATOR, in_memory(RAX, 0));
}

static void emit_numel(Native *native, Label *done) {
  Assembler *assembler = native->assembler;
  Label next = {0};
  x86_move(assembler, ACCUMULATOR, immediate(1));
  x86_move(assembler, in_register(RSI), OF_TENSOR(shape));
  x86_widen_signed(assembler, RCX, OF_TENSOR(ndim));
  x86_branch_on_bits(assembler, in_register(RCX), IF_EQUAL, in_register(RCX), done);
  x86_place(assembler, &next);
  x86_multiply(assembler, RAX, in_memory(RSI, 0));
  x86_jump(assembler, IF_OVERFLOW, &native->give_up);
  x86_combine(assembler, X86_ADD, in_register(RSI), immediate(sizeof(int64_t)));
  x86_combine(assembler, X86_SUBTRACT, in_register(RCX), immediate(1));
  x86_jump(assembler, IF_UNEQUAL, &next);
}

// Null unless the instruction reads one tensor whose rank and dtype are known.
static const BundleArgument *plain_argument(const Native *native, const Bytecode *code) {
  const BundleArgument *argument = native->bound ? &native->bound->arguments.items[code->argument] : NULL;
  return argument && argument->plain_rank && !code->from_slot ? argument : NULL;
}

static bool is_inlined(const Bytecode *code, const BundleArgument *plain) {
  switch (code->opcode) {
  case CODE_PRESENT:
  case CODE_RANK:
  case CODE_SIZE:
  case CODE_NUMEL:
  case CODE_ADDRESS: return true;
  case CODE_STRIDE: return plain && code->operand >= -plain->plain_rank && code->operand < plain->plain_rank;
  case CODE_ALIGNED: return plain && is_power_of_2(code->operand);
  default: return plain && code->opcode == CODE_CONTIGUOUS;
  }
}

// Puts the tensor in RDI, or else jumps with the property of an absent one.
static void emit_tensor(Native *native, const Bytecode *code, const BundleArgument *plain, Label *done) {
  Assembler *assembler = native->assembler;
  x86_move(assembler, in_register(RDI), frame_tensor(code->argument));
  if (plain && plain->presence == TILECAST_REQUIRED) return;
  x86_move(assembler, ACCUMULATOR, immediate(code->opcode == CODE_ALIGNED || code->opcode == CODE_CONTIGUOUS));
  x86_branch_on_bits(assembler, in_register(RDI), IF_EQUAL, in_register(RDI), done);
  if (!code->item) return;
  x86_move(assembler, in_register(RCX), frame_slot(code->item));
  x86_branch(assembler, in_register(RCX), IF_NOT_BELOW, frame_slot(SLOT_ARGUMENTS + code->argument), &native->give_up);
  x86_multiply(assembler, RCX, immediate(sizeof(tilecast_tensor)));
  x86_combine(assembler, X86_ADD, in_register(RDI), in_register(RCX));
}

static void emit_property(Native *native, const Bytecode *code) {
  Assembler *assembler = native->assembler;
  const BundleArgument *plain = plain_argument(native, code);
  if (native->may_lack_outputs && native->bound->arguments.items[code->argument].role == TILECAST_OUT)
    x86_branch(assembler, frame_tensor(code->argument), IF_EQUAL, immediate(0), &native->give_up);
  if (!is_inlined(code, plain)) {
    emit_interpreted(native, code);
    return;
  }
  Label done = {0};
  emit_tensor(native, code, plain, &done);
  int rank = plain ? plain->plain_rank : 0;
  int64_t bytes = plain ? element_bytes(plain->dtype) : 1;
  switch (code->opcode) {
  case CODE_PRESENT: x86_move(assembler, ACCUMULATOR, immediate(1)); break;
  case CODE_RANK: x86_widen_signed(assembler, RAX, OF_TENSOR(ndim)); break;
  case CODE_SIZE: emit_any_size(native, code); break;
  case CODE_NUMEL: emit_numel(native, &done); break;
  case CODE_STRIDE: emit_stride(assembler, rank, code->operand + (code->operand < 0 ? rank : 0)); break;
  case CODE_ALIGNED: emit_aligned(assembler, rank, bytes, code->operand); break;
  case CODE_CONTIGUOUS: emit_contiguous(native, code, rank, &done); break;
  default:
    x86_move(assembler, ACCUMULATOR, OF_TENSOR(data));
    x86_combine(assembler, X86_ADD, ACCUMULATOR, OF_TENSOR(byte_offset));
  }
  x86_place(assembler, &done);
}

static void emit_code(Native *native, const Bytecode *code, size_t count, int depth);

// The counter and the end are kept where no bytecode can change them.
static void emit_loop(Native *native, const Bytecode *loop, int depth) {
  Assembler *assembler = native->assembler;
  Operand counter = in_memory(RSP, (int64_t)LOOP_BYTES * depth), end = in_memory(RSP, counter.number + LOOP_BYTES / 2);
  Operand step = in_register(RCX), steps = in_register(RDX);
  Label next = {0}, done = {0};
  x86_move(assembler, step, ACCUMULATOR);
  x86_move(assembler, ACCUMULATOR, immediate(0));
  x86_move(assembler, steps, frame_slot(loop->argument));
  x86_move(assembler, end, steps);
  x86_combine(assembler, X86_SUBTRACT, steps, step);
  x86_jump(assembler, IF_NOT_GREATER, &done);
  x86_branch(assembler, steps, IF_ABOVE, MEMBER(FRAME_REGISTER, Frame, longest_loop), &native->give_up);
  x86_place(assembler, &next);
  x86_move(assembler, counter, step);
  x86_move(assembler, frame_slot(loop->item), step);
  emit_code(native, loop + 1, (size_t)loop->operand, depth + 1);
  x86_branch_on_bits(assembler, ACCUMULATOR, IF_UNEQUAL, ACCUMULATOR, &done);
  x86_move(assembler, step, counter);
  x86_combine(assembler, X86_ADD, step, immediate(1));
  x86_branch(assembler, step, IF_LESS, end, &next);
  x86_place(assembler, &done);
}

// `following` are the labels of the instructions after it.
static void emit_instruction(Native *native, const Bytecode *code, Label *following, int depth) {
  Assembler *assembler = native->assembler;
  switch (code->opcode) {
  case CODE_LOAD: x86_move(assembler, ACCUMULATOR, operand_in(code)); return;
  case CODE_STORE: x86_move(assembler, frame_slot(code->operand), ACCUMULATOR); return;
  case CODE_JUMP: x86_jump(assembler, ALWAYS, &following[code->operand]); return;
  case CODE_JUMP_IF_ZERO:
  case CODE_JUMP_UNLESS_ZERO:
    x86_branch_on_bits(assembler, ACCUMULATOR, code->opcode == CODE_JUMP_IF_ZERO ? IF_EQUAL : IF_UNEQUAL, ACCUMULATOR,
                       &following[code->operand]);
    return;
  case CODE_LOOP: emit_loop(native, code, depth); return;
  default: break;
  }
  if (is_comparison(code)) {
    x86_combine(assembler, X86_COMPARE, ACCUMULATOR, operand_in(code));
    x86_set_if(assembler, condition_of(code));
  } else {
    (code->opcode < CODE_STORE ? emit_arithmetic : emit_property)(native, code);
  }
}

static void emit_code(Native *native, const Bytecode *code, size_t count, int depth) {
  Assembler *assembler = native->assembler;
  Label *labels = calloc(count + 1, sizeof *labels);
  assembler->failed |= !labels;
  if (!labels) return;
  if (!count || code->opcode != CODE_LOAD) x86_move(assembler, ACCUMULATOR, immediate(0));
  for (size_t i = 0; i < count; i++) {
    x86_place(assembler, &labels[i]);
    emit_instruction(native, &code[i], &labels[i + 1], depth);
    // The generator never jumps into a loop. Code that does is left to the interpreter.
    for (int64_t body = code[i].opcode == CODE_LOOP ? code[i].operand : 0; body > 0; body--)
      assembler->failed |= labels[++i].waiting != 0;
  }
  x86_place(assembler, &labels[count]);
  free(labels);
}

static int64_t term_for(Terms *terms, Opcode opcode, int64_t left, int64_t right) {
  size_t i = 0;
  while (i < terms->count &&
         (terms->items[i].opcode != opcode || terms->items[i].left != left || terms->items[i].right != right))
    i++;
  if (i == MOST_TERMS) return 0;
  if (i == terms->count) terms->items[terms->count++] = (__typeof__(*terms->items)){opcode, left, right};
  return (int64_t)i + 1;
}

// `held` has the terms of the slots that code can write.
static int64_t term_after(Terms *terms, const Bytecode *code, int64_t accumulator, int64_t *held) {
  if (code->opcode == CODE_STORE) return held[code->operand] = accumulator;
  if (code->opcode > CODE_STORE) return 0;
  bool changes = code->from_slot && code->operand >= SLOT_LOOPS && code->operand < SLOT_DIMENSIONS;
  int64_t operand = changes ? held[code->operand] : term_for(terms, CODE_LOAD, code->from_slot, code->operand);
  if (code->opcode == CODE_LOAD) return operand;
  return accumulator && operand ? term_for(terms, code->opcode, accumulator, operand) : 0;
}

// Definitions are written out wherever they are used, so grids and parameters repeat the same slow divisions.
static void emit_reusing_quotients(Native *native, const Program *program) {
  int64_t held[SLOT_DIMENSIONS] = {0}, term = 0;
  FOR_ITEMS (code, program->code) {
    int64_t earlier = (int64_t)native->terms->count;
    term = term_after(native->terms, code, term, held);
    Operand kept = MEMBER(FRAME_REGISTER, Frame, quotients);
    kept.number += (term - 1) * (int64_t)sizeof(int64_t);
    if (term && needs_divider(code) && term <= earlier) {
      x86_move(native->assembler, ACCUMULATOR, kept);
      continue;
    }
    emit_instruction(native, code, NULL, 0);
    if (term && needs_divider(code)) x86_move(native->assembler, kept, ACCUMULATOR);
  }
}

static bool skips(const Bytecode *code) {
  return code->opcode >= CODE_JUMP && code->opcode <= CODE_LOOP;
}

void emit_value(Native *native, const Program *program) {
  bool straight = native->terms && program_given(program) && program->code.items->opcode == CODE_LOAD;
  FOR_ITEMS (code, program->code) straight &= !skips(code);
  if (straight)
    emit_reusing_quotients(native, program);
  else
    emit_code(native, program->code.items, program->code.count, 0);
}

// Every path through it ends with its last instruction, outside any loop.
static bool has_one_end(const Program *program) {
  for (size_t i = 0; i < program->code.count; i++) {
    const Bytecode *code = &program->code.items[i];
    if (skips(code) && i + 1 + (size_t)code->operand == program->code.count) return false;
  }
  return true;
}

void emit_condition(Native *native, const Program *program, Label *if_false) {
  const Bytecode *last = &program->code.items[program->code.count - 1];
  if (is_comparison(last) && has_one_end(program)) {
    emit_code(native, program->code.items, program->code.count - 1, 0);
    x86_branch(native->assembler, ACCUMULATOR, opposite(condition_of(last)), operand_in(last), if_false);
  } else {
    emit_value(native, program);
    x86_branch_on_bits(native->assembler, ACCUMULATOR, IF_EQUAL, ACCUMULATOR, if_false);
  }
}

// An `Evaluation` comes back in RAX and RDX.
static void emit_outcome(Assembler *assembler, ArithmeticFault fault) {
  x86_move(assembler, in_register(RDX), immediate(fault));
  x86_return(assembler);
}

NativeProgram native_program(Assembler *assembler, const Program *program) {
  size_t start;
  Native native = begin_native(assembler, &start);
  emit_value(&native, program);
  emit_outcome(assembler, FAULT_NONE);
  x86_place(assembler, &native.give_up);
  emit_outcome(assembler, FAULT_OVERFLOW);
  return (NativeProgram)x86_end(assembler, start);
}
