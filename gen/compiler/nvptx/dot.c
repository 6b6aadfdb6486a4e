// Matrix products, by plain multiply-adds, by mma.sync or by wgmma.
#include "compiler/ir/matrix.h"
#include "compiler/nvptx/lowering.h"

enum { WIDEST_WGMMA = 256 };

typedef VECTOR(Register) Registers;

// Rows and columns are relative to the thread's own first ones, so they name only what its registers supply.
static Register *element_at(Lowering *self, const Value *tile, int row, int column) {
  return &registers_of(
      self, tile)[register_of_index(tile->layout, row * tile->type.shape.sizes[tile->type.shape.rank - 1] + column)];
}

Register multiply_add(Lowering *self, Type type, Register first, Register second, Register sum) {
  if (is_float(type)) return call_intrinsic(self, "llvm.fma", LLVMTypeOf(sum), (Register[]){first, second, sum}, 3);
  return LLVMBuildAdd(self->builder, LLVMBuildMul(self->builder, first, second, ""), sum, "");
}

static void multiply_plainly(Lowering *self, const Op *op) {
  const Value *result = result_of(op);
  Shape shape = result->type.shape;
  int depth = op->product->depth, columns = shape.sizes[shape.rank - 1], rows = shape.sizes[shape.rank - 2];
  for (int k = 0; k < depth; k++) {
    for (int number = 0; number < count_of(result); number++) {
      int index = index_of_register(result->layout, number);
      int row = index / columns;
      Register *sum = &registers_of(self, result)[number];
      Register first = *element_at(self, operand_of(op, DOT_LEFT), row, k);
      Register second = *element_at(self, operand_of(op, DOT_RIGHT), row / rows * depth + k, index % columns);
      *sum = multiply_add(self, result->type, first, second, *sum);
    }
  }
}

// Adds the words of an operand for one step: for each half of the step, those of the given rows or column.
static void add_fragment(Lowering *self, const Op *op, DotOperand operand, int position, int k, Registers *words) {
  int bytes = dtype_bytes(op->product->dtype);
  for (int half = 0; half < 2; half++) {
    for (int lower = 0; lower < (operand == DOT_LEFT ? 2 : 1); lower++) {
      Register elements[4], word;
      for (int i = 0; i < 4 / bytes; i++) {
        int depth = shifted_depth(op->product, k + half * STEP_BYTES / 2 / bytes + i);
        int row = position + shifted_position(8 * lower, op->product->shifts.rows);
        elements[i] = operand == DOT_LEFT ? *element_at(self, operand_of(op, operand), row, depth)
                                          : *element_at(self, operand_of(op, operand), depth, position);
      }
      repack_registers(self, elements, 4 / bytes, bytes, self->i32, 4, &word);
      PUSH(self->arena, *words, word);
    }
  }
}

// An instruction that updates registers in place. They are its first operands in the text and its last in the call.
typedef struct {
  Text text, constraints;
  Registers operands;
  VECTOR(Register *) updated;
  bool fresh; // It only writes them.
} Instruction;

static void add_numbers(Instruction *instruction, size_t first, size_t end) {
  for (size_t i = first; i < end; i++)
    text_format(&instruction->text, "%s$%zu%s", i == first ? "{" : ", ", i, i + 1 == end ? "}" : "");
}

static void call_updating(Lowering *self, Instruction *instruction) {
  Text constraints = {self->arena};
  FOR_EACH (sum, instruction->updated)
    text_append(&constraints, LLVMTypeOf(**sum) == self->i32 ? "=r," : "=f,");
  text_append(&constraints, text_string(&instruction->constraints));
  if (instruction->fresh) constraints.data[constraints.size - 1] = 0;
  for (size_t i = 0; !instruction->fresh && i < instruction->updated.count; i++) {
    text_format(&constraints, "%s%zu", i ? "," : "", i);
    PUSH(self->arena, instruction->operands, *instruction->updated.items[i]);
  }
  Register *results = NEW_ARRAY(self->arena, Register, instruction->updated.count);
  call_ptx(self, instruction->text.data, constraints.data, false, instruction->operands.items, results);
  FOR_EACH (sum, instruction->updated)
    **sum = *results++;
}

