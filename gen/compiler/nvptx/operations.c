// Lowers each operation by its row of a table. Control flow and the operations that only rename registers are here.
#include "compiler/nvptx/lowering.h"

LLVMBasicBlockRef new_block(Lowering *self) {
  return LLVMAppendBasicBlockInContext(self->context, self->function, "");
}

static void fill(Lowering *self, const Op *op, Register value) {
  Register *results = define_registers(self, result_of(op));
  for (int number = 0; number < count_of(result_of(op)); number++)
    results[number] = value;
}

static void lower_constant(Lowering *self, const Op *op) {
  fill(self, op,
       reinterpret(self, LLVMConstInt(self->i64, op->bits, false), register_type(self, result_of(op)->type.element)));
}

// A size that a guard bounds is narrowed and widened again, which tells LLVM and ptxas alike that its top half is
// known.
static void lower_parameter(Lowering *self, const Op *op) {
  const Binding *binding = self->kernel->parameters.items[op->parameter];
  Register value = is_passed_in_place(binding) ? int32(self, 0) : LLVMGetParam(self->function, op->parameter);
  if (is_bool(result_of(op)->type)) value = LLVMBuildIsNotNull(self->builder, value, "");
  if (binding->bounded && LLVMTypeOf(value) == self->i64 && binding->lowest >= 0 && binding->highest <= UINT32_MAX) {
    value = reinterpret(self, reinterpret(self, value, self->i32), self->i64);
  }
  if (binding->bounded && is_signed(result_of(op)->type) && binding->kind == BINDING_SCALAR) {
    LLVMTypeRef type = LLVMTypeOf(value);
    Register span = LLVMConstInt(type, (uint64_t)binding->highest - (uint64_t)binding->lowest, false);
    Register inside =
        LLVMBuildICmp(self->builder, LLVMIntULE,
                      LLVMBuildSub(self->builder, value, LLVMConstInt(type, binding->lowest, true), ""), span, "");
    if (type == self->i64) call_intrinsic(self, "llvm.assume", NULL, &inside, 1);
  }
  fill(self, op, value);
}

static void lower_special(Lowering *self, const Op *op) {
  fill(self, op,
       same_text(op->special.name, "tid.x") ? self->thread : special_register(self, op->special.name, op->special.end));
}
static void lower_shared(Lowering *self, const Op *op) {
  fill(self, op, allocate_shared(self, op->allocation.bytes, op->allocation.alignment));
}

static void lower_barrier(Lowering *self, const Op *op) {
  (void)op;
  barrier(self);
}

static void lower_synchronisation(Lowering *self, const Op *op) {
  static const char *const INSTRUCTIONS[OP_COUNT] = {
      [OP_WAIT_PREDECESSOR] = "griddepcontrol.wait",
      [OP_WAIT_PRODUCTS] = "wgmma.wait_group.sync.aligned",
      [OP_COMMIT_COPIES] = "cp.async.commit_group",
      [OP_WAIT_COPIES] = "cp.async.wait_group",
      [OP_FENCE_WRITES] = "fence.proxy.async.shared::cta",
      [OP_WAIT_STORES] = "cp.async.bulk.wait_group.read",
      [OP_FENCE_ENGINE] = "fence.proxy.async",
  };
  Text text = {self->arena};
  text_append(&text, INSTRUCTIONS[op->code]);
  if (op->code == OP_WAIT_PRODUCTS || op->code == OP_WAIT_COPIES || op->code == OP_WAIT_STORES)
    text_format(&text, " %d", op->pending);
  text_append(&text, ";");
  call_ptx(self, text.data, "", false, NULL, NULL);
}

static void lower_arange(Lowering *self, const Op *op) {
  const Value *result = result_of(op);
  Register own = thread_index(self, result->layout);
  Register *results = define_registers(self, result);
  for (int number = 0; number < count_of(result); number++)
    results[number] =
        LLVMBuildNSWAdd(self->builder, own, int32(self, op->start + index_of_register(result->layout, number)), "");
}

static void lower_alias(Lowering *self, const Op *op) {
  self->registers[result_of(op)->id] = operand_registers(self, op, 0);
}

// A broadcast or a transposition: each register is the one with the same coordinates in the operand.
static void lower_rearrangement(Lowering *self, const Op *op) {
  const Value *source = operand_of(op, 0);
  const Value *result = result_of(op);
  Shape from = source->type.shape, to = result->type.shape;
  Register *results = define_registers(self, result);
  for (int number = 0; number < count_of(result); number++) {
    int index = index_of_register(result->layout, number);
    int source_index = 0;
    for (int axis = from.rank; axis-- > 0; index /= to.sizes[axis]) {
      int old = op->code == OP_TRANSPOSE ? op->order[axis] : axis;
      source_index += index % to.sizes[axis] % from.sizes[old] * axis_stride(from, old);
    }
    results[number] = registers_of(self, source)[register_of_index(source->layout, source_index)];
  }
}

