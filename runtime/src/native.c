// Compiles all of a bundle's dispatch, and holds what the kinds of function share.
#include "native.h"

Native begin_native(Assembler *assembler, size_t *start) {
  *start = x86_begin(assembler);
  x86_move(assembler, in_register(FRAME_REGISTER), in_register(RDI));
  return (Native){assembler};
}

static void emit_verdict(Native *native, bool verdict) {
  x86_move(native->assembler, in_register(RAX), immediate(verdict));
  x86_return(native->assembler);
}

void emit_success(Native *native) {
  emit_verdict(native, true);
}

void *end_native(Native *native, size_t start) {
  x86_place(native->assembler, &native->give_up);
  emit_verdict(native, false);
  return x86_end(native->assembler, start);
}

void emit_range_check(Native *native, tilecast_dtype dtype, Label *misfit) {
  if (dtype.bits == 64) return;
  Assembler *assembler = native->assembler;
  int bits = dtype.code == TILECAST_BOOL ? 1 : dtype.bits;
  if (dtype.code != TILECAST_INT) {
    x86_branch(assembler, in_register(RAX), IF_NOT_BELOW, immediate(INT64_C(1) << bits), misfit);
    return;
  }
  x86_branch(assembler, in_register(RAX), IF_LESS, immediate(-(INT64_C(1) << (bits - 1))), misfit);
  x86_branch(assembler, in_register(RAX), IF_GREATER, immediate((INT64_C(1) << (bits - 1)) - 1), misfit);
}

static void compile_kernels(tilecast_bundle *bundle) {
  Assembler *assembler = &bundle->machine_code;
  FOR_ITEMS (kernel, bundle->model.kernels) {
    kernel->bind = native_bind(assembler, kernel, false);
    kernel->bind_for_shapes = native_bind(assembler, kernel, true);
    FOR_ITEMS (specialisation, kernel->specialisations) {
      specialisation->plan = native_plan(assembler, specialisation);
      for (Program *program = specialisation->programs; program; program = program->next)
        program->native = native_program(assembler, program);
    }
  }
}

void native_bundle(tilecast_bundle *bundle) {
  x86_open(&bundle->machine_code);
  compile_kernels(bundle);
  // A closed assembler gives null for every function, which takes back those of the first pass.
  if (!x86_seal(&bundle->machine_code)) compile_kernels(bundle);
}
