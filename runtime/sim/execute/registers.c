// setmaxnreg. The simulator has registers enough, but a warp that asks for more than its block has spare waits as on a
// GPU.
#include "sim/rows.h"

enum { REGISTER_FILE = 1 << 16, FEWEST_REGISTERS = 24, MOST_REGISTERS = 256, REGISTER_STEP = 8 };

// One block of 384 threads on a multiprocessor has 65536 / 384 = 170 for each, which is rounded down to 168.
uint32_t sim_first_registers(const Machine *machine) {
  const SimEntry *entry = machine->entry;
  if (entry->max_registers) return round_up(entry->max_registers, REGISTER_STEP);
  if (!entry->min_blocks) return 0;
  uint32_t share = REGISTER_FILE / (machine->warps_per_block * LANES) / entry->min_blocks;
  return share < MOST_REGISTERS ? share / REGISTER_STEP * REGISTER_STEP : MOST_REGISTERS;
}

static void grant_registers(const Machine *machine, Block *block) {
  for (Warp *warp = block->warps; warp < block->warps + machine->warps_per_block; warp++) {
    if (warp->state != WARP_WANTS_REGISTERS) continue;
    uint32_t more = warp->op->operands[0] - warp->registers;
    if (more > block->spare_registers) continue;
    block->spare_registers -= more;
    warp->registers += more;
    warp->state = WARP_READY;
  }
}

HANDLER(set_registers) {
  uint32_t wanted = op->operands[0];
  bool raises = op->combine == COMBINE_INC;
  if (!warp->registers) return;
  if (raises ? wanted < warp->registers : wanted > warp->registers)
    sim_fault(warp, first_lane(mask), SIM_ILLEGAL, "setmaxnreg cannot %s a thread's %u registers to %u",
              raises ? "raise" : "lower", warp->registers, wanted);
  if (raises) {
    warp->state = WARP_WANTS_REGISTERS;
    warp->yields = true;
  } else {
    warp->block->spare_registers += warp->registers - wanted;
    warp->registers = wanted;
  }
  grant_registers(warp->machine, warp->block);
}

static bool prepare_registers(Op *op) {
  uint32_t count = op->operands[0];
  return count >= FEWEST_REGISTERS && count <= MOST_REGISTERS && count % REGISTER_STEP == 0;
}

const Instruction sim_register_instructions[] = {
    {"setmaxnreg.inc|dec.sync.aligned.u32", "n", set_registers, FLOW_WARP, .prepare = prepare_registers},
    {0},
};
