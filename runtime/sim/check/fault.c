// Words a launch's failure: the place in the template, what happened, and which thread it happened to.
#include "sim/machine.h"

void sim_say_op(const Machine *machine, const Op *op) {
  const SimEntry *entry = machine->entry;
  sim_say_origin(machine->escape.result, entry->module, &entry->origins[op - entry->ops]);
}

SimResult *sim_begin_fault(const Warp *warp) {
  sim_say_op(warp->machine, warp->op);
  sim_say(warp->machine->escape.result, ": ");
  return warp->machine->escape.result;
}

void sim_end_fault(Warp *warp, int lane, SimStatus status) {
  Machine *machine = warp->machine;
  const SimEntry *entry = machine->entry;
  const uint32_t *id = warp->block->id;
  sim_say(machine->escape.result, " (kernel %s, block %u,%u,%u, thread %u, PTX line %u)", entry->name, id[0], id[1],
          id[2], warp->index * LANES + lane, entry->origins[warp->op - entry->ops].ptx_line);
  sim_escape(&machine->escape, status);
}

void sim_fault(Warp *warp, int lane, SimStatus status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sim_vsay(sim_begin_fault(warp), format, arguments);
  va_end(arguments);
  sim_end_fault(warp, lane, status);
}
