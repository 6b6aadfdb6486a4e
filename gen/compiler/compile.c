// The compiler's pipeline.
#include "compiler/compile.h"

#include "compiler/frontend/frontend.h"
#include "compiler/nvptx/lower.h"
#include "compiler/passes/passes.h"

static Kernel *compile_to_fit(Job *job, const CompileRequest *request, CompiledKernel *compiled) {
  for (Thrift thrift = FORGO_NOTHING;; thrift++) {
    Kernel *kernel = translate_kernel(job, request);
    kernel->thrift = thrift;
    compiled->remarks = (KernelRemarks){.busiest = {kernel->at.source->path, kernel->at.line, kernel->at.column}};
    if (request->keep_remarks) kernel->remarks = &compiled->remarks;
    compiled->ir = run_passes(job, kernel);
    compiled->hash = hash_kernel(job->arena, kernel);
    if (generate_ptx(job, kernel, compiled)) return kernel;
    compiled->asked.shared_limit = true;
    if (!kernel->can_save || thrift == FORGO_ENGINE_AND_FLATTENING)
      fail(job, kernel->at,
           "the kernel needs %zu bytes of shared memory, but a block on %s can have %zu; use smaller tiles or fewer "
           "num_stages",
           compiled->shared_bytes, request->target->name, request->target->shared_limit);
  }
}

CompiledKernel compile_kernel(Job *job, const CompileRequest *request) {
  if (request->num_warps < 1 || request->num_warps > WARP_SIZE)
    fail(job, request->wanted_at, "num_warps must be from 1 to %d, not %d", WARP_SIZE, request->num_warps);
  CompiledKernel compiled = {0};
  Target target = *request->target;
  target.asked = &compiled.asked;
  CompileRequest watched = *request;
  watched.target = &target;
  Kernel *kernel = compile_to_fit(job, &watched, &compiled);
  compiled.threads = kernel->threads;
  compiled.disjoint = kernel->disjoint;
  FOR_EACH (binding, kernel->parameters)
    PUSH(job->arena, compiled.parameters, (size_t)(*binding - request->bindings.items));
  return compiled;
}
