// The tile IR: typed values in SSA form, under structured control flow. Every call has been inlined.
//
// A region ends in a jump, unless its last operation never finishes. OP_EXIT leaves an enclosing operation and supplies
// its results; OP_REPEAT starts an enclosing loop's next turn and supplies its region's arguments.
#ifndef TILECAST_COMPILER_IR_IR_H
#define TILECAST_COMPILER_IR_IR_H

#include "compiler/compile.h"
#include "compiler/ir/layout.h"

enum {
  TRAIT_REMOVABLE = 1,   // It can go if nothing uses its results.
  TRAIT_ELEMENTWISE = 2, // Operands and results have one shape, and an element depends only on those at its place.
  TRAIT_PURE = 4 | TRAIT_REMOVABLE, // It can also be computed again, anywhere that its operands are known.
  TRAIT_ARITHMETIC = TRAIT_PURE | TRAIT_ELEMENTWISE,
  TRAIT_ACCESS = 8, // Its operands are those of AccessOperand.
  VARIADIC = -1,
};

// Code, name, operand count, traits.
#define OPERATIONS(X)                                                                                                  \
  X(OP_CONSTANT, "constant", 0, TRAIT_PURE) /* Every element has the bits in `number`. */                              \
  X(OP_PARAMETER, "parameter", 0, 0)        /* The kernel's parameter `number`. */                                     \
  X(OP_SPECIAL, "special", 0, TRAIT_PURE)   /* The PTX register `text`, which is below `number`. */                    \
  X(OP_ARANGE, "arange", 0, TRAIT_PURE)     /* Counts from `number`. */                                                \
  X(OP_ADD, "add", 2, TRAIT_ARITHMETIC)     /* It cannot wrap if `number`. */                                          \
  X(OP_SUBTRACT, "subtract", 2, TRAIT_ARITHMETIC)                                                                      \
  X(OP_MULTIPLY, "multiply", 2, TRAIT_ARITHMETIC)                                                                      \
  X(OP_DIVIDE, "divide", 2, TRAIT_ARITHMETIC)                                                                          \
  X(OP_REMAINDER, "remainder", 2, TRAIT_ARITHMETIC)                                                                    \
  X(OP_AND, "and", 2, TRAIT_ARITHMETIC)                                                                                \
  X(OP_OR, "or", 2, TRAIT_ARITHMETIC)                                                                                  \
  X(OP_XOR, "xor", 2, TRAIT_ARITHMETIC)                                                                                \
  X(OP_SHIFT_LEFT, "shift_left", 2, TRAIT_ARITHMETIC)                                                                  \
  X(OP_SHIFT_RIGHT, "shift_right", 2, TRAIT_ARITHMETIC)                                                                \
  X(OP_MINIMUM, "minimum", 2, TRAIT_ARITHMETIC)                                                                        \
  X(OP_MAXIMUM, "maximum", 2, TRAIT_ARITHMETIC)                                                                        \
  X(OP_LESS, "less", 2, TRAIT_ARITHMETIC)                                                                              \
  X(OP_LESS_EQUAL, "less_equal", 2, TRAIT_ARITHMETIC)                                                                  \
  X(OP_EQUAL, "equal", 2, TRAIT_ARITHMETIC)                                                                            \
  X(OP_NOT_EQUAL, "not_equal", 2, TRAIT_ARITHMETIC)                                                                    \
  X(OP_OFFSET, "offset", 2, TRAIT_ARITHMETIC) /* A pointer moved by a number of elements. */                           \
  X(OP_SELECT, "select", 3, TRAIT_ARITHMETIC)                                                                          \
  X(OP_CAST, "cast", 1, TRAIT_ARITHMETIC)                                                                              \
  X(OP_BITCAST, "bitcast", 1, TRAIT_ARITHMETIC)                                                                        \
  X(OP_CHECK_SIGN, "check_sign", 1, TRAIT_ARITHMETIC)      /* Its operand, or a trap if that is negative. */           \
  X(OP_HINT, "hint", 1, TRAIT_ARITHMETIC)                  /* The author's word: Hint `number`, by axis in `table`. */ \
  X(OP_INTRINSIC, "intrinsic", VARIADIC, TRAIT_ARITHMETIC) /* LLVM's intrinsic `text`, on its result's type. */        \
  X(OP_MAP_PTX, "map_ptx", VARIADIC, TRAIT_ARITHMETIC) /* `text` and `constraints`, on `number` elements at once. */   \
  X(OP_MAP_VOLATILE_PTX, "map_volatile_ptx", VARIADIC, TRAIT_ELEMENTWISE)                                              \
  X(OP_PTX, "ptx", VARIADIC, TRAIT_PURE) /* `text` and `constraints`, on all of a thread's registers. */               \
  X(OP_VOLATILE_PTX, "volatile_ptx", VARIADIC, 0)                                                                      \
  X(OP_BROADCAST, "broadcast", 1, TRAIT_PURE) /* From a scalar, or from a tile of the same rank. */                    \
  X(OP_RESHAPE, "reshape", 1, TRAIT_PURE)                                                                              \
  X(OP_TRANSPOSE, "transpose", 1, TRAIT_PURE)       /* Axis i is the operand's axis table[i]. */                       \
  X(OP_PICK, "pick", VARIADIC, TRAIT_PURE)          /* Register i is register table[i] of the operands in a row. */    \
  X(OP_REPACK, "repack", 1, TRAIT_PURE)             /* The same bytes of a register tile, as another dtype. */         \
  X(OP_ENTER, "enter", 1, TRAIT_REMOVABLE)          /* Each thread takes its row of a tile. */                         \
  X(OP_LEAVE, "leave", 1, TRAIT_REMOVABLE)          /* Each thread gives its row of a tile. */                         \
  X(OP_CONVERT, "convert", 1, TRAIT_REMOVABLE)      /* The same tile in another layout. */                             \
  X(OP_REDUCE, "reduce", VARIADIC, TRAIT_REMOVABLE) /* Along axis `number`; the region combines lower with upper. */   \
  X(OP_SCAN, "scan", VARIADIC, TRAIT_REMOVABLE)                                                                        \
  X(OP_GATHER, "gather", 2, TRAIT_REMOVABLE)            /* Of a source by indices, along axis `number`. */             \
  X(OP_HISTOGRAM, "histogram", 2, TRAIT_REMOVABLE)      /* Of values under a mask. */                                  \
  X(OP_LOAD, "load", 3, TRAIT_ACCESS | TRAIT_REMOVABLE) /* `text` holds an access's PTX qualifiers. */                 \
  X(OP_STORE, "store", 3, TRAIT_ACCESS)                                                                                \
  X(OP_ATOMIC, "atomic", VARIADIC,                                                                                     \
    TRAIT_ACCESS) /* `constraints` names the PTX operation; it has vector forms if `number`. */                        \
  X(OP_SHARED, "shared", 0, TRAIT_REMOVABLE) /* Allocates `number` bytes aligned to table[0]. */                       \
  X(OP_DOT, "dot", 3, TRAIT_REMOVABLE)       /* Adds a `product`, while the next `number` operations run. */           \
  X(OP_AWAIT, "await", 1, TRAIT_REMOVABLE)   /* The result of an asynchronous product, once it is there. */            \
  X(OP_HOLD, "hold", 0, 0)                   /* Takes `number` bytes of the scratch memory until its OP_RELEASE. */    \
  X(OP_RELEASE, "release", 1, 0)                                                                                       \
  X(OP_COPY, "copy", 3, TRAIT_ACCESS)    /* Starts a load into the `matrix` at its last operand. */                    \
  X(OP_WRITE, "write", 2, 0)             /* Puts a tile into the `matrix` at its first operand. */                     \
  X(OP_READ, "read", 1, TRAIT_REMOVABLE) /* The `matrix` at its operand. */                                            \
  X(OP_BARRIER, "barrier", 0, 0)                                                                                       \
  X(OP_PRINT, "print", VARIADIC, 0) /* `text` and any operand, in hexadecimal if `number`. */                          \
  X(OP_ASSERT, "assert", 1, 0)                                                                                         \
  X(OP_IF, "if", 1, 0)                                                                                                 \
  X(OP_LOOP, "loop", VARIADIC, 0) /* `number` is its pipeline's stages, table[0] its unrolling. */                     \
  X(OP_SCOPE, "scope", 0, 0)                                                                                           \
  X(OP_EXIT, "exit", VARIADIC, 0)                                                                                      \
  X(OP_REPEAT, "repeat", VARIADIC, 0)

