// Prints the compiler's remarks, with what ptxas says of registers.
#include "cli/remarks.h"

#include "build/stages.h"
#include "support/file.h"
#include "support/text.h"

#include <stdio.h>
#include <stdlib.h>

static int by_place(const void *left, const void *right) {
  const Remark *first = left, *second = right;
  int order = strcmp(first->path, second->path);
  if (!order) order = first->line - second->line;
  if (!order) order = first->column - second->column;
  return order ? order : strcmp(first->text, second->text);
}

static void print_remark(Arena *arena, Remark remark) {
  const char *inside = after_prefix(remark.path, arena_format(arena, "%s/", real_path(arena, ".")));
  printf("  %s:%d:%d: %s\n", inside ? inside : remark.path, remark.line, remark.column, remark.text);
}

void print_remarks(Arena *arena, const KernelRemarks *remarks) {
  size_t count = remarks->list.count;
  Remark *sorted = arena_copy(arena, remarks->list.items, count * sizeof *sorted);
  qsort(sorted, count, sizeof *sorted, by_place);
  for (size_t i = 0; i < count; i++)
    print_remark(arena, sorted[i]);
}

static void print_compilation(Arena *arena, const Instance *instance, const Candidate *candidate,
                              const Compilation *compilation) {
  const CompiledKernel *result = &compilation->result;
  const BundleModule *assembly = &compilation->module->packed;
  printf("%s, variant %s, for %s: %s%s\n", describe_instance(arena, instance), candidate_name(arena, candidate),
         candidate->target->name, result->entry, compilation->request.may_overlap ? ", where tensors overlap" : "");
  printf("  %d threads, %zu bytes of shared memory, ", result->threads, result->shared_bytes);
  if (assembly->cubin.size)
    printf("%u registers, %s\n", assembly->registers, assembly->spill_bytes ? "with spills" : "no spills");
  else
    printf("registers and spills unknown without ptxas\n");
  print_remarks(arena, &result->remarks);
  if (!assembly->spill_bytes) return;
  Remark spills = result->remarks.busiest;
  spills.text = arena_format(arena, "spills: each thread stores %u bytes of registers; most tiles are live here",
                             assembly->spill_bytes);
  print_remark(arena, spills);
}

void print_plan_remarks(Arena *arena, const Plan *plan) {
  Strings shown = {0};
  FOR_EACH (kernel, plan->kernels) {
    if ((*kernel)->hidden && (*kernel)->callee_kind == CALLEE_NONE) continue;
    FOR_EACH (instance, (*kernel)->instances)
      FOR_EACH (candidate, (*instance)->candidates) {
        if (candidate->error || !candidate->lowered) continue;
        FOR_EACH (launch, candidate->lowered->launches)
          if (launch->compilation && push_unique(arena, &shown, arena_format(arena, "%p", (void *)launch->compilation)))
            print_compilation(arena, *instance, candidate, launch->compilation);
      }
  }
}
