// Tensor maps that a kernel makes for itself.
//
// The copy engine reads a map only from global memory. So that a launch needs no memory from its caller, the module has
// a pool of places, two for each block that can be resident. A block claims one by its flag, and frees it as it ends.
// All of this is done by the first warp of the kernel or the partition, which is also the one that starts the copies.
#include "compiler/analysis/facts.h"
#include "compiler/ir/matrix.h"
#include "compiler/nvptx/lowering.h"

enum { MOST_MULTIPROCESSORS = 144, RESIDENT_THREADS = 2048, RESIDENT_BLOCKS = 32 };

// Gives the block in which all warps go on.
static LLVMBasicBlockRef begin_first_warp(Lowering *self) {
  LLVMBasicBlockRef inside = new_block(self);
  LLVMBasicBlockRef after = new_block(self);
  LLVMBuildCondBr(self->builder, in_first_warp(self), inside, after);
  LLVMPositionBuilderAtEnd(self->builder, inside);
  return after;
}

static void end_first_warp(Lowering *self, LLVMBasicBlockRef after) {
  LLVMBuildBr(self->builder, after);
  LLVMPositionBuilderAtEnd(self->builder, after);
}

static Register declare_pool(Lowering *self, const char *name, int bytes) {
  LLVMTypeRef type = LLVMArrayType2(integer_type(self, 1), bytes);
  LLVMValueRef pool = LLVMAddGlobalInAddressSpace(self->module, type, name, ADDRESS_GLOBAL);
  LLVMSetInitializer(pool, LLVMConstNull(type));
  LLVMSetLinkage(pool, LLVMInternalLinkage);
  LLVMSetAlignment(pool, TENSOR_MAP_BYTES);
  return pool;
}

// The search starts among the places of the block's multiprocessor, at least half of which are free.
static Register claim_place(Lowering *self, Register flags, int places) {
  Register share = int32(self, places / MOST_MULTIPROCESSORS);
  const char *text =
      arena_format(self->arena,
                   "{ .reg .pred taken; .reg .b32 old; .reg .b64 flag; mov.b32 $0, $1; "
                   "@!$3 bra tilecast_claimed; again: rem.u32 $0, $0, %d; "
                   "mad.wide.u32 flag, $0, 4, $2; atom.acquire.gpu.global.exch.b32 old, [flag], 1; "
                   "setp.ne.u32 taken, old, 0; @taken add.u32 $0, $0, 1; @taken bra again; tilecast_claimed: }",
                   places);
  Register first = LLVMBuildMul(self->builder, pure_ptx(self, "mov.u32 $0, %smid;", "=r", NULL), share, "");
  Register within = LLVMBuildURem(self->builder, special_register(self, "ctaid.x", INT32_MAX), share, "");
  Register place;
  Register operands[] = {LLVMBuildAdd(self->builder, first, within, ""), flags,
                         LLVMBuildIsNull(self->builder, self->thread, "")};
  call_ptx(self, text, "=&r,r,l,b", false, operands, &place);
  return shuffle(self, "idx", place, (Element){DTYPE_I32}, int32(self, 0));
}

static int most_resident_blocks(const Kernel *kernel, Ops ops) {
  int bytes = most(kernel->ring_bytes, 1);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_HOLD) bytes = most(bytes, (int)(*op)->allocation.bytes);
  int by_threads = RESIDENT_THREADS / (kernel->request->num_warps * WARP_SIZE);
  return least(least(by_threads, RESIDENT_BLOCKS), most(TARGET_MAX_SHARED_BYTES / bytes, 1));
}

void claim_maps(Lowering *self) {
  Ops ops = all_ops(self->arena, &self->kernel->body);
  self->maps = (Ops){0};
  FOR_EACH (op, ops)
    if ((*op)->code == OP_MAKE_MAP) PUSH(self->arena, self->maps, *op);
  if (!self->maps.count) return;
  self->makes_maps = true;
  int places = 2 * MOST_MULTIPROCESSORS * most_resident_blocks(self->kernel, ops);
  int place_bytes = (int)self->maps.count * TENSOR_MAP_BYTES;
  Register flags = declare_pool(self, "tilecast_claims", places * 4);
  Register place = claim_place(self, flags, places);
  self->claim = move_bytes(self, flags, LLVMBuildMul(self->builder, place, int32(self, 4), ""));
  self->own_maps = move_bytes(self, declare_pool(self, "tilecast_maps", places * place_bytes),
                              LLVMBuildMul(self->builder, place, int32(self, place_bytes), ""));
}

// Every copy has read its map by now, and the writes of the maps have been fenced.
void release_maps(Lowering *self) {
  if (!self->maps.count) return;
  Register operands[] = {self->claim, LLVMBuildIsNull(self->builder, self->thread, "")};
  call_ptx(self, "bar.warp.sync -1; @$1 st.relaxed.gpu.global.b32 [$0], 0;", "l,b", false, operands, NULL);
}