typedef enum {
#define AS_CODE(code, ...) code,
  OPERATIONS(AS_CODE)
#undef AS_CODE
      OP_COUNT
} OpCode;

typedef struct {
  const char *name;
  int operand_count, traits;
} OpInfo;
extern const OpInfo OP_INFO[OP_COUNT];

// A load's ACCESS_VALUE stands where the mask is off. Only compare-and-swap has ACCESS_REPLACEMENT.
typedef enum { ACCESS_POINTER, ACCESS_MASK, ACCESS_VALUE, ACCESS_REPLACEMENT } AccessOperand;
typedef enum { HINT_MULTIPLE_OF, HINT_CONTIGUOUS, HINT_CONSTANT } Hint;

typedef struct Op Op;
typedef struct Facts Facts;
typedef struct Matrix Matrix;
typedef struct Product Product;

typedef struct {
  Type type;
  int id; // Rises with the time of making, and indexes the passes' tables.
  Op *op; // It is a result of this operation, or an argument of its region.
  Layout layout;
  const Facts *facts;
  bool nullable; // An optional tensor that may be absent.
} Value;
typedef VECTOR(Value *) Values;
typedef VECTOR(Op *) Ops;

typedef struct {
  Values arguments;
  Ops ops;
} Region;

struct Op {
  OpCode code;
  Location at;
  Values operands, results;
  Region *regions[2];
  Op *target;             // Of a jump.
  bool per_thread;        // It stands in thread code.
  bool reverse;           // Of a scan.
  bool for_buffers;       // It guards the compiler's own buffers, and says nothing of the order of global accesses.
  bool speculative;       // It also runs for turns that never come, so no operand may make it undefined.
  bool read_once;         // Of a load whose tile has copies: the first reads, and gives the value to the others.
  bool result_used;       // Known once accesses have been ordered.
  const Region *fuses_in; // Where a sum may take this product unrounded.
  int64_t number;
  const char *text, *constraints;
  const int *table;
  const Matrix *matrix;
  const Product *product;
  Layout layout; // The one that it works in.
};

