// Runs the compiler and the assembler on threads, once for each distinct request and each distinct PTX.
//
// A worker has an arena of its own, and copies what is kept into the plan's under a lock. Results do not depend on the
// order in which workers finish.
#include "build/ptxas.h"
#include "build/stages.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/parallel.h"
#include "support/paths.h"
#include "support/text.h"

#include <inttypes.h>
#include <pthread.h>

DeclaredParameters requested_parameters(Job *job, Plan *plan, const CompileRequest *request) {
  void **slot = name_slot(job, &plan->known, arena_format(job->arena, "names %s:%s", request->path, request->kernel));
  if (!*slot) {
    DeclaredParameters parameters = declared_parameters(job, request);
    *slot = arena_copy(job->arena, &parameters, sizeof parameters);
  }
  return *(DeclaredParameters *)*slot;
}

// All of a request but its target.
static const char *request_key(Arena *arena, const CompileRequest *request, size_t used) {
  Text key = {arena};
  text_format(&key, "request %s:%s %d %d %d %d %d %d %d %d", request->path, request->kernel, request->num_warps,
              request->num_stages, request->cluster, request->min_blocks, request->max_registers, request->dependent,
              request->fuse, request->may_overlap);
  for (size_t i = 0; i < used; i++) {
    const Binding *binding = &request->bindings.items[i];
    const char *constant = yaml_quote(arena, constant_text(arena, binding->constant));
    text_format(&key, "\n%s %d %d %s %d %d %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, binding->name,
                binding->kind, binding->constant.kind, constant, binding->dtype, binding->nullable, binding->bounded,
                binding->length, binding->divisor, binding->lowest, binding->highest);
    for (int axis = 0; binding->kind == BINDING_TENSOR_MAP && axis < binding->rank; axis++)
      text_format(&key, " %d", binding->box[axis]);
  }
  return key.data;
}

Compilation *request_compilation(Job *job, Plan *plan, const CompileRequest *request, size_t used) {
  void **slot = name_slot(job, &plan->known, request_key(job->arena, request, used));
  for (Compilation *earlier = *slot; earlier; earlier = earlier->sibling)
    if (earlier->request.target == request->target) return earlier;
  *slot = NEW_WITH(job->arena, Compilation, *request, .sibling = *slot);
  PUSH(job->arena, plan->compilations, *slot);
  return *slot;
}

// One pass over some compilations, on threads. With `ptxas` it assembles them, and otherwise it compiles them.
typedef struct {
  Job *owner;
  Plan *plan;
  const char *ptxas;
  VECTOR(Compilation *) queue;

  pthread_mutex_t lock;
  size_t finished;
  size_t end; // Tasks from here on are skipped, as a required one before them failed.
} Pass;

// Its results are in the worker's arena.
typedef struct {
  const char *ptxas;
  Compilation *compilation;
  CompiledKernel compiled;
  BundleModule assembly;
} Task;

static void work(Job *job, void *data) {
  Task *task = data;
  const CompileRequest *request = &task->compilation->request;
  if (task->ptxas)
    task->assembly =
        assemble(job, task->ptxas, request->target->name, task->compilation->result.ptx, request->wanted_at);
  else
    task->compiled = compile_kernel(job, request);
}

static const char *keep_text(Arena *arena, const char *text) {
  return text ? arena_string(arena, text) : NULL;
}

static Remark keep_remark(Arena *arena, Remark remark) {
  return (Remark){keep_text(arena, remark.path), remark.line, remark.column, keep_text(arena, remark.text)};
}

static void keep_compiled(Arena *arena, CompiledKernel result, CompiledKernel *kept) {
  *kept =
      (CompiledKernel){keep_text(arena, result.ptx),  keep_text(arena, result.entry),      keep_text(arena, result.ir),
                       keep_text(arena, result.llvm), .shared_bytes = result.shared_bytes, .threads = result.threads,
                       .hash = result.hash,           .ptx_version = result.ptx_version,   .asked = result.asked};
  PUSH_ALL(arena, kept->parameters, result.parameters);
  PUSH_ALL(arena, kept->disjoint, result.disjoint);
  kept->remarks.busiest = keep_remark(arena, result.remarks.busiest);
  FOR_EACH (remark, result.remarks.list)
    PUSH(arena, kept->remarks.list, keep_remark(arena, *remark));
}

static void keep_assembly(Arena *arena, BundleModule assembly, BundleModule *kept) {
  kept->cubin = (Blob){arena_copy(arena, assembly.cubin.data, assembly.cubin.size), assembly.cubin.size};
  kept->registers = assembly.registers;
  kept->spill_bytes = assembly.spill_bytes;
}

// Most compilations use the same paths, so each use is kept once.
static void keep_paths(Pass *pass, const Job *worker) {
  for (const PathUse *use = worker->paths; use; use = use->earlier) {
    const char *key = arena_format(pass->owner->arena, "path %d %" PRIu64 " %" PRId64 " %s", use->role, use->inode,
                                   use->changed, use->path);
    void **slot = name_slot(pass->owner, &pass->plan->known, key);
    if (*slot) continue;
    adopt_path(pass->owner, use);
    *slot = pass->owner->paths;
  }
}

