// The state of lowering, and what its parts offer one another. A value becomes the registers that one thread holds of
// it.
#ifndef TILECAST_COMPILER_NVPTX_LOWERING_H
#define TILECAST_COMPILER_NVPTX_LOWERING_H

#include "compiler/layout/exchange.h"
#include "support/text.h"

#include <llvm-c/Core.h>
#include <llvm-c/DebugInfo.h>

enum { ADDRESS_GENERIC = 0, ADDRESS_GLOBAL = 1, ADDRESS_SHARED = 3 };

typedef LLVMValueRef Register;

typedef struct {
  const Op *op;
  LLVMBasicBlockRef start, end;
} Landing;

typedef struct {
  const Source *source;
  LLVMMetadataRef scope;
} SourceScope;

typedef struct {
  Job *job;
  Arena *arena;
  const Kernel *kernel;
  const char *entry;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  LLVMValueRef function;
  LLVMTypeRef i1, i32, i64;
  Register thread;      // Its number in the block, or in the partition that is being lowered.
  Register barrier;     // The number of a partition's named barrier.
  const Op *call;       // The OP_CALL_TILE whose partition this is, or null.
  Register **captured;  // In a partition: the registers of the code around it, by value.
  Register **registers; // By value.
  VECTOR(Landing) landings;
  int loop_depth;
  Ops rest;           // What follows the current operation in its region.
  bool spans_cluster; // Other blocks arrive at its barriers, so it must outlast them.
  bool engine_loads;  // The copy engine writes shared tiles somewhere in the kernel.
  bool unrolling;     // The innermost loop has an `unroll_factor` above 1.
  bool streaming;     // In a loop that `streams`.
  bool synchronised;  // A barrier has surely run since the innermost loop began its iteration.

  Ops awaiting_copies;      // The OP_ARRIVEs of this kernel or partition that count only once its gathers have ended.
  const Op *fenced_arrival; // The coming OP_ARRIVE that makes the fence for earlier reads of shared tiles.

  LLVMValueRef shared, scratch; // `scratch` stands for an address that is known only at the end.
  size_t shared_bytes, slot_bytes, scratch_bytes, held_bytes;
  int scratch_alignment;
  Register own_scratch; // Where several groups run the code: the distance to this group's scratch area.

  VECTOR(Register) counters; // By number: where each OP_NEXT_STEP's count is kept, or null.
  Ops maps;                  // The OP_MAKE_MAPs of this kernel or partition,
  Register own_maps, claim;  // the place in global memory that it has claimed for them, and that place's flag.
  bool makes_maps;           // Any partition does.

  LLVMDIBuilderRef debug;
  LLVMMetadataRef subprogram;
  VECTOR(SourceScope) scopes;
} Lowering;

// Tiles of one layout that travel together, such as the values and the indices of an argmax.
typedef struct {
  Layout layout;
  int count;
  const Element *elements;
  Register **columns;
} Tiles;

static inline Register *registers_of(const Lowering *self, const Value *value) {
  return self->registers[value->id];
}
static inline Register *operand_registers(const Lowering *self, const Op *op, size_t index) {
  return registers_of(self, operand_of(op, index));
}
static inline int count_of(const Value *value) {
  return register_count(value->type, value->layout);
}

// Whether the kernel reaches a parameter by its address.
static inline bool is_passed_in_place(const Binding *binding) {
  return binding->kind == BINDING_ARRAY || binding->kind == BINDING_TENSOR_MAP;
}

static inline Register int32(const Lowering *self, int64_t number) {
  return LLVMConstInt(self->i32, (uint32_t)number, false);
}
static inline Register always(const Lowering *self) {
  return LLVMConstInt(self->i1, 1, false);
}

// registers.c
LLVMTypeRef register_type(const Lowering *self, Element element);
LLVMTypeRef integer_type(const Lowering *self, int bytes);
Register *define_registers(Lowering *self, const Value *value);
// The same bits as another type, with zeros added or high bits dropped.
Register reinterpret(Lowering *self, Register value, LLVMTypeRef type);
// The bytes of `count` registers, each `bytes` wide, as registers of `type`, which is `new_bytes` wide.
void repack_registers(Lowering *self, const Register *from, int count, int bytes, LLVMTypeRef type, int new_bytes,
                      Register *to);
Register call_intrinsic(Lowering *self, const char *name, LLVMTypeRef overload, Register *arguments, int count);
Register special_register(Lowering *self, const char *name, int64_t end);
void add_attribute(const Lowering *self, LLVMValueRef function_or_call, LLVMAttributeIndex index, const char *name,
                   uint64_t value);
// The exclusive or of `images[i]` over the bits i that are set in the thread's number.
Register map_thread(Lowering *self, const uint32_t images[THREAD_BITS]);
// The part of an element's index that the thread supplies.
Register thread_index(Lowering *self, Layout layout);
Register any_thread_bit(Lowering *self, uint32_t bits);
// Whether this thread is the one among those with copies that acts for them.
Register is_first_copy(Lowering *self, Layout layout);

// remainder.c
Register float_remainder(Lowering *self, Register dividend, Register given_divisor);

// ptx.c
// Operands are reinterpreted to suit their constraints; results come as those give them.
void call_ptx(Lowering *self, const char *text, const char *constraints, bool pure, const Register *operands,
              Register *results);
