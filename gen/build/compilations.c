// Runs the compiler and the assembler on threads, once for each distinct request and each distinct PTX.
//
// A worker has an arena of its own, and copies what is kept into the plan's under a lock. Results do not depend on the
// order in which workers finish.
#include "build/ptxas.h"
#include "build/stages.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/names.h"
#include "support/parallel.h"
#include "support/paths.h"
#include "support/text.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

struct Compilations {
  NameTable *known; // Parameter names, compilations, modules, paths and the titles of dumps.
  VECTOR(Compilation *) all;
};

Compilations *create_compilations(Job *job) {
  Compilations *compilations = NEW(job->arena, Compilations);
  compilations->known = create_name_table(job);
  return compilations;
}

DeclaredParameters requested_parameters(Job *job, Compilations *compilations, const CompileRequest *request) {
  void **slot =
      name_slot(job, compilations->known, arena_format(job->arena, "names %s:%s", request->path, request->kernel));
  if (!*slot) {
    DeclaredParameters parameters = declared_parameters(job, request);
    *slot = arena_copy(job->arena, &parameters, sizeof parameters);
  }
  return *(DeclaredParameters *)*slot;
}

static const char *request_key(Arena *arena, const CompileRequest *request, size_t used) {
  Text key = {arena};
  text_format(&key, "request %s:%s %s %d %d %d %d %d %d %d %d", request->path, request->kernel, request->target->name,
              request->num_warps, request->num_stages, request->cluster, request->min_blocks, request->max_registers,
              request->dependent, request->fuse, request->may_overlap);
  for (size_t i = 0; i < used; i++) {
    const Binding *binding = &request->bindings[i];
    const char *constant = yaml_quote(arena, constant_text(arena, binding->constant));
    text_format(&key, "\n%s %d %d %s %d %d %d %" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, binding->name,
                binding->kind, binding->constant.kind, constant, binding->dtype, binding->nullable, binding->bounded,
                binding->length, binding->divisor, binding->lowest, binding->highest);
    for (int axis = 0; binding->kind == BINDING_TENSOR_MAP && axis < binding->rank; axis++)
      text_format(&key, " %d", binding->box[axis]);
  }
  return key.data;
}

Compilation *request_compilation(Job *job, Compilations *compilations, const CompileRequest *request, size_t used) {
  void **slot = name_slot(job, compilations->known, request_key(job->arena, request, used));
  if (!*slot) {
    *slot = NEW_WITH(job->arena, Compilation, *request);
    PUSH(job->arena, compilations->all, *slot);
  }
  return *slot;
}

// One pass over some compilations, on threads.
typedef struct Pass Pass;
struct Pass {
  const char *verb;
  // Works in the worker's job, and copies its results to `kept` while it holds `lock`.
  void (*work)(Job *job, Pass *pass, Compilation *compilation);
  Job *owner;
  NameTable *known;
  Arena *kept;
  const char *ptxas;
  bool shows_progress;
  VECTOR(Compilation *) queue;

  pthread_mutex_t lock;
  size_t finished;
  size_t end; // Tasks from here on are skipped, as a required one before them failed.
};

typedef struct {
  Pass *pass;
  Compilation *compilation;
} PassTask;

static const char *keep_text(Pass *pass, const char *text) {
  return text ? arena_string(pass->kept, text) : NULL;
}

static void compile_one(Job *job, Pass *pass, Compilation *compilation) {
  CompiledKernel result = compile_kernel(job, &compilation->request);
  CompiledKernel *kept = &compilation->result;
  pthread_mutex_lock(&pass->lock);
  *kept =
      (CompiledKernel){keep_text(pass, result.ptx),  keep_text(pass, result.entry),       keep_text(pass, result.ir),
                       keep_text(pass, result.llvm), .shared_bytes = result.shared_bytes, .hash = result.hash};
  PUSH_ALL(pass->kept, kept->parameters, result.parameters);
  PUSH_ALL(pass->kept, kept->disjoint, result.disjoint);

  pthread_mutex_unlock(&pass->lock);
}

static void assemble_one(Job *job, Pass *pass, Compilation *compilation) {
  const CompileRequest *request = &compilation->request;
  Assembly assembly = assemble(job, pass->ptxas, request->target->name, compilation->result.ptx, request->wanted_at);
  BundleModule *packed = &compilation->module->packed;
  pthread_mutex_lock(&pass->lock);
  packed->cubin = (Blob){arena_copy(pass->kept, assembly.cubin.data, assembly.cubin.size), assembly.cubin.size};
  pthread_mutex_unlock(&pass->lock);
  packed->registers = assembly.registers;
  packed->spill_bytes = assembly.spill_bytes;
}

static void try_task(Job *job, void *data) {
  PassTask *task = data;
  task->pass->work(job, task->pass, task->compilation);
}