static void report_progress(const Pass *pass) {
  if (pass->plan->options.progress)
    show_progress(pass->ptxas ? "assembling" : "compiling", pass->finished, pass->queue.count);
}

static void run_task(void *data, size_t index) {
  Pass *pass = data;
  pthread_mutex_lock(&pass->lock);
  bool skipped = index >= pass->end;
  pthread_mutex_unlock(&pass->lock);
  if (skipped) return;
  Compilation *compilation = pass->queue.items[index];
  Job job = {arena_create()};
  Task task = {pass->ptxas, compilation};
  bool succeeded = job_try(&job, work, &task);

  pthread_mutex_lock(&pass->lock);
  Arena *arena = pass->owner->arena;
  const char *error = succeeded ? NULL : arena_string(arena, job.error);
  if (pass->ptxas) {
    keep_assembly(arena, task.assembly, &compilation->module->packed);
    compilation->module->error = error;
  } else {
    keep_compiled(arena, task.compiled, &compilation->result);
    keep_paths(pass, &job);
    compilation->error = error;
    compilation->done = true;
  }
  if (error && compilation->required && index < pass->end) pass->end = index;
  pass->finished++;
  report_progress(pass);
  pthread_mutex_unlock(&pass->lock);
  arena_destroy(job.arena);
}

// Returns false if a required compilation failed.
static bool run_pass(Pass *pass) {
  if (!pass->queue.count) return true;
  pass->end = pass->queue.count;
  report_progress(pass);
  pthread_mutex_init(&pass->lock, NULL);
  parallel_for(pass->queue.count, pass->plan->options.jobs, run_task, pass);
  pthread_mutex_destroy(&pass->lock);
  if (pass->plan->options.progress) clear_progress();
  return pass->end == pass->queue.count;
}

static void write_dumps(Job *job, Plan *plan, const Compilation *compilation) {
  const BuildOptions *options = &plan->options;
  const struct {
    bool wanted;
    const char *ending, *text;
  } dumps[] = {{options->emit_ir, "ir", compilation->result.ir},
               {options->emit_llvm, "ll", compilation->result.llvm},
               {options->emit_ptx, "ptx", compilation->result.ptx}};
  if (!options->emit_folder) return;
  make_folder(job, options->emit_folder);
  const char *title = numbered_name(job, &plan->known, compilation->title);
  for (size_t i = 0; i < COUNT_OF(dumps); i++) {
    if (!dumps[i].wanted || !dumps[i].text) continue;
    const char *path = arena_format(job->arena, "%s/%s.%s", options->emit_folder, title, dumps[i].ending);
    check_output(job, path);
    write_file(job, path, dumps[i].text, strlen(dumps[i].text));
  }
}

static bool assemble_modules(Job *job, Plan *plan) {
  Pass pass = {job, plan, plan->ptxas};
  if (!pass.ptxas) return true;
  FOR_EACH (each, plan->compilations) {
    Module *module = (*each)->module;
    if (!module || module->assembled || is_left_to_driver(plan, module->target)) continue;
    module->assembled = true;
    PUSH(job->arena, pass.queue, *each);
  }
  if (!run_pass(&pass)) return false;
  FOR_EACH (each, pass.queue) {
    if ((*each)->module->error || (*each)->module->packed.cubin.size) continue;
    if (is_implied(plan, (*each)->module->target)) continue; // A toolkit need not know GPUs that nobody asked for.
    PUSH(job->arena, plan->warnings,
         arena_format(job->arena,
                      "warning: %s is too old for the PTX for %s, so the driver will compile that on loading",
                      pass.ptxas, (*each)->request.target->name));
    break;
  }
  return true;
}

// In rounds, each of which compiles a request for one more of its targets, unless that can borrow the code.
static bool compile_pending(Job *job, Plan *plan) {
  for (;;) {
    Pass pass = {job, plan};
    FOR_EACH (each, plan->compilations) {
      if (!(*each)->done && !borrow_result(job, *each) && !awaits_sibling(*each)) PUSH(job->arena, pass.queue, *each);
    }
    if (!pass.queue.count) return true;
    if (!run_pass(&pass)) return false;
  }
}

// The oldest target comes first, since newer ones can use its modules.
static void make_modules(Job *job, Plan *plan) {
  for (const Target *row = TARGET_TABLE; row < TARGET_TABLE + TARGET_ROWS; row++)
    FOR_EACH (each, plan->compilations) {
      Compilation *compilation = *each;
      if (!compilation->done || compilation->error || compilation->module) continue;
      if (!same_text(compilation->request.target->name, row->name)) continue;
      compilation->module = find_module(job, plan, compilation);
      write_dumps(job, plan, compilation);
    }
}

bool run_compilations(Job *job, Plan *plan) {
  plan->ptxas = plan->options.ptx_only ? NULL : find_ptxas(job);
  bool succeeded = compile_pending(job, plan);
  make_modules(job, plan);
  return succeeded && assemble_modules(job, plan);
}