static void lower_pick(Lowering *self, const Op *op) {
  Register *results = define_registers(self, result_of(op));
  for (int number = 0; number < count_of(result_of(op)); number++) {
    int index = op->picks[number];
    Value **source = op->operands.items;
    for (; index >= count_of(*source); source++)
      index -= count_of(*source);
    results[number] = registers_of(self, *source)[index];
  }
}

static void lower_repack(Lowering *self, const Op *op) {
  const Value *source = operand_of(op, 0);
  Element element = result_of(op)->type.element;
  repack_registers(self, registers_of(self, source), count_of(source), element_bytes(source->type.element),
                   register_type(self, element), element_bytes(element), define_registers(self, result_of(op)));
}

static void lower_convert(Lowering *self, const Op *op) {
  self->registers[result_of(op)->id] =
      convert_tiles(self, tiles_of(self, op->operands), result_of(op)->layout).columns[0];
}

static LLVMBasicBlockRef block_with_phis(Lowering *self, Values values) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(self->builder);
  LLVMBasicBlockRef block = new_block(self);
  LLVMPositionBuilderAtEnd(self->builder, block);
  FOR_EACH (value, values) {
    Register *phis = define_registers(self, *value);
    for (int number = 0; number < count_of(*value); number++)
      phis[number] = LLVMBuildPhi(self->builder, register_type(self, (*value)->type.element), "");
  }
  LLVMPositionBuilderAtEnd(self->builder, here);
  return block;
}

static LLVMValueRef jump(Lowering *self, const Op *op, LLVMBasicBlockRef to) {
  LLVMBasicBlockRef here = LLVMGetInsertBlock(self->builder);
  for (size_t i = 0; i < op->operands.count; i++)
    for (int number = 0; number < count_of(operand_of(op, i)); number++)
      LLVMAddIncoming(registers_of(self, receivers_of(op)->items[i])[number], &operand_registers(self, op, i)[number],
                      &here, 1);
  return LLVMBuildBr(self->builder, to);
}

// LLVM wants a loop's options in a node whose first operand is the node itself.
void set_unrolling(Lowering *self, LLVMValueRef back_edge, int factor) {
  const char *name = factor == 1 ? "llvm.loop.unroll.disable" : "llvm.loop.unroll.count";
  LLVMMetadataRef option[] = {LLVMMDStringInContext2(self->context, name, strlen(name)),
                              LLVMValueAsMetadata(int32(self, factor))};
  LLVMMetadataRef operands[] = {LLVMTemporaryMDNode(self->context, NULL, 0),
                                LLVMMDNodeInContext2(self->context, option, factor == 1 ? 1 : 2)};
  LLVMMetadataRef node = LLVMMDNodeInContext2(self->context, operands, 2);
  LLVMMetadataReplaceAllUsesWith(operands[0], node);
  LLVMSetMetadata(back_edge, LLVMGetMDKindIDInContext(self->context, "llvm.loop", 9),
                  LLVMMetadataAsValue(self->context, node));
}

static void lower_jump(Lowering *self, const Op *op) {
  const Landing *landing = self->landings.items;
  while (landing->op != op->target)
    landing++;
  LLVMValueRef branch = jump(self, op, op->code == OP_EXIT ? landing->end : landing->start);
  if (op->code == OP_REPEAT && op->target->loop.unroll_factor)
    set_unrolling(self, branch, op->target->loop.unroll_factor);
}

static void lower_region(Lowering *self, const Region *region, LLVMBasicBlockRef block) {
  LLVMPositionBuilderAtEnd(self->builder, block);
  lower_ops(self, region->ops);
  if (!LLVMGetBasicBlockTerminator(LLVMGetInsertBlock(self->builder))) LLVMBuildUnreachable(self->builder);
}

// A branch, a loop or a scope.
static void lower_nested(Lowering *self, const Op *op) {
  Landing landing = {op, block_with_phis(self, op->regions[0]->arguments), block_with_phis(self, op->results)};
  LLVMBasicBlockRef otherwise = op->code == OP_IF ? new_block(self) : NULL;
  if (otherwise)
    LLVMBuildCondBr(self->builder, *operand_registers(self, op, 0), landing.start, otherwise);
  else
    jump(self, op, landing.start);
  PUSH(self->arena, self->landings, landing);
  self->loop_depth += op->code == OP_LOOP;
  if (op->code == OP_LOOP) self->streaming = op->loop.streams;
  bool unrolling = self->unrolling;
  if (op->code == OP_LOOP) self->unrolling = op->loop.unroll_factor > 1;
  bool synchronised = self->synchronised;
  self->synchronised &= op->code != OP_LOOP;
  for (int i = 0; i < 2 && op->regions[i]; i++) {
    lower_region(self, op->regions[i], i ? otherwise : landing.start);
    self->synchronised = synchronised;
  }
  self->loop_depth -= op->code == OP_LOOP;
  if (op->code == OP_LOOP) self->streaming = false;
  self->unrolling = unrolling;
  self->landings.count--;
  LLVMMoveBasicBlockAfter(landing.end, LLVMGetLastBasicBlock(self->function));
  LLVMPositionBuilderAtEnd(self->builder, landing.end);
}

