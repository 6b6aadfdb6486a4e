// Loading and unloading modules, and naming places in their sources.
#include "sim/ptx/reader.h"

#include <stdlib.h>
#include <string.h>

// This file is built for any processor, so that it can refuse one that the rest was not built for.
static bool processor_fits(void) {
#ifdef SIM_NEEDS_AVX2
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
#else
  return true;
#endif
}

static void read_or_escape(Reader *reader) {
  if (!setjmp(reader->escape.target)) sim_read_module(reader);
}

SimModule *sim_load(const char *ptx, size_t size, SimResult *result) {
  *result = (SimResult){.status = SIM_BAD_PTX};
  if (!processor_fits()) {
    sim_say(result, "this build of the simulator needs a processor with AVX2; rebuild it on this machine");
    return NULL;
  }
  if (size > MAX_PTX_BYTES) {
    sim_say(result, "the PTX is over the limit of %d bytes", MAX_PTX_BYTES);
    return NULL;
  }
  SimModule *module = calloc(1, sizeof *module);
  if (!module) {
    *result = (SimResult){SIM_OUT_OF_MEMORY, "the simulator ran out of host memory"};
    return NULL;
  }
  Reader reader = {.escape.result = result, .module = module, .cursor = ptx, .end = ptx + size, .line = 1};
  module->pool.escape = reader.scratch.escape = &reader.escape;
  result->status = SIM_OK;
  read_or_escape(&reader);
  sim_release(&reader.scratch);
  module->pool.escape = NULL;
  if (result->status == SIM_OK) return module;
  sim_unload(module);
  return NULL;
}

void sim_unload(SimModule *module) {
  if (module) sim_release(&module->pool);
  free(module);
}

const SimEntry *sim_find_entry(const SimModule *module, const char *name) {
  const SimEntry *entry = module->entries;
  while (entry && strcmp(entry->name, name) != 0)
    entry = entry->next;
  return entry;
}

static bool say_point(SimResult *result, const SimModule *module, const char *before, SourcePoint point) {
  for (size_t i = 0; point.line && i < module->files.count; i++) {
    if (module->files.items[i].number != point.file) continue;
    sim_say(result, "%s%s:%u:%u", before, module->files.items[i].path, point.line, point.column);
    return true;
  }
  return false;
}

void sim_say_origin(SimResult *result, const SimModule *module, const Origin *origin) {
  if (say_point(result, module, "", origin->point))
    say_point(result, module, ", called from ", origin->caller);
  else
    sim_say(result, "PTX line %u", origin->ptx_line);
}
