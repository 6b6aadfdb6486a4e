// The tile IR: typed values in SSA form, under structured control flow. Every call has been inlined.
//
// A region ends in a jump, unless its last operation never finishes. OP_EXIT leaves an enclosing operation and supplies
// its results; OP_REPEAT starts an enclosing loop's next iteration and supplies its region's arguments.
#ifndef TILECAST_COMPILER_IR_IR_H
#define TILECAST_COMPILER_IR_IR_H

#include "compiler/compile.h"
#include "compiler/ir/layout.h"
#include "compiler/ir/operations.h"

typedef struct Facts Facts;
typedef struct Kernel Kernel;

typedef struct {
  Type type;
  int id; // Rises with the time of making, and indexes the passes' tables.
  Op *op; // It is a result of this operation, or an argument of its region.
  Layout layout;
  const Facts *facts;
  const char *name;      // The first variable that held it, for dumps.
  const char *read_only; // The parameter that is annotated `tl.const`, if this may point into one.
  bool nullable;         // An optional tensor that may be absent.
} Value;
typedef VECTOR(Value *) Values;
typedef VECTOR(Op *) Ops;

typedef struct {
  Values arguments;
  Ops ops;
} Region;

// Some of a block's warps, with code of their own. That code is a kernel to the passes, which so need not know of
// partitions: its tiles span its `threads`, and its barriers hold only those.
typedef struct {
  Kernel *kernel;
  int first_warp;
  int registers; // For each thread, or 0 for as many as the block started with.
} Partition;
typedef VECTOR(Partition) Partitions;

struct Op {
  OpCode code;
  Location at;
  Values operands, results;
  Region *regions[2];
  bool per_thread;  // It stands in thread code.
  bool speculative; // It also runs for iterations that never come, so no operand may make it undefined.
  Layout layout;    // The one that it works in.
  Op *target;       // Of a jump; otherwise null.

  // operations.h says which of these each operation has.
  union {
    Product *product;
    int64_t bits, start;
    bool cannot_wrap;
    const Region *fuses_in;
    const char *intrinsic;
    const int *order, *picks;
    int pending, counter;
    bool alone;
    const Shape *box;
    struct {
      const Matrix *matrix;
      Eviction eviction; // From L2, of what the copy engine reads.
      bool multicast;    // The box goes to every block of the cluster, and each of them sends one.
    };
    AccessOptions access;
    Atomic atomic;
    int parameter; // An index into the kernel's.
    Partitions partitions;
    struct {
      const Op *holder; // Of the partition.
      int operand;      // Of the holder.
      uint64_t origins; // Known once the passes have run on the code around the partition.
    } captured;
    struct {
      int count, arrivals;
      bool cluster; // Each arrival goes to every block of the cluster.
    } barriers;
    struct {
      const char *name;
      int64_t end; // Its values are below this.
    } special;
    struct {
      HintKind kind;
      const int *by_axis;
    } hint;
    struct {
      const char *text, *constraints;
      int pack; // The elements that one use takes, if it maps.
    } ptx;
    struct {
      int axis;
      bool reverse;
      bool crowded; // Of a reduction: the tiles that outlive it need more registers than there are.
    } along;
    struct {
      int64_t bytes;
      int alignment;
    } allocation;
    struct {
      const char *text;
      bool hexadecimal;
    } message;
    struct {
      int stages, unroll_factor; // 0 for the default.
      bool streams;              // It only loads and computes, so its threads never meet.
      bool specializes, flattens;
      bool is_pipelined; // For remarks.
      bool has_rings;    // The copy engine feeds it, and its arrivals give the buffers back.
    } loop;
  };
};

// Several groups of warps run the kernel, each with the named barrier for its position.
enum { BARRIER_BY_POSITION = -1 };
// A block has 16 named barriers, and those below this are the template's.
enum { FIRST_PARTITION_BARRIER = 8 };

// What a kernel does without, so that it fits shared memory. Its need is known only once it has been lowered.
typedef enum { FORGO_NOTHING, FORGO_RESIDENT_OPERANDS, FORGO_ENGINE_AND_FLATTENING } Thrift;

struct Kernel {
  const CompileRequest *request;
  Location at;
  Region body;
  PointerPairs disjoint;
  VECTOR(const Binding *) parameters;
  int threads;
  int value_count, op_count, ring_count;
  int barrier;            // The named barrier that holds its threads: 0 for a block, and another for each partition.
  int entry_registers;    // What each thread starts with, if partitions then trade registers; otherwise 0.
  int ring_bytes;         // Of shared memory, which the compiler's own partitions hold for as long as the block lives.
  bool stores_scratch;    // The copy engine may still read a buffer that has been released.
  KernelRemarks *remarks; // Null unless the request keeps them.
  Thrift thrift;
  bool can_save;        // It has descriptors or flattened loops, so more thrift may help.
  bool wants_registers; // They are worth more to it than further resident blocks.
};

static inline bool has_trait(const Op *op, int trait) {
  return (OP_INFO[op->code].traits & trait) == trait;
}
static inline bool is_partition(const Kernel *kernel) {
  return kernel->barrier != 0;
}
static inline bool is_jump(const Op *op) {
  return op->code == OP_EXIT || op->code == OP_REPEAT;
}
static inline Value *operand_of(const Op *op, size_t index) {
  return op->operands.items[index];
}
static inline Value *result_of(const Op *op) {
  return op->results.items[0];
}
static inline Value *captured_by(const Op *capture) {
  return operand_of(capture->captured.holder, capture->captured.operand);
}
static inline bool is_constant(const Value *value) {
  return value->op && value->op->code == OP_CONSTANT;
}
static inline bool is_constant_bits(const Value *value, int64_t bits) {
  return is_constant(value) && value->op->bits == bits;
}

// Whether a load asks for the latest value of memory that others may be writing.
bool is_volatile(const Op *load);
// The values that take an operation's operands as they are: those of a jump's target, or a loop's arguments. Else null.
Values *receivers_of(const Op *op);
// The one commutative operation that a reduction's region is, or OP_COUNT.
OpCode simple_combiner(const Op *op);
// The layout that a reduction leaves, in the bits of its operand.
Layout reduced_layout(const Op *reduce, Layout layout);
bool contains_op(Ops ops, const Op *op);
// A loop's body, or the arms of a branch.
// NOLINTNEXTLINE(bugprone-macro-parentheses): `child` is declared.
#define FOR_REGIONS(child, op) for (Region *const *child = (op)->regions; child < (op)->regions + 2 && *child; child++)
// Every operation under `region`, each before those in its own regions.
Ops all_ops(Arena *arena, const Region *region);
// Those that the kernel ends in, and those that its thread code calls.
Partitions partitions_of(Arena *arena, const Kernel *kernel);
// What each thread of a block starts with if its partitions are to trade registers.
int most_entry_registers(const CompileRequest *request, int threads);
// Given some values in `marks`, by id, also marks all that they are computed from.
void mark_sources(Arena *arena, const Kernel *kernel, bool *marks);

const char *dump_kernel(Arena *arena, const Kernel *kernel);
// The part of an operation's line in a dump that follows its name.
const char *describe_attributes(Arena *arena, const Op *op);
// Equal for kernels that differ only in names and places. Tuning files store it, so a change makes them out of date.
uint64_t hash_kernel(Arena *arena, const Kernel *kernel);
// Fails with an internal error that names `stage` if the kernel breaks a rule of the IR.
void verify_kernel(Job *job, const Kernel *kernel, const char *stage, bool with_layouts);

#endif