// Starts an instruction on `columns` columns of the 16 rows that a warp has at `row`.
static Instruction start_product(Lowering *self, const Op *op, int row, int column, int columns) {
  static const char *const TYPES[DTYPE_COUNT] = {
      [DTYPE_I8] = "s8",   [DTYPE_U8] = "u8",     [DTYPE_E4M3] = "e4m3", [DTYPE_E5M2] = "e5m2",
      [DTYPE_F16] = "f16", [DTYPE_BF16] = "bf16", [DTYPE_F32] = "tf32"};
  Instruction instruction = {{self->arena}, {self->arena}};
  const char *type = TYPES[op->product->dtype];
  const char *sum = is_float(result_of(op)->type) ? "f32" : "s32";
  int step = STEP_BYTES / dtype_bytes(op->product->dtype);
  if (op->product->engine == ENGINE_MMA)
    text_format(&instruction.text, "mma.sync.aligned.m16n8k%d.row.col.%s.%s.%s.%s ", step, sum, type, type, sum);
  else
    text_format(&instruction.text, "wgmma.mma_async.sync.aligned.m64n%dk%d.%s.%s.%s ", columns, step, sum, type, type);
  for (int i = 0; i < columns / 2; i++) {
    int down = shifted_position(i / 2 % 2 * 8, op->product->shifts.rows);
    int across = shifted_position(i / 4 * 8 + i % 2, op->product->shifts.columns);
    PUSH(self->arena, instruction.updated, element_at(self, result_of(op), row + down, column + across));
  }
  add_numbers(&instruction, 0, instruction.updated.count);
  return instruction;
}

static void add_operand(Lowering *self, Instruction *instruction, const Op *op, DotOperand operand, int position,
                        int k) {
  size_t first = instruction->operands.count;
  add_fragment(self, op, operand, position, k, &instruction->operands);
  text_append(&instruction->text, ", ");
  add_numbers(instruction, instruction->updated.count + first,
              instruction->updated.count + instruction->operands.count);
  for (; first < instruction->operands.count; first++)
    text_append(&instruction->constraints, "r,");
}

// The descriptor of the part of a staged operand that this warp group starts from.
static Register first_descriptor(Lowering *self, const Op *op, DotOperand operand) {
  enum { FIRST_GROUP_BIT = 7, UNIT = 16, ROWS_IN_CORE = 8 };
  const Matrix *matrix = op->product->staged[operand];
  if (!matrix) return NULL;
  int columns = result_of(op)->type.shape.sizes[1];
  int width = panel_bytes(matrix);
  uint32_t images[THREAD_BITS] = {0};
  for (int i = FIRST_GROUP_BIT; i < THREAD_BITS; i++) {
    uint32_t index = op->layout.threads[i] == NO_BIT ? 0 : 1U << op->layout.threads[i];
    images[i] =
        matrix_offset(matrix, operand == DOT_LEFT ? index / columns * op->product->depth : index % columns, false);
  }
  // The shuffle tells ptxas that a warp's lanes agree, so that the descriptor can live in uniform registers.
  Register own = shuffle(self, "idx", map_thread(self, images), (Element){DTYPE_I32}, int32(self, 0));
  Register address =
      LLVMBuildAdd(self->builder, reinterpret(self, *operand_registers(self, op, operand), self->i32), own, "");
  Register start =
      LLVMBuildAnd(self->builder, LLVMBuildLShr(self->builder, address, int32(self, 4), ""), int32(self, 0x3FFF), "");
  uint32_t between_panels = rows_in_panel(matrix) * width / UNIT & 0x3FFF;
  uint32_t swizzle = 8 - log2_floor(width);
  Register low = LLVMBuildOr(self->builder, start, int32(self, between_panels << 16), "");
  // LLVM must not see the upper word as a constant to add: ptxas 12.8 and 13.0 lose it after a widening multiply-add.
  const char *join =
      arena_format(self->arena, "mov.b64 $0, {$1, %u};", (uint32_t)(ROWS_IN_CORE * width / UNIT) | swizzle << 30);
  return pure_ptx(self, join, "=l,r", &low);
}

static void add_descriptor(Lowering *self, Instruction *instruction, const Matrix *matrix, Register first, int row,
                           int column) {
  uint32_t offset = matrix_offset(matrix, row * matrix->shape.sizes[1] + column, false);
  text_format(&instruction->text, ", $%zu", instruction->updated.count + instruction->operands.count);
  text_append(&instruction->constraints, "l,");
  PUSH(self->arena, instruction->operands,
       LLVMBuildAdd(self->builder, first, LLVMConstInt(self->i64, offset / 16, false), ""));
}

// wgmma can ignore what its registers held, which saves clearing them while other products run.
static bool starts_afresh(const Op *op) {
  return is_constant_bits(operand_of(op, DOT_SUM), 0);
}

static void finish_wgmma(Lowering *self, Instruction *instruction, const Op *op, const Register descriptors[2], int row,
                         int column, int k) {
  const Product *product = op->product;
  if (descriptors[DOT_LEFT])
    add_descriptor(self, instruction, product->staged[DOT_LEFT], descriptors[DOT_LEFT], row, k);
  else
    add_operand(self, instruction, op, DOT_LEFT, row, k);
  add_descriptor(self, instruction, product->staged[DOT_RIGHT], descriptors[DOT_RIGHT], k, column);
  instruction->fresh = k == 0 && starts_afresh(op);
  text_format(&instruction->text, ", %d%s", !instruction->fresh, dtype_is_float(product->dtype) ? ", 1, 1" : "");
  for (int operand = DOT_LEFT; operand <= DOT_RIGHT; operand++)
    if (dtype_bytes(product->dtype) == 2 && product->staged[operand])
      text_format(&instruction->text, ", %d", product->staged[operand]->inner_axis == operand);
}