// The first lane sets a field of the draft in shared memory. `rest` follows its address, and may name `value` as $2.
static void set_field(Lowering *self, Register draft, const char *field, const char *rest, Register value) {
  bool is_wide = value && LLVMTypeOf(value) != self->i32;
  const char *text = arena_format(self->arena, "@$1 tensormap.replace.tile.%s.shared::cta.b1024.b%d [$0], %s;", field,
                                  is_wide ? 64 : 32, rest);
  Register operands[] = {draft, LLVMBuildIsNull(self->builder, self->thread, ""), value ? value : int32(self, 0)};
  call_ptx(self, text, is_wide ? "r,b,l" : "r,b,r", false, operands, NULL);
}

static void set_number(Lowering *self, Register draft, const char *field, int number) {
  set_field(self, draft, field, arena_format(self->arena, "%d", number), NULL);
}

static void trap_above(Lowering *self, Register number, int64_t most) {
  Register exceeds = LLVMBuildICmp(self->builder, LLVMIntUGT, number, LLVMConstInt(self->i64, most, false), "");
  call_ptx(self, "@$0 trap;", "b", false, &exceeds, NULL);
}

// PTX numbers the axes from the innermost, and the strides from the axis after that. An empty axis gets one element.
static void set_axis(Lowering *self, const Op *op, Register draft, int axis) {
  int rank = op->box->rank;
  int bytes = dtype_bytes(result_of(op)->type.element.dtype);
  int number = rank - 1 - axis;
  const char *rest = arena_format(self->arena, "%d, $2", number);
  Register limits[] = {*operand_registers(self, op, 1 + axis), LLVMConstInt(self->i64, 1, false)};
  Register size = call_intrinsic(self, "llvm.smax", self->i64, limits, 2);
  trap_above(self, size, INT32_MAX);
  set_field(self, draft, "global_dim", rest, reinterpret(self, size, self->i32));
  int panel =
      number ? op->box->sizes[axis] : (int)tensor_map_panel_bytes((int64_t)op->box->sizes[axis] * bytes) / bytes;
  set_field(self, draft, "box_dim", rest, int32(self, panel));
  set_field(self, draft, "element_stride", rest, int32(self, 1));
  if (!number) return;
  Register stride = *operand_registers(self, op, 1 + rank + axis);
  trap_above(self, stride, (INT64_C(1) << TENSOR_MAP_STRIDE_BITS) / bytes - 1);
  stride = LLVMBuildMul(self->builder, stride, LLVMConstInt(self->i64, bytes, false), "");
  set_field(self, draft, "global_stride", arena_format(self->arena, "%d, $2", number - 1), stride);
}

// Only an element's size matters to a copy. The codes are those of unsigned integers, and of the panel's swizzle.
static void fill_draft(Lowering *self, const Op *op, Register draft) {
  static const int TYPE_CODES[] = {[1] = 0, [2] = 1, [4] = 2, [8] = 4};
  int rank = op->box->rank;
  int bytes = dtype_bytes(result_of(op)->type.element.dtype);
  int64_t panel = tensor_map_panel_bytes((int64_t)op->box->sizes[rank - 1] * bytes);
  Register word = move_bytes(self, draft, LLVMBuildMul(self->builder, self->thread, int32(self, 4), ""));
  call_ptx(self, "st.shared.b32 [$0], 0; bar.warp.sync -1;", "r", false, &word, NULL);
  set_field(self, draft, "global_address", "$2", *operand_registers(self, op, 0));
  set_number(self, draft, "rank", rank - 1);
  for (int axis = rank - 1; axis >= 0; axis--)
    set_axis(self, op, draft, axis);
  set_number(self, draft, "elemtype", TYPE_CODES[bytes]);
  set_number(self, draft, "interleave_layout", 0);
  set_number(self, draft, "swizzle_mode", log2_floor(panel / TENSOR_MAP_GRAIN));
  set_number(self, draft, "fill_mode", 0);
}

// A store from an earlier iteration may still need the map. The empty group at the end makes up for a fence that ptxas
// leaves out after the acquire.
void lower_make_map(Lowering *self, const Op *op) {
  int64_t index = 0;
  while (self->maps.items[index] != op)
    index++;
  Register map = move_bytes(self, self->own_maps, int32(self, index * TENSOR_MAP_BYTES));
  Register draft = allocate_shared(self, TENSOR_MAP_BYTES, TENSOR_MAP_BYTES);
  LLVMBasicBlockRef after = begin_first_warp(self);
  if (self->loop_depth) call_ptx(self, "cp.async.bulk.wait_group.read 0; bar.warp.sync -1;", "", false, NULL, NULL);
  fill_draft(self, op, draft);
  call_ptx(self,
           "{ .reg .b64 map; bar.warp.sync -1; "
           "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [$0], [$1], 128; "
           "cvta.global.u64 map, $0; fence.proxy.tensormap::generic.acquire.gpu [map], 128; "
           "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0; }",
           "l,r", false, (Register[]){map, draft}, NULL);
  end_first_warp(self, after);
  *define_registers(self, result_of(op)) = map;
}