Register pure_ptx(Lowering *self, const char *text, const char *constraints, const Register *operands);
// The constraint for an integer register of this size.
const char *word_constraint(int bytes);
// The size of the registers that hold `pack` elements. As in Triton, elements narrower than 32 bits share one.
int word_bytes(Element element, int pack);
void barrier(Lowering *self);
// `mode` is "idx" or "bfly".
Register shuffle(Lowering *self, const char *mode, Register value, Element element, Register lane);
void lower_map_ptx(Lowering *self, const Op *op);
void lower_thread_ptx(Lowering *self, const Op *op);

// memory.c
typedef struct {
  Space space;
  Element element;
  int count;
  Register pointer, mask;
  const char *qualifiers;
} Access;
// `values` holds what stands where the mask is off, and then the result.
void load_vector(Lowering *self, Access access, Register *values);
void store_vector(Lowering *self, Access access, const Register *values);
Register move_bytes(Lowering *self, Register pointer, Register bytes);
void lower_load(Lowering *self, const Op *op);
void lower_share(Lowering *self, const Op *op);
void lower_store(Lowering *self, const Op *op);
void lower_atomic(Lowering *self, const Op *op);

// shared.c
void declare_shared(Lowering *self);
Register allocate_shared(Lowering *self, size_t bytes, int alignment);
// Memory that is free to write now, and until the next call. The caller places the barrier between its writes and
// reads.
Register scratch_memory(Lowering *self, size_t bytes, int alignment);
// These give a partition a scratch area of its own, and then place it. With `group`, a run-time number below `groups`,
// there is an area for each.
void begin_scratch(Lowering *self, Register group);
void finish_scratch(Lowering *self, int groups);
size_t finish_shared(Lowering *self);
void lower_hold(Lowering *self, const Op *op);
void lower_release(Lowering *self, const Op *op);
void lower_gather(Lowering *self, const Op *op);
void lower_histogram(Lowering *self, const Op *op);

// staged.c
// Stores or loads the part of one column that belongs to a round.
void move_column(Lowering *self, const Placement *placement, uint32_t round, Tiles tiles, int column, Register memory,
                 bool stores);
// A run-time offset into a matrix, and the bits of it that may be set.
typedef struct {
  Register bytes;
  uint32_t varying;
} Displacement;
void read_displaced(Lowering *self, const Matrix *matrix, Tiles tiles, Register memory, Displacement displacement);
void lower_copy(Lowering *self, const Op *op);
void lower_write(Lowering *self, const Op *op);
void finish_reading(Lowering *self, const Matrix *matrix);
void lower_read(Lowering *self, const Op *op);

// barriers.c
void lower_init_barriers(Lowering *self, const Op *op);
const Op *next_effect(const Lowering *self);
void meet_cluster(Lowering *self);
void lower_arrive_everywhere(Lowering *self, const Op *op);
// Finds the arrivals at the barriers under which this kernel or partition gathers.
void await_gathers(Lowering *self);
void lower_arrive(Lowering *self, const Op *op);
void lower_wait_phase(Lowering *self, const Op *op);
void lower_next_step(Lowering *self, const Op *op);
void lower_track_copies(Lowering *self, const Op *op);

// maps.c
// These stand around the code of a kernel or a partition.
void claim_maps(Lowering *self);
void release_maps(Lowering *self);
void lower_make_map(Lowering *self, const Op *op);

// engine.c
bool has_engine_loads(Arena *arena, const Kernel *kernel);
Register in_first_warp(Lowering *self);
void lower_first_warp(Lowering *self, const Op *op);
void prefetch_maps(Lowering *self);
void lower_load_bulk(Lowering *self, const Op *op);
void lower_load_box(Lowering *self, const Op *op);
void lower_store_box(Lowering *self, const Op *op);

// partitions.c
// The body of the kernel or the partition that `self` stands for.
void lower_body(Lowering *self);
void lower_specialize(Lowering *self, const Op *op);
void lower_call_tile(Lowering *self, const Op *op);
void lower_yield(Lowering *self, const Op *op);
void lower_capture(Lowering *self, const Op *op);

// convert.c
Tiles new_tiles(Lowering *self, Tiles like, Layout layout);
Tiles tiles_of(Lowering *self, Values values);
Tiles convert_tiles(Lowering *self, Tiles tiles, Layout layout);
// Always goes through shared memory, and reads only the first copy.
Tiles exchange_tiles(Lowering *self, Tiles tiles, Layout layout);

// workarounds.c
void forget_same_signs(Lowering *self);
void hide_half_bitcasts(Lowering *self);

// The other files
void lower_ops(Lowering *self, Ops ops);
LLVMBasicBlockRef new_block(Lowering *self);
void set_unrolling(Lowering *self, LLVMValueRef back_edge, int factor);
void lower_elementwise(Lowering *self, const Op *op);
void lower_reduce(Lowering *self, const Op *op);
void lower_scan(Lowering *self, const Op *op);
void lower_map(Lowering *self, const Op *op);
Register multiply_add(Lowering *self, Type type, Register first, Register second, Register sum);
void multiply_in_loop(Lowering *self, const Op *op);
void lower_dot(Lowering *self, const Op *op);
void lower_await(Lowering *self, const Op *op);
void lower_wait_dot(Lowering *self, const Op *op);
void lower_print(Lowering *self, const Op *op);
void lower_assert(Lowering *self, const Op *op);
void start_line_information(Lowering *self);
void set_line(Lowering *self, Location at);

#endif
