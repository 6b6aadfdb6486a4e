// Code that only some of a block's warps run: partitions, and tile code that thread code calls.
//
// All warps of a warp group must change their registers at one instruction, so the branches to the partitions go first
// by warp group and then by warp:
//
//   if warp < 8:   setmaxnreg.inc 232; partition 0
//   else:          setmaxnreg.dec 40;  if warp < 9: partition 1
#include "compiler/nvptx/lowering.h"

enum { GROUP_WARPS = 4 };

// A block's shared memory must outlast the copies that read it.
static void finish_stores(Lowering *self) {
  Ops ops = all_ops(self->arena, &self->kernel->body);
  bool stores = false;
  FOR_EACH (op, ops)
    stores |= (*op)->code == OP_STORE_BOX;
  if (stores) call_ptx(self, "cp.async.bulk.wait_group.read 0;", "", false, NULL, NULL);
}

void lower_body(Lowering *self) {
  await_gathers(self);
  claim_maps(self);
  lower_ops(self, self->kernel->body.ops);
  finish_stores(self);
  release_maps(self);
}

void lower_capture(Lowering *self, const Op *op) {
  self->registers[result_of(op)->id] = self->captured[captured_by(op)->id];
}

static int end_warp(const Partition *partition) {
  return partition->first_warp + partition->kernel->threads / WARP_SIZE;
}

// The state in which to lower a partition's code.
static Lowering enter_partition(Lowering *self, const Partition *partition) {
  const Kernel *kernel = partition->kernel;
  Register first_thread = int32(self, (int64_t)partition->first_warp * WARP_SIZE);
  Register moved = LLVMBuildSub(self->builder, self->thread, first_thread, "");
  Lowering inner = *self;
  inner.kernel = kernel;
  inner.thread = LLVMBuildAnd(self->builder, moved, int32(self, kernel->threads - 1), "");
  inner.barrier = int32(self, kernel->barrier);
  inner.captured = self->registers;
  inner.registers = NEW_ARRAY(self->arena, Register *, kernel->value_count);
  inner.synchronised = false;
  inner.held_bytes = 0;
  inner.counters.count = 0;
  return inner;
}

static void leave_partition(Lowering *self, const Lowering *inner) {
  self->shared_bytes = inner->shared_bytes;
  self->slot_bytes = inner->slot_bytes;
  self->scopes = inner->scopes;
  self->makes_maps = inner->makes_maps;
}

static void lower_partition(Lowering *self, const Partition *partition) {
  Lowering inner = enter_partition(self, partition);
  begin_scratch(&inner, NULL);
  lower_body(&inner);
  if (self->spans_cluster) meet_cluster(&inner);
  finish_scratch(&inner, 1);
  leave_partition(self, &inner);
}

void lower_call_tile(Lowering *self, const Op *op) {
  const Partition *partition = op->partitions.items;
  int threads = partition->kernel->threads;
  Register group = LLVMBuildUDiv(self->builder, self->thread, int32(self, threads), "");
  Lowering inner = enter_partition(self, partition);
  inner.call = op;
  inner.barrier = self->barrier;
  if (!is_partition(self->kernel))
    inner.barrier = LLVMBuildAdd(self->builder, group, int32(self, FIRST_PARTITION_BARRIER), "");
  begin_scratch(&inner, group);
  lower_body(&inner);
  finish_scratch(&inner, self->kernel->threads / threads);
  leave_partition(self, &inner);
}

void lower_yield(Lowering *self, const Op *op) {
  for (size_t i = 0; i < op->operands.count; i++)
    self->captured[self->call->results.items[i]->id] = operand_registers(self, op, i);
}

// Goes on with the warps below `end`, and gives the block where the others go.
static LLVMBasicBlockRef split_warps(Lowering *self, Register warp, int end) {
  LLVMBasicBlockRef below = new_block(self);
  LLVMBasicBlockRef others = new_block(self);
  bool is_all = end * WARP_SIZE >= self->kernel->threads;
  Register test = is_all ? always(self) : LLVMBuildICmp(self->builder, LLVMIntULT, warp, int32(self, end), "");
  LLVMBuildCondBr(self->builder, test, below, others);
  LLVMPositionBuilderAtEnd(self->builder, below);
  return others;
}

static void end_thread(Lowering *self, LLVMBasicBlockRef next) {
  LLVMBuildRetVoid(self->builder);
  LLVMPositionBuilderAtEnd(self->builder, next);
}

static void set_registers(Lowering *self, int registers) {
  int entry = self->kernel->entry_registers;
  if (!entry || !registers || registers == entry) return;
  const char *change = registers > entry ? "inc" : "dec";
  call_ptx(self, arena_format(self->arena, "setmaxnreg.%s.sync.aligned.u32 %d;", change, registers), "", false, NULL,
           NULL);
}

void lower_specialize(Lowering *self, const Op *op) {
  finish_stores(self);
  barrier(self);
  // The shuffle tells ptxas that a warp's lanes agree, so that a partition's scalars can live in uniform registers.
  Register own_warp = LLVMBuildLShr(self->builder, self->thread, int32(self, LANE_BITS), "");
  Register warp = shuffle(self, "idx", own_warp, (Element){DTYPE_I32}, int32(self, 0));
  const Partition *next = op->partitions.items;
  const Partition *end = next + op->partitions.count;
  while (next < end) {
    int group_end = (end_warp(next) + GROUP_WARPS - 1) / GROUP_WARPS * GROUP_WARPS;
    LLVMBasicBlockRef later_groups = split_warps(self, warp, group_end);
    set_registers(self, next->registers);
    for (; next < end && next->first_warp < group_end; next++) {
      bool ends_group = end_warp(next) == group_end;
      LLVMBasicBlockRef later_warps = split_warps(self, warp, ends_group ? WARP_SIZE : end_warp(next));
      lower_partition(self, next);
      set_line(self, op->at);
      end_thread(self, later_warps);
    }
    end_thread(self, later_groups);
  }
}
