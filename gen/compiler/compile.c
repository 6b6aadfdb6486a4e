// The compiler's pipeline.
#include "compiler/compile.h"

#include "compiler/frontend/frontend.h"
#include "compiler/nvptx/lower.h"
#include "compiler/passes/passes.h"

CompiledKernel compile_kernel(Job *job, const CompileRequest *request) {
  if (request->num_warps < 1 || request->num_warps > WARP_SIZE)
    fail(job, request->wanted_at, "num_warps must be from 1 to %d, not %d", WARP_SIZE, request->num_warps);
  CompiledKernel compiled = {0};
  Kernel *kernel = translate_kernel(job, request);
  compiled.ir = run_passes(job, kernel);
  compiled.hash = hash_kernel(job->arena, kernel);
  generate_ptx(job, kernel, &compiled);
  compiled.disjoint = kernel->disjoint;
  FOR_EACH (binding, kernel->parameters)
    PUSH(job->arena, compiled.parameters, (size_t)(*binding - request->bindings.items));
  return compiled;
}