typedef struct {
  const CompileRequest *request;
  Location at;
  Region body;
  PointerPairs disjoint;
  VECTOR(const Binding *) parameters;
  int threads;
  int value_count, op_count;
} Kernel;

static inline bool has_trait(const Op *op, int trait) {
  return (OP_INFO[op->code].traits & trait) == trait;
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
static inline bool is_constant(const Value *value) {
  return value->op && value->op->code == OP_CONSTANT;
}
static inline bool is_constant_bits(const Value *value, int64_t bits) {
  return is_constant(value) && value->op->number == bits;
}

// Whether a load asks for the latest value of memory that others may be writing.
bool is_volatile(const Op *load);
// The values that take an operation's operands as they are: those of a jump's target, or a loop's arguments. Else null.
Values *receivers_of(const Op *op);
// The one commutative operation that a reduction's region is, or OP_COUNT.
OpCode simple_combiner(const Op *op);
// The layout that a reduction leaves, in the bits of its operand.
Layout reduced_layout(const Op *reduce, Layout layout);
// Every operation under `region`, each before those in its own regions.
Ops all_ops(Arena *arena, const Region *region);
// Given some values in `marks`, by id, also marks all that they are computed from.
void mark_sources(Arena *arena, const Kernel *kernel, bool *marks);

const char *dump_kernel(Arena *arena, const Kernel *kernel);
// Fails with an internal error that names `stage` if the kernel breaks a rule of the IR.
void verify_kernel(Job *job, const Kernel *kernel, const char *stage, bool with_layouts);

#endif
