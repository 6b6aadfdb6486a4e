// The passes between the front end and lowering, in order.
#include "compiler/passes/passes.h"
#include "support/text.h"

#ifdef NDEBUG
enum { VERIFIES_EVERY_PASS = false };
#else
enum { VERIFIES_EVERY_PASS = true };
#endif

static const struct {
  const char *name;
  void (*run)(Job *job, Kernel *kernel);
} PASSES[] = {
#define PASS(function) {#function, function}
    // clang-format off
    PASS(await_predecessor),
    PASS(carry_distances),
    PASS(remove_dead_code),
    PASS(check_waits),
    PASS(infer_facts),
    PASS(check_dividends),
    PASS(note_obstacles),
    PASS(specialize_loops),
    PASS(pipeline_loads),
    PASS(keep_operands_resident),
    PASS(store_boxes),
    PASS(plan_products),
    PASS(mark_crowded_reductions),
    PASS(assign_layouts),
    PASS(release_early),
    PASS(hoist_loads),
    PASS(share_changing_values),
    PASS(order_accesses),
    PASS(unroll_streams),
    PASS(measure_pressure),
    PASS(limit_size),
    PASS(write_remarks),
// clang-format on
#undef PASS
};

typedef struct {
  const Kernel *whole;
  Text text;
  const char *latest;
} Dumps;

// Passes that change nothing are left out.
static void dump_stage(Dumps *dumps, const char *stage) {
  if (!dumps->whole->request->keep_passes) return;
  const char *dump = dump_kernel(dumps->text.arena, dumps->whole);
  if (!dumps->latest || !same_text(dump, dumps->latest))
    text_format(&dumps->text, "%s==== after %s\n%s", dumps->latest ? "\n" : "", stage, dump);
  dumps->latest = dump;
}

static void run_on(Job *job, Kernel *kernel, Dumps *dumps);

// A partition starts from what is known of the values that it captures.
static void run_on_partition(Job *job, Kernel *kernel, Kernel *partition, Dumps *dumps) {
  const Origins *origins = trace_origins(job->arena, kernel);
  FOR_EACH (op, partition->body.ops)
    if ((*op)->code == OP_CAPTURE) (*op)->captured.origins = origins[captured_by(*op)->id];
  partition->disjoint = kernel->disjoint;
  partition->remarks = kernel->remarks;
  run_on(job, partition, dumps);
  kernel->disjoint = partition->disjoint;
  kernel->wants_registers |= partition->wants_registers;
}

static void run_on(Job *job, Kernel *kernel, Dumps *dumps) {
  bool has_layouts = false;
  verify_kernel(job, kernel, "the front end", has_layouts);
  dump_stage(dumps, "the front end");
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
    PASSES[i].run(job, kernel);
    has_layouts |= PASSES[i].run == assign_layouts;
    if (VERIFIES_EVERY_PASS || i + 1 == COUNT_OF(PASSES)) verify_kernel(job, kernel, PASSES[i].name, has_layouts);
    dump_stage(dumps, PASSES[i].name);
  }
  Partitions partitions = partitions_of(job->arena, kernel);
  FOR_EACH (partition, partitions)
    run_on_partition(job, kernel, partition->kernel, dumps);
}

const char *run_passes(Job *job, Kernel *kernel) {
  Dumps dumps = {kernel, {job->arena}};
  run_on(job, kernel, &dumps);
  if (kernel->request->keep_passes) return dumps.text.data;
  return kernel->request->keep_ir ? dump_kernel(job->arena, kernel) : NULL;
}
