// Copies by the copy engine. One elected thread starts each, and tells the barrier how many bytes to expect.
#include "compiler/analysis/facts.h"
#include "compiler/ir/matrix.h"
#include "compiler/nvptx/lowering.h"

// Opens a block of PTX in which `chosen` holds in one lane of the first warp, if $0 is `in_first_warp`. ptxas knows
// that `elect` leaves one lane, and so keeps a copy's operands in uniform registers without a loop over the lanes.
static const char ELECTION[] = "{ .reg .pred chosen; elect.sync _|chosen, -1; and.pred chosen, chosen, $0; ";

Register in_first_warp(Lowering *self) {
  return LLVMBuildICmp(self->builder, LLVMIntULT, self->thread, int32(self, WARP_SIZE), "");
}

// The shuffle tells ptxas that a warp's lanes agree, so that a branch on this keeps its scalars in uniform registers.
void lower_first_warp(Lowering *self, const Op *op) {
  Register first_thread = shuffle(self, "idx", self->thread, (Element){DTYPE_I32}, int32(self, 0));
  *define_registers(self, result_of(op)) = LLVMBuildIsNull(self->builder, first_thread, "");
}

static int bytes_of(const Matrix *matrix) {
  return element_count(matrix->shape) * dtype_bytes(matrix->dtype);
}

bool has_engine_loads(Arena *arena, const Kernel *kernel) {
  Ops ops = all_ops(arena, &kernel->body);
  FOR_EACH (op, ops)
    if ((*op)->code == OP_LOAD_BULK || (*op)->code == OP_LOAD_BOX) return true;
  Partitions partitions = partitions_of(arena, kernel);
  FOR_EACH (partition, partitions)
    if (has_engine_loads(arena, partition->kernel)) return true;
  return false;
}

// The pieces of PTX that give a load its policy for L2.
typedef struct {
  const char *setup, *qualifier, *operand;
} Policy;

static Policy policy_of(Lowering *self, const Op *op) {
  if (op->eviction == EVICT_DEFAULT) return (Policy){"", "", ""};
  const char *setup = arena_format(self->arena, ".reg .b64 policy; createpolicy.fractional.L2::%s.b64 policy, 1.0; ",
                                   EVICTION_NAMES[op->eviction]);
  return (Policy){setup, ".L2::cache_hint", ", policy"};
}

void lower_load_bulk(Lowering *self, const Op *op) {
  int bytes = bytes_of(op->matrix);
  if (operand_of(op, 2)->facts->divisibility < log2_floor(TENSOR_MAP_GRAIN))
    fail(self->job, op->at, "a bulk copy needs an address that is known to be a multiple of 16 bytes");
  Policy policy = policy_of(self, op);
  const char *text = arena_format(
      self->arena,
      "%s%s@chosen mbarrier.expect_tx.shared.b64 [$2], %d; "
      "@chosen cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes%s [$1], [$3], %d, [$2]%s; }",
      ELECTION, policy.setup, bytes, policy.qualifier, bytes, policy.operand);
  Register operands[] = {in_first_warp(self), *operand_registers(self, op, 0), *operand_registers(self, op, 1),
                         *operand_registers(self, op, 2)};
  call_ptx(self, text, "b,r,r,l", false, operands, NULL);
}

// The PTX for all panels of a box.
typedef struct {
  Text text, constraints;
  VECTOR(Register) operands;
} BoxCopy;

// Gives its number in the text.
static size_t add_word(Lowering *self, BoxCopy *copy, Register word) {
  text_append(&copy->constraints, ",r");
  PUSH(self->arena, copy->operands, word);
  return copy->operands.count - 1;
}

// LLVM would copy the map to take its address, so the PTX names the parameter itself.
static BoxCopy start_copy(Lowering *self, int parameter) {
  BoxCopy copy = {{self->arena}, {self->arena}};
  text_format(&copy.text, "%s.reg .b64 map; mov.b64 map, %s_param_%d; cvta.param.u64 map, map; ", ELECTION, self->entry,
              parameter);
  text_append(&copy.constraints, "b");
  PUSH(self->arena, copy.operands, in_first_warp(self));
  return copy;
}