// The rest is elementwise.
static void (*const LOWERINGS[OP_COUNT])(Lowering *, const Op *) = {
    [OP_CONSTANT] = lower_constant,
    [OP_PARAMETER] = lower_parameter,
    [OP_SPECIAL] = lower_special,
    [OP_ARANGE] = lower_arange,
    [OP_MAP_PTX] = lower_map_ptx,
    [OP_MAP_VOLATILE_PTX] = lower_map_ptx,
    [OP_PTX] = lower_thread_ptx,
    [OP_VOLATILE_PTX] = lower_thread_ptx,
    [OP_BROADCAST] = lower_rearrangement,
    [OP_RESHAPE] = lower_alias,
    [OP_TRANSPOSE] = lower_rearrangement,
    [OP_PICK] = lower_pick,
    [OP_REPACK] = lower_repack,
    [OP_ENTER] = lower_alias,
    [OP_LEAVE] = lower_alias,
    [OP_CONVERT] = lower_convert,
    [OP_REDUCE] = lower_reduce,
    [OP_SCAN] = lower_scan,
    [OP_MAP] = lower_map,
    [OP_GATHER] = lower_gather,
    [OP_HISTOGRAM] = lower_histogram,
    [OP_LOAD] = lower_load,
    [OP_SHARE] = lower_share,
    [OP_STORE] = lower_store,
    [OP_ATOMIC] = lower_atomic,
    [OP_SHARED] = lower_shared,
    [OP_DOT] = lower_dot,
    [OP_AWAIT] = lower_await,
    [OP_HOLD] = lower_hold,
    [OP_RELEASE] = lower_release,
    [OP_COPY] = lower_copy,
    [OP_WRITE] = lower_write,
    [OP_READ] = lower_read,
    [OP_BARRIER] = lower_barrier,
    [OP_PUBLISH] = lower_barrier,
    [OP_WAIT_PREDECESSOR] = lower_synchronisation,
    [OP_WAIT_PRODUCTS] = lower_synchronisation,
    [OP_COMMIT_COPIES] = lower_synchronisation,
    [OP_WAIT_COPIES] = lower_synchronisation,
    [OP_FENCE_WRITES] = lower_synchronisation,
    [OP_INIT_BARRIERS] = lower_init_barriers,
    [OP_ARRIVE] = lower_arrive,
    [OP_ARRIVE_EVERYWHERE] = lower_arrive_everywhere,
    [OP_WAIT_PHASE] = lower_wait_phase,
    [OP_TRACK_COPIES] = lower_track_copies,
    [OP_LOAD_BULK] = lower_load_bulk,
    [OP_LOAD_BOX] = lower_load_box,
    [OP_STORE_BOX] = lower_store_box,
    [OP_WAIT_STORES] = lower_synchronisation,
    [OP_WAIT_DOT] = lower_wait_dot,
    [OP_SPECIALIZE] = lower_specialize,
    [OP_CALL_TILE] = lower_call_tile,
    [OP_YIELD] = lower_yield,
    [OP_CAPTURE] = lower_capture,
    [OP_MAKE_MAP] = lower_make_map,
    [OP_FIRST_WARP] = lower_first_warp,
    [OP_NEXT_STEP] = lower_next_step,
    [OP_FENCE_ENGINE] = lower_synchronisation,
    [OP_PRINT] = lower_print,
    [OP_ASSERT] = lower_assert,
    [OP_IF] = lower_nested,
    [OP_LOOP] = lower_nested,
    [OP_SCOPE] = lower_nested,
    [OP_EXIT] = lower_jump,
    [OP_REPEAT] = lower_jump,
};

// The next operation of the region that does more than compute or allocate, or null.
const Op *next_effect(const Lowering *self) {
  FOR_EACH (op, self->rest)
    if (!has_trait(*op, TRAIT_PURE) && (*op)->code != OP_SHARED) return *op;
  return NULL;
}

void lower_ops(Lowering *self, Ops ops) {
  FOR_EACH (op, ops) {
    self->rest = (Ops){op + 1, ops.items + ops.count - (op + 1)};
    set_line(self, (*op)->at);
    (LOWERINGS[(*op)->code] ? LOWERINGS[(*op)->code] : lower_elementwise)(self, *op);
  }
}
