// The compiler from a template's text to IR with layouts. Any error but an internal one is fine.
#include "compiler/frontend/frontend.h"
#include "compiler/passes/passes.h"
#include "fuzz.h"
#include "support/text.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void compile(Job *job, void *path) {
  static Binding BINDINGS[] = {{"out", BINDING_POINTER, .dtype = DTYPE_F64},
                               {"ramp", BINDING_POINTER, .dtype = DTYPE_I32, .divisor = 16},
                               {"size", BINDING_SCALAR, .dtype = DTYPE_I64}};
  TargetQuestions asked = {0};
  Target target = *find_target(job, "sm_80", NOWHERE);
  target.asked = &asked;
  CompileRequest request = {path, "kernel", .target = &target, .bindings = {BINDINGS, COUNT_OF(BINDINGS)},
                            .num_warps = 2};
  PUSH(job->arena, request.import_folders, TEMPLATES);
  Kernel *kernel = translate_kernel(job, &request);
  run_passes(job, kernel);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const char OUR_FAULT[] = "(a bug in tilecast)";
  if (memmem(data, size, OUR_FAULT, strlen(OUR_FAULT))) return 0; // An error would quote it.
  int file = memfd_create("template", 0);
  if (file < 0 || write(file, data, size) != (ssize_t)size) abort();
  Job job = {arena_create()};
  if (!job_try(&job, compile, arena_format(job.arena, "/proc/self/fd/%d", file)) && strstr(job.error, OUR_FAULT))
    abort();
  arena_destroy(job.arena);
  close(file);
  return 0;
}
