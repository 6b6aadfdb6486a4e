// The compiler's pipeline.
#include "compiler/compile.h"

CompiledKernel compile_kernel(Job *job, const CompileRequest *request) {
  fail_internal(job, request->wanted_at, "the pipeline has no stages yet");
}

Strings kernel_parameter_names(Job *job, const CompileRequest *request) {
  fail_internal(job, request->wanted_at, "the pipeline has no stages yet");
}
