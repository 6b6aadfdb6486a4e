// Compiles dispatch to machine code when a bundle is opened.
//
// The code handles calls that succeed in the usual way. At anything else, such as an overflow, an odd stride or an
// error, it gives up, having changed nothing that matters. The C path then starts over, so it alone defines what is
// accepted and words every refusal.
#ifndef TILECAST_NATIVE_H
#define TILECAST_NATIVE_H

#include "dispatch.h"
#include "x86.h"

// All code keeps the address of the call's frame here, and the bytecode's accumulator in RAX.
#define FRAME_REGISTER RBX

// What straight code has computed so far. A term's number is its index plus one, and 0 stands for an unknown value.
typedef struct {
  size_t count;
  struct {
    Opcode opcode;
    int64_t left, right; // Terms. For CODE_LOAD, whether it is from a slot, and its operand.
  } items[MOST_TERMS];
} Terms;

// Of the function being compiled.
typedef struct {
  Assembler *assembler;
  const BundleSpecialisation *bound; // If set, the frame holds a call that fits it, so ranks and presence are known.
  Terms *terms;                      // If set, a quotient is computed only the first time.
  bool may_lack_outputs;             // Even required ones, as a query may. Only the C path has stand-ins for them.
  Label give_up;
} Native;

static inline Operand frame_slot(int64_t slot) {
  return in_memory(FRAME_REGISTER, (int64_t)offsetof(Frame, slots) + slot * (int64_t)sizeof(int64_t));
}

static inline Operand axis_in(Register array, int64_t axis) {
  return in_memory(array, axis * (int64_t)sizeof(int64_t));
}

static inline Operand frame_tensor(size_t index) {
  return in_memory(FRAME_REGISTER, (int64_t)(offsetof(Frame, tensors) + index * sizeof(void *)));
}

// A member of a structure that contains the frame at `path`.
#define AROUND_FRAME(type, path, member) \
  in_memory(FRAME_REGISTER, (int64_t)offsetof(type, member) - (int64_t)offsetof(type, path))

// native.c: gives the bundle's kernels, specialisations and programs their machine code, as far as it can.
void native_bundle(tilecast_bundle *bundle);
Native begin_native(Assembler *assembler, size_t *start);
// Appends the end of a function that gives false when it gives up.
void *end_native(Native *native, size_t start);
void emit_success(Native *native);
// Jumps unless RAX fits the integer dtype.
void emit_range_check(Native *native, tilecast_dtype dtype, Label *misfit);

// native_program.c. These change RAX, RCX, RDX, RSI and RDI.
// Leaves the value in RAX.
void emit_value(Native *native, const Program *program);
void emit_condition(Native *native, const Program *program, Label *if_false);
// Jumps unless the strides in RDX are exactly the contiguous ones for its sizes in RSI.
void emit_dense_check(Native *native, int rank, Label *otherwise);
NativeProgram native_program(Assembler *assembler, const Program *program);

// native_bind.c
NativeBind native_bind(Assembler *assembler, const BundleKernel *kernel, bool shapes_only);

// native_plan.c
NativePlan native_plan(Assembler *assembler, const BundleSpecialisation *specialisation);

#endif