// Every operand is in its register before the fence, or ptxas would make each wgmma wait for the last.
static void pin(Lowering *self, Instruction *instructions, size_t count) {
  for (size_t i = 0; i < count; i++) {
    FOR_EACH (word, instructions[i].operands)
      if (LLVMTypeOf(*word) == self->i32) call_ptx(self, "", "=r,0", false, word, word);
  }
}

static void update_all(Lowering *self, const Value *sums, const char *text) {
  Instruction instruction = {{self->arena}, {self->arena}};
  text_append(&instruction.text, text);
  for (int number = 0; number < count_of(sums); number++)
    PUSH(self->arena, instruction.updated, &registers_of(self, sums)[number]);
  call_updating(self, &instruction);
}

static void multiply_on_tensor_cores(Lowering *self, const Op *op, int first_k, int end_k) {
  const Value *result = result_of(op);
  bool wgmma = op->product->engine == ENGINE_WGMMA;
  int all_columns = result->type.shape.sizes[1], columns = 8;
  while (wgmma && columns < WIDEST_WGMMA && columns < all_columns && result->layout.registers & columns)
    columns *= 2;
  Register descriptors[2] = {first_descriptor(self, op, DOT_LEFT), first_descriptor(self, op, DOT_RIGHT)};
  VECTOR(Instruction) instructions = {0};
  for (int k = first_k; k < end_k; k += STEP_BYTES / dtype_bytes(op->product->dtype)) {
    for (int number = 0; number < count_of(result); number++) {
      int index = index_of_register(result->layout, number);
      int row = index / all_columns;
      int column = index % all_columns;
      if (row % 16 || column & shifted_position(columns - 1, op->product->shifts.columns)) continue;
      Instruction instruction = start_product(self, op, row, column, columns);
      if (wgmma) {
        finish_wgmma(self, &instruction, op, descriptors, row, column, k);
      } else {
        add_operand(self, &instruction, op, DOT_LEFT, row, k);
        add_operand(self, &instruction, op, DOT_RIGHT, column, k);
        text_append(&instruction.text, ", {$0, $1, $2, $3}");
      }
      text_append(&instruction.text, ";");
      PUSH(self->arena, instructions, instruction);
    }
  }
  if (wgmma) {
    pin(self, instructions.items, instructions.count);
    if (starts_afresh(op))
      call_ptx(self, "wgmma.fence.sync.aligned;", "", false, NULL, NULL);
    else
      update_all(self, result, "wgmma.fence.sync.aligned;");
  }
  FOR_EACH (instruction, instructions)
    call_updating(self, instruction);
  if (wgmma) call_ptx(self, "wgmma.commit_group.sync.aligned;", "", false, NULL, NULL);
}

static void copy_sums(Lowering *self, const Op *op, size_t operand) {
  memcpy(define_registers(self, result_of(op)), operand_registers(self, op, operand),
         count_of(result_of(op)) * sizeof(Register));
}

static void multiply_in_parts(Lowering *self, const Op *op) {
  const Product *product = op->product;
  const Value *result = result_of(op);
  size_t bytes = count_of(result) * sizeof(Register);
  Register *parts = registers_of(self, result);
  Register *sums = arena_copy(self->arena, parts, bytes);
  for (int k = 0; k < product->depth; k += product->imprecise_depth) {
    int end = k + product->imprecise_depth;
    for (int number = 0; number < count_of(result); number++)
      parts[number] = LLVMConstNull(LLVMTypeOf(sums[number]));
    multiply_on_tensor_cores(self, op, k, end < product->depth ? end : product->depth);
    if (product->engine == ENGINE_WGMMA) update_all(self, result, "wgmma.wait_group.sync.aligned 0;");
    for (int number = 0; number < count_of(result); number++)
      sums[number] = LLVMBuildFAdd(self->builder, sums[number], parts[number], "");
  }
  memcpy(parts, sums, bytes);
}

void lower_dot(Lowering *self, const Op *op) {
  copy_sums(self, op, DOT_SUM);
  if (op->product->engine == ENGINE_PLAIN && op->product->staged[DOT_LEFT])
    multiply_in_loop(self, op);
  else if (op->product->engine == ENGINE_PLAIN)
    multiply_plainly(self, op);
  else if (op->product->imprecise_depth)
    multiply_in_parts(self, op);
  else
    multiply_on_tensor_cores(self, op, 0, op->product->depth);
}

void lower_await(Lowering *self, const Op *op) {
  copy_sums(self, op, 0);
  update_all(self, result_of(op), "wgmma.wait_group.sync.aligned 0;");
}

// Without wgmma, the product ended where it started.
void lower_wait_dot(Lowering *self, const Op *op) {
  copy_sums(self, op, 0);
  if (has_wgmma(self->kernel))
    update_all(self, result_of(op), arena_format(self->arena, "wgmma.wait_group.sync.aligned %d;", op->pending));
}