// Most compilations use the same paths, so each use is kept once.
static void keep_paths(Pass *pass, const Job *worker) {
  for (const PathUse *use = worker->paths; use; use = use->earlier) {
    const char *key =
        arena_format(pass->kept, "path %d %" PRIu64 " %" PRId64 " %s", use->role, use->inode, use->changed, use->path);
    void **slot = name_slot(pass->owner, pass->known, key);
    if (*slot) continue;
    adopt_path(pass->owner, use);
    *slot = pass->owner->paths;
  }
}

static void run_task(void *data, size_t index) {
  Pass *pass = data;
  pthread_mutex_lock(&pass->lock);
  bool skipped = index >= pass->end;
  pthread_mutex_unlock(&pass->lock);
  if (skipped) return;
  Compilation *compilation = pass->queue.items[index];
  Job job = {arena_create()};
  bool succeeded = job_try(&job, try_task, &(PassTask){pass, compilation});
  pthread_mutex_lock(&pass->lock);
  compilation->done = true;
  if (!pass->ptxas) keep_paths(pass, &job);
  const char **error = compilation->module ? &compilation->module->error : &compilation->error;
  if (!succeeded) *error = keep_text(pass, job.error);
  if (!succeeded && compilation->required && index < pass->end) pass->end = index;
  pass->finished++;
  if (pass->shows_progress) fprintf(stderr, "\r%s %zu/%zu\033[K", pass->verb, pass->finished, pass->queue.count);
  pthread_mutex_unlock(&pass->lock);
  arena_destroy(job.arena);
}

// Returns false if a required compilation failed.
static bool run_pass(Job *job, const Plan *plan, Pass *pass) {
  pass->owner = job;
  pass->known = plan->compilations->known;
  pass->kept = job->arena;
  pass->end = pass->queue.count;
  pass->shows_progress = plan->options.progress && pass->queue.count && isatty(STDERR_FILENO);
  if (pass->shows_progress) fprintf(stderr, "%s 0/%zu", pass->verb, pass->queue.count);
  pthread_mutex_init(&pass->lock, NULL);
  parallel_for(pass->queue.count, plan->options.jobs, run_task, pass);
  pthread_mutex_destroy(&pass->lock);
  if (pass->shows_progress) fputs("\r\033[K", stderr);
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
  void **slot = name_slot(job, plan->compilations->known, arena_format(job->arena, "title %s", compilation->title));
  if (!*slot) *slot = NEW(job->arena, int);
  int repeats = (*(int *)*slot)++;
  const char *title = repeats ? arena_format(job->arena, "%s.%d", compilation->title, repeats + 1) : compilation->title;
  for (size_t i = 0; i < COUNT_OF(dumps); i++) {
    if (!dumps[i].wanted || !dumps[i].text) continue;
    const char *path = arena_format(job->arena, "%s/%s.%s", options->emit_folder, title, dumps[i].ending);
    check_output(job, path);
    write_file(job, path, dumps[i].text, strlen(dumps[i].text));
  }
}

// PTX names its target, so equal text is the same module.
static Module *find_module(Job *job, Compilations *compilations, const Compilation *compilation) {
  const CompiledKernel *result = &compilation->result;
  void **slot = name_slot(job, compilations->known, result->ptx);
  Module fresh = {{.entry = result->entry, .ptx = {result->ptx, strlen(result->ptx)}}, compilation->request.target};
  if (!*slot) *slot = arena_copy(job->arena, &fresh, sizeof fresh);
  return *slot;
}

static bool assemble_modules(Job *job, Plan *plan) {
  Pass pass = {"assembling", assemble_one, .ptxas = plan->options.ptx_only ? NULL : find_ptxas(job)};
  if (!pass.ptxas) return true;
  FOR_EACH (each, plan->compilations->all) {
    Module *module = (*each)->module;
    if (!module || module->assembled) continue;
    module->assembled = true;
    PUSH(job->arena, pass.queue, *each);
  }
  if (!run_pass(job, plan, &pass)) return false;
  FOR_EACH (each, pass.queue) {
    if ((*each)->module->error || (*each)->module->packed.cubin.size) continue;
    PUSH(job->arena, plan->warnings,
         arena_format(job->arena,
                      "warning: %s is too old for the PTX for %s, so the driver will compile that on loading",
                      pass.ptxas, (*each)->request.target->name));
    break;
  }
  return true;
}

bool run_compilations(Job *job, Plan *plan) {
  Pass pass = {"compiling", compile_one};
  FOR_EACH (each, plan->compilations->all) {
    if (!(*each)->done) PUSH(job->arena, pass.queue, *each);
  }
  bool succeeded = run_pass(job, plan, &pass);
  FOR_EACH (each, pass.queue) {
    if (!(*each)->done || (*each)->error) continue;
    (*each)->module = find_module(job, plan->compilations, *each);

    write_dumps(job, plan, *each);
  }
  return succeeded && assemble_modules(job, plan);
}