static BoxCopy start_box_copy(Lowering *self, const Value *map) {
  if (map->type.element.space == SPACE_PARAMETER) return start_copy(self, map->type.element.table);
  BoxCopy copy = {{self->arena}, {self->arena}};
  text_format(&copy.text, "%s.reg .b64 map; cvta.global.u64 map, $1; ", ELECTION);
  text_append(&copy.constraints, "b,l");
  PUSH(self->arena, copy.operands, in_first_warp(self));
  PUSH(self->arena, copy.operands, *registers_of(self, map));
  return copy;
}

// The engine's first use of a map would otherwise wait for memory.
void prefetch_maps(Lowering *self) {
  for (size_t i = 0; i < self->kernel->parameters.count; i++) {
    if (self->kernel->parameters.items[i]->kind != BINDING_TENSOR_MAP) continue;
    BoxCopy copy = start_copy(self, (int)i);
    text_append(&copy.text, "@chosen prefetch.tensormap [map]; }");
    call_ptx(self, copy.text.data, copy.constraints.data, false, copy.operands.items, NULL);
  }
}

// Such as "[map, {$3, $4}]". The coordinates follow the operand `map`, and PTX takes the innermost first.
static const char *add_box(Lowering *self, BoxCopy *copy, const Op *op, size_t map, int column) {
  size_t innermost = op->operands.count - 1;
  Register moved = LLVMBuildAdd(self->builder, *operand_registers(self, op, innermost), int32(self, column), "");
  Text text = {self->arena};
  text_format(&text, "[map, {$%zu", add_word(self, copy, moved));
  for (size_t i = innermost - 1; i > map; i--)
    text_format(&text, ", $%zu", add_word(self, copy, *operand_registers(self, op, i)));
  text_append(&text, "}]");
  return text.data;
}

static size_t add_panel(Lowering *self, BoxCopy *copy, const Op *op, int column) {
  Register offset = int32(self, matrix_offset(op->matrix, column, false));
  return add_word(self, copy, move_bytes(self, *operand_registers(self, op, 0), offset));
}

static int panel_columns(const Matrix *matrix) {
  return panel_bytes(matrix) / dtype_bytes(matrix->dtype);
}

void lower_load_box(Lowering *self, const Op *op) {
  enum { BARRIER = 1, MAP = 2 };
  BoxCopy copy = start_box_copy(self, operand_of(op, MAP));
  Policy policy = policy_of(self, op);
  int blocks = op->multicast ? self->kernel->request->cluster : 1;
  const char *spread = op->multicast ? ".multicast::cluster" : "";
  const char *ranks = op->multicast ? arena_format(self->arena, ", %d", (1 << blocks) - 1) : "";
  text_append(&copy.text, policy.setup);
  size_t counter = add_word(self, &copy, *operand_registers(self, op, BARRIER));
  text_format(&copy.text, "@chosen mbarrier.expect_tx.shared.b64 [$%zu], %d; ", counter, blocks * bytes_of(op->matrix));
  for (int column = 0; column < op->matrix->shape.sizes[1]; column += panel_columns(op->matrix)) {
    size_t panel = add_panel(self, &copy, op, column);
    const char *box = add_box(self, &copy, op, MAP, column);
    text_format(&copy.text,
                "@chosen cp.async.bulk.tensor.%zud.shared::cluster.global.mbarrier::complete_tx::bytes%s%s [$%zu], %s, "
                "[$%zu]%s%s; ",
                op->operands.count - MAP - 1, spread, policy.qualifier, panel, box, counter, ranks, policy.operand);
  }
  text_append(&copy.text, "}");
  call_ptx(self, copy.text.data, copy.constraints.data, false, copy.operands.items, NULL);
}

void lower_store_box(Lowering *self, const Op *op) {
  enum { MAP = 1 };
  BoxCopy copy = start_box_copy(self, operand_of(op, MAP));
  for (int column = 0; column < op->matrix->shape.sizes[1]; column += panel_columns(op->matrix)) {
    size_t panel = add_panel(self, &copy, op, column);
    const char *box = add_box(self, &copy, op, MAP, column);
    text_format(&copy.text, "@chosen cp.async.bulk.tensor.%zud.global.shared::cta.bulk_group %s, [$%zu]; ",
                op->operands.count - MAP - 1, box, panel);
  }
  text_append(&copy.text, "cp.async.bulk.commit_group; }");
  call_ptx(self, copy.text.data, copy.constraints.data, false, copy.operands.items, NULL);
}
