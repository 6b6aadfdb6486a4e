// Barriers as values, which are mbarriers in shared memory.
//
// A template counts arrivals of whole partitions, whatever their sizes, and each thread arrives by itself so that none
// waits for its neighbours. So one arrival is 2048 units of the mbarrier's count: each of 128 threads brings 16. Where
// a group gathers under a barrier, each thread brings one of its units later, once its copies have ended.
//
// One lane could arrive for its warp, and PTX can raise the count for each gather. But compute-sanitizer takes the
// first for a race with the other lanes' reads, and the second for a missing wait.
#include "compiler/analysis/origins.h"
#include "compiler/nvptx/lowering.h"

enum { ARRIVAL_UNITS = 2048, BARRIER_BYTES = 8 };

static bool has_feature(const Lowering *self, TargetFeature feature) {
  return target_supports(self->kernel->request->target, feature);
}

static int units_of_thread(const Lowering *self, const Op *op) {
  int warps = self->kernel->threads / WARP_SIZE;
  if (!is_power_of_two(warps))
    fail(self->job, op->at, "the warps that arrive at a barrier together must be a power of two, not %d", warps);
  return ARRIVAL_UNITS / self->kernel->threads;
}

static bool is_arrival_of_all(const Op *op) {
  return op->code == OP_ARRIVE && !op->alone && op->operands.count == 1;
}

// An arrival that only may be at the gather's barrier awaits the copies too, which is slower but as right.
static void await_gather(Lowering *self, const Op *gather, Ops ops, const Origins *origins) {
  bool is_awaited = false;
  FOR_EACH (op, ops) {
    if (!is_arrival_of_all(*op)) continue;
    if (!may_meet(origins[operand_of(*op, 0)->id], origins[operand_of(gather, 0)->id])) continue;
    PUSH(self->arena, self->awaiting_copies, *op);
    is_awaited = true;
  }
  if (!is_awaited)
    fail(self->job, gather->at,
         "the group that starts this copy must then arrive at its barrier, which cannot be a cluster's");
}

void await_gathers(Lowering *self) {
  self->awaiting_copies = (Ops){0};
  Ops ops = all_ops(self->arena, &self->kernel->body);
  const Origins *origins = NULL;
  FOR_EACH (op, ops) {
    if ((*op)->code != OP_TRACK_COPIES) continue;
    if (!origins) origins = trace_origins(self->arena, self->kernel);
    await_gather(self, *op, ops, origins);
  }
}

void meet_cluster(Lowering *self) {
  call_ptx(self, "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;", "", false, NULL, NULL);
}

// The last warp does it, since work that one warp does alone usually falls to the first. Barriers that are made one
// after another share a fence and a wait, and partitions start with such a wait anyway.
void lower_init_barriers(Lowering *self, const Op *op) {
  if (self->loop_depth) fail(self->job, op->at, "barriers cannot be made in a loop; make them before it");
  const Op *following = next_effect(self);
  OpCode next = following ? following->code : OP_COUNT;
  self->spans_cluster |= op->barriers.cluster;
  Text text = {self->arena};
  text_append(&text, "{ @$1 bra tilecast_made; ");
  for (int i = 0; i < op->barriers.count; i++)
    text_format(&text, "mbarrier.init.shared.b64 [$0 + %d], %d; ", i * BARRIER_BYTES,
                op->barriers.arrivals * ARRIVAL_UNITS);
  if (next != OP_INIT_BARRIERS && has_feature(self, FEATURE_BULK_COPY))
    text_append(&text, "fence.proxy.async.shared::cta; ");
  if (op->barriers.cluster) text_append(&text, "fence.mbarrier_init.release.cluster; ");
  text_append(&text, "tilecast_made: }");
  Register maker = int32(self, self->kernel->threads - WARP_SIZE);
  Register idles = LLVMBuildICmp(self->builder, LLVMIntNE, self->thread, maker, "");
  call_ptx(self, text.data, "r,b", false, (Register[]){*operand_registers(self, op, 0), idles}, NULL);
  if (next != OP_INIT_BARRIERS && next != OP_SPECIALIZE) barrier(self);
  if (op->barriers.cluster) meet_cluster(self);
}

