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
    PASS(infer_facts),
    PASS(check_dividends),
    PASS(pipeline_loads),
    PASS(plan_products),
    PASS(assign_layouts),
    PASS(hoist_loads),
    PASS(share_changing_values),
    PASS(order_accesses),
    PASS(limit_size),
// clang-format on
#undef PASS
};

// Passes that change nothing are left out.
static void dump_stage(Text *dumps, const char **latest, const Kernel *kernel, const char *stage) {
  const char *dump = dump_kernel(dumps->arena, kernel);
  if (!*latest || !same_text(dump, *latest))
    text_format(dumps, "%s==== after %s\n%s", *latest ? "\n" : "", stage, dump);
  *latest = dump;
}

const char *run_passes(Job *job, Kernel *kernel) {
  const CompileRequest *request = kernel->request;
  Text dumps = {job->arena};
  const char *latest = NULL;
  bool has_layouts = false;
  verify_kernel(job, kernel, "the front end", has_layouts);
  if (request->keep_passes) dump_stage(&dumps, &latest, kernel, "the front end");
  for (size_t i = 0; i < COUNT_OF(PASSES); i++) {
    PASSES[i].run(job, kernel);
    has_layouts |= PASSES[i].run == assign_layouts;
    if (VERIFIES_EVERY_PASS || i + 1 == COUNT_OF(PASSES)) verify_kernel(job, kernel, PASSES[i].name, has_layouts);
    if (request->keep_passes) dump_stage(&dumps, &latest, kernel, PASSES[i].name);
  }
  if (request->keep_passes) return dumps.data;
  return request->keep_ir ? dump_kernel(job->arena, kernel) : NULL;
}
