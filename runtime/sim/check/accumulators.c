// Holds the registers of wgmma to its rules: a fence lies between any other access and the wgmma, and a wait between
// the wgmma and any other access.
//
// A `mov` is no access, since ptxas gives both sides one register. It hands on what is known of its source.
#include "sim/rows.h"

static _Noreturn void report(Warp *warp, const char *problem, const Op *earlier) {
  sim_say(sim_begin_fault(warp), "%s at ", problem);
  sim_say_op(warp->machine, earlier);
  sim_end_fault(warp, first_lane(warp->live), SIM_RACE);
}

static bool is_in_flight(const Warp *warp, RegisterEvent use) {
  return use.count > warp->products_done;
}

static void require_finished(Warp *warp, const WatchedRegister *state) {
  if (is_in_flight(warp, state->accumulated))
    report(warp, "access to an accumulator in flight: no wgmma.wait_group waits for the wgmma", state->accumulated.op);
}

static void require_fence(Warp *warp, RegisterEvent access) {
  if (!warp->product_fences)
    sim_fault(warp, first_lane(warp->live), SIM_RACE, "no wgmma.fence comes before the warp's first wgmma");
  if (access.count == warp->product_fences)
    report(warp, "no wgmma.fence lies between this wgmma and the access to its registers", access.op);
}

static void check_use(Warp *warp, WatchedUse use) {
  WatchedRegister *state = &warp->watched[use.number];
  RegisterEvent access = {warp->op, warp->product_fences};
  RegisterEvent product = {warp->op, warp->queues[QUEUE_MATRIX].committed[0] + 1};
  if (use.role != ROLE_ACCUMULATOR) require_finished(warp, state);
  switch (use.role) {
  case ROLE_READ: state->accessed = access; break;
  case ROLE_WRITTEN:
    if (is_in_flight(warp, state->multiplied))
      report(warp, "write to an operand in flight: no wgmma.wait_group waits for the wgmma", state->multiplied.op);
    state->accessed = state->written = access;
    break;
  case ROLE_FACTOR:
    require_fence(warp, state->written);
    state->multiplied = product;
    break;
  case ROLE_ACCUMULATOR:
    require_fence(warp, state->accessed);
    state->accumulated = product;
    break;
  }
}

// The destination comes first. A constant has no past.
static void follow_move(Warp *warp, const Op *op) {
  if (op->watched[0].role != ROLE_WRITTEN) return;
  WatchedRegister source = op->watched_count > 1 ? warp->watched[op->watched[1].number] : (WatchedRegister){0};
  warp->watched[op->watched[0].number] =
      (WatchedRegister){.written = source.written, .accessed = source.written, .accumulated = source.accumulated};
}

void sim_check_registers(Warp *warp, const Op *op) {
  if (op->flags & IS_MOVE) {
    follow_move(warp, op);
    return;
  }
  for (int i = 0; i < op->watched_count; i++)
    check_use(warp, op->watched[i]);
}

void sim_finish_products(Warp *warp, uint32_t left) {
  uint32_t committed = warp->queues[QUEUE_MATRIX].committed[0];
  if (committed - warp->products_done > left) warp->products_done = committed - left;
}

void sim_forget_registers(Warp *warp) {
  memset(warp->watched, 0, warp->machine->entry->watched_registers * sizeof *warp->watched);
  warp->product_fences = 0;
  warp->products_done = warp->queues[QUEUE_MATRIX].committed[0];
}