// In each other block one lane arrives for its warp. The scope is the block's, since a wider one would wait for all of
// the warp's stores to global memory, and an arrival only says that reads have ended.
void lower_arrive_everywhere(Lowering *self, const Op *op) {
  int units = units_of_thread(self, op);
  const char *text = arena_format(self->arena,
                                  "{ .reg .b32 there; .reg .pred acts; mbarrier.arrive.shared.b64 _, [$0], %d; "
                                  "mov.u32 there, %%cluster_ctarank; setp.ne.and.u32 acts, $1, there, $2; "
                                  "bar.warp.sync -1; @acts mapa.shared::cluster.u32 there, $0, $1; "
                                  "@acts mbarrier.arrive.shared::cluster.b64 _, [there], %d; }",
                                  units, units * WARP_SIZE);
  Register lane = LLVMBuildAnd(self->builder, self->thread, int32(self, WARP_SIZE - 1), "");
  Register acts = LLVMBuildICmp(self->builder, LLVMIntULT, lane, int32(self, self->kernel->request->cluster), "");
  call_ptx(self, text, "r,r,b", false, (Register[]){*operand_registers(self, op, 0), lane, acts}, NULL);
}

// Before sm_90, an arrival of several units must not be the one that ends the phase, so the last unit goes alone.
void lower_arrive(Lowering *self, const Op *op) {
  int units = op->alone ? ARRIVAL_UNITS : units_of_thread(self, op);
  Text text = {self->arena};
  if (op == self->fenced_arrival) text_append(&text, "fence.proxy.async.shared::cta; ");
  text_append(&text, op->alone ? "{ .reg .b64 state; bar.warp.sync -1; " : "{ .reg .b64 state; ");
  if (contains_op(self->awaiting_copies, op)) {
    text_append(&text, "cp.async.mbarrier.arrive.noinc.shared.b64 [$0]; ");
    units--;
  }
  if (has_feature(self, FEATURE_BULK_COPY)) {
    text_format(&text, "@$1 mbarrier.arrive.shared.b64 state, [$0], %d; }", units);
  } else {
    if (units > 1) text_format(&text, "@$1 mbarrier.arrive.noComplete.shared.b64 state, [$0], %d; ", units - 1);
    text_append(&text, "@$1 mbarrier.arrive.shared.b64 state, [$0]; }");
  }
  Register acts = LLVMBuildNot(self->builder, any_thread_bit(self, op->alone ? WARP_SIZE - 1 : 0), "");
  if (op->operands.count > 1) acts = LLVMBuildAnd(self->builder, acts, *operand_registers(self, op, 1), "");
  call_ptx(self, text.data, "r,b", false, (Register[]){*operand_registers(self, op, 0), acts}, NULL);
}

// The loop is hidden from LLVM, which would sink arithmetic past it and out of the shadow of a running product.
void lower_wait_phase(Lowering *self, const Op *op) {
  const char *text = arena_format(self->arena,
                                  "{ .reg .pred ended; again: mbarrier.%s_wait.parity.shared.b64 ended, [$0], $1; "
                                  "@!ended bra again; }",
                                  has_feature(self, FEATURE_MBARRIER_TRY_WAIT) ? "try" : "test");
  Register operands[] = {*operand_registers(self, op, 0), *operand_registers(self, op, 1)};
  call_ptx(self, text, "r,r", false, operands, NULL);
}

// A count lives in a variable that starts at the kernel's entry, and that LLVM turns into a register.
void lower_next_step(Lowering *self, const Op *op) {
  LLVMBuilderRef builder = self->builder;
  while (self->counters.count <= (size_t)op->counter)
    PUSH(self->arena, self->counters, NULL);
  Register *counter = &self->counters.items[op->counter];
  if (!*counter) {
    LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
    LLVMPositionBuilderBefore(builder, LLVMGetFirstInstruction(LLVMGetEntryBasicBlock(self->function)));
    *counter = LLVMBuildAlloca(builder, self->i32, "");
    LLVMBuildStore(builder, int32(self, 0), *counter);
    LLVMPositionBuilderAtEnd(builder, here);
  }
  Register step = *define_registers(self, result_of(op)) = LLVMBuildLoad2(builder, self->i32, *counter, "");
  LLVMBuildStore(builder, LLVMBuildAdd(builder, step, int32(self, 1), ""), *counter);
}

// The group's arrival does the work.
void lower_track_copies(Lowering *self, const Op *op) {
  (void)self;
  (void)op;
}
