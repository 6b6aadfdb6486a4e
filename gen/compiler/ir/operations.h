// The operations of the IR, and the attributes that some of them carry.
#ifndef TILECAST_COMPILER_IR_OPERATIONS_H
#define TILECAST_COMPILER_IR_OPERATIONS_H

#include "compiler/ir/type.h"

enum {
  TRAIT_REMOVABLE = 1,   // It can go if nothing uses its results.
  TRAIT_ELEMENTWISE = 2, // Operands and results have one shape, and an element depends only on those at its place.
  TRAIT_PURE = 4 | TRAIT_REMOVABLE, // It can also be computed again, anywhere that its operands are known.
  TRAIT_ARITHMETIC = TRAIT_PURE | TRAIT_ELEMENTWISE,
  TRAIT_ACCESS = 8,  // Its operands are those of AccessOperand.
  TRAIT_BUFFER = 16, // It manages the compiler's own buffers, and says nothing of the order of global accesses.
  TRAIT_MATRIX = 32, // It moves a `matrix` in shared memory.
  TRAIT_PTX = 64,    // It is the author's inline `ptx`.
  VARIADIC = -1,
};

// Code, name, operand count and traits. A name in backquotes is the member of Op that holds the attributes.
// clang-format off
#define OPERATIONS(X) \
  /* Sources */ \
  X(OP_CONSTANT, "constant", 0, TRAIT_PURE) /* Every element has these `bits`. */ \
  X(OP_PARAMETER, "parameter", 0, 0) /* The kernel's `parameter`. */ \
  X(OP_SPECIAL, "special", 0, TRAIT_PURE) /* A `special` register, such as the block's number. */ \
  X(OP_CAPTURE, "capture", 0, 0) /* In a partition, a value `captured` from the code around it. */ \
  X(OP_ARANGE, "arange", 0, TRAIT_PURE) /* Counts from `start`. */ \
  /* Arithmetic. Passes test for ranges of these, so their order matters. */ \
  X(OP_ADD, "add", 2, TRAIT_ARITHMETIC) /* It may be known that it `cannot_wrap`. */ \
  X(OP_SUBTRACT, "subtract", 2, TRAIT_ARITHMETIC) \
  X(OP_MULTIPLY, "multiply", 2, TRAIT_ARITHMETIC) /* A sum may take it unrounded in the region `fuses_in`. */ \
  X(OP_DIVIDE, "divide", 2, TRAIT_ARITHMETIC) \
  X(OP_REMAINDER, "remainder", 2, TRAIT_ARITHMETIC) \
  X(OP_AND, "and", 2, TRAIT_ARITHMETIC) \
  X(OP_OR, "or", 2, TRAIT_ARITHMETIC) \
  X(OP_XOR, "xor", 2, TRAIT_ARITHMETIC) \
  X(OP_SHIFT_LEFT, "shift_left", 2, TRAIT_ARITHMETIC) \
  X(OP_SHIFT_RIGHT, "shift_right", 2, TRAIT_ARITHMETIC) \
  X(OP_MINIMUM, "minimum", 2, TRAIT_ARITHMETIC) \
  X(OP_MAXIMUM, "maximum", 2, TRAIT_ARITHMETIC) \
  X(OP_LESS, "less", 2, TRAIT_ARITHMETIC) \
  X(OP_LESS_EQUAL, "less_equal", 2, TRAIT_ARITHMETIC) \
  X(OP_EQUAL, "equal", 2, TRAIT_ARITHMETIC) \
  X(OP_NOT_EQUAL, "not_equal", 2, TRAIT_ARITHMETIC) \
  X(OP_OFFSET, "offset", 2, TRAIT_ARITHMETIC) /* A pointer moved by a number of elements. */ \
  X(OP_SELECT, "select", 3, TRAIT_ARITHMETIC) \
  X(OP_CAST, "cast", 1, TRAIT_ARITHMETIC) \
  X(OP_BITCAST, "bitcast", 1, TRAIT_ARITHMETIC) \
  X(OP_CHECK_SIGN, "check_sign", 1, TRAIT_ARITHMETIC) /* Its operand, or a trap if that is negative. */ \
  X(OP_HAS_SUCCESSOR, "has_successor", 3, TRAIT_ARITHMETIC) /* Whether position + step < stop, all natural. */ \
  X(OP_HINT, "hint", 1, TRAIT_ARITHMETIC) /* Its operand, of which the author's `hint` holds. */ \
  X(OP_INTRINSIC, "intrinsic", VARIADIC, TRAIT_ARITHMETIC) /* LLVM's `intrinsic`, on its result's type. */ \
  /* Inline PTX: on a few elements at a time, or on all of a thread's registers */ \
  X(OP_MAP_PTX, "map_ptx", VARIADIC, TRAIT_ARITHMETIC | TRAIT_PTX) \
  X(OP_MAP_VOLATILE_PTX, "map_volatile_ptx", VARIADIC, TRAIT_ELEMENTWISE | TRAIT_PTX) \
  X(OP_MAP, "map", VARIADIC, TRAIT_REMOVABLE | TRAIT_ELEMENTWISE) /* Its region takes a few elements of each operand. */ \
  X(OP_PTX, "ptx", VARIADIC, TRAIT_PURE | TRAIT_PTX) \
  X(OP_VOLATILE_PTX, "volatile_ptx", VARIADIC, TRAIT_PTX) \
  /* Rearrangements */ \
  X(OP_BROADCAST, "broadcast", 1, TRAIT_PURE) /* From a scalar, or from a tile of the same rank. */ \
  X(OP_RESHAPE, "reshape", 1, TRAIT_PURE) \
  X(OP_TRANSPOSE, "transpose", 1, TRAIT_PURE) /* Axis i is the operand's axis `order[i]`. */ \
  X(OP_PICK, "pick", VARIADIC, TRAIT_PURE) /* Register i is register `picks[i]` of the operands in a row. */ \
  X(OP_REPACK, "repack", 1, TRAIT_PURE) /* The same bytes of a register tile, as another dtype. */ \
  X(OP_ENTER, "enter", 1, TRAIT_REMOVABLE) /* Each thread takes its row of a tile. */ \
  X(OP_LEAVE, "leave", 1, TRAIT_REMOVABLE) /* Each thread gives its row of a tile. */ \
  X(OP_CONVERT, "convert", 1, TRAIT_REMOVABLE) /* The same tile in another layout. */ \
  /* Operations on a whole tile. The first three work `along` an axis. */ \
  X(OP_REDUCE, "reduce", VARIADIC, TRAIT_REMOVABLE) /* Its region combines the lower elements with the upper. */ \
  X(OP_SCAN, "scan", VARIADIC, TRAIT_REMOVABLE) \
  X(OP_GATHER, "gather", 2, TRAIT_REMOVABLE) /* Of a source by indices. */ \
  X(OP_HISTOGRAM, "histogram", 2, TRAIT_REMOVABLE) /* Of values under a mask. */ \
  /* Memory */ \
  X(OP_LOAD, "load", 3, TRAIT_ACCESS | TRAIT_REMOVABLE) /* With the qualifiers of an `access`. */ \
  X(OP_STORE, "store", 3, TRAIT_ACCESS) /* Likewise. */ \
  X(OP_ATOMIC, "atomic", VARIADIC, TRAIT_ACCESS) /* An `atomic` update, which gives the old value. */ \
  X(OP_SHARED, "shared", 0, TRAIT_REMOVABLE) /* An `allocation` of the author's. */ \
  X(OP_SHARE, "share", 1, TRAIT_REMOVABLE) /* Gives the first copy of a tile to the others. */ \
  X(OP_BARRIER, "barrier", 0, 0) \
  X(OP_WAIT_PREDECESSOR, "wait_predecessor", 0, 0) /* In a dependent launch, until the last kernel has ended. */ \
  /* Matrix products and their buffers */ \
  X(OP_DOT, "dot", 3, TRAIT_REMOVABLE) /* Adds a `product` to its third operand. */ \
  X(OP_AWAIT, "await", 1, TRAIT_REMOVABLE) /* The result of an asynchronous product, once it is there. */ \
  X(OP_WAIT_PRODUCTS, "wait_products", 0, TRAIT_BUFFER) /* Until at most `pending` of them still run. */ \
  X(OP_HOLD, "hold", 0, TRAIT_BUFFER) /* An `allocation` in the scratch memory, until its release. */ \
  X(OP_RELEASE, "release", 1, TRAIT_BUFFER) \
  X(OP_COPY, "copy", 3, TRAIT_ACCESS | TRAIT_BUFFER | TRAIT_MATRIX) /* Starts a load into the matrix at its last operand. */ \
  X(OP_COMMIT_COPIES, "commit_copies", 0, TRAIT_BUFFER) /* Ends a group of copies. */ \
  X(OP_WAIT_COPIES, "wait_copies", 0, TRAIT_BUFFER) /* Until at most `pending` groups still run. */ \
  X(OP_WRITE, "write", 2, TRAIT_BUFFER | TRAIT_MATRIX) /* Puts a tile into the matrix at its first operand. */ \
  X(OP_READ, "read", 1, TRAIT_REMOVABLE | TRAIT_MATRIX) /* The matrix at its operand. */ \
  X(OP_FENCE_WRITES, "fence_writes", 0, TRAIT_BUFFER) /* Lets asynchronous products see earlier writes. */ \
  X(OP_PUBLISH, "publish", 0, TRAIT_BUFFER) /* A barrier between a buffer's writers and its readers. */ \
  /* The group level. A barrier is the address of an mbarrier, and a box is a tensor map and its coordinates. */ \
  X(OP_INIT_BARRIERS, "init_barriers", 1, 0) /* Readies a row of `barriers`. */ \
  X(OP_ARRIVE, "arrive", VARIADIC, 0) /* One arrival at a barrier, if any second operand holds, by all warps or one `alone`. */ \
  X(OP_ARRIVE_EVERYWHERE, "arrive_everywhere", 1, 0) /* One arrival at a barrier in every block of the cluster. */ \
  X(OP_WAIT_PHASE, "wait_phase", 2, 0) /* Until a barrier's phase of this parity has ended. */ \
  X(OP_TRACK_COPIES, "track_copies", 1, 0) /* The group's arrivals at a barrier count only once its copies have ended. */ \
  X(OP_LOAD_BULK, "load_bulk", 3, TRAIT_MATRIX) /* Into a matrix, under a barrier, from consecutive addresses. */ \
  X(OP_LOAD_BOX, "load_box", VARIADIC, TRAIT_MATRIX) /* Into a matrix, under a barrier, from a box. */ \
  X(OP_STORE_BOX, "store_box", VARIADIC, TRAIT_MATRIX) /* From a matrix into a box. */ \
  X(OP_WAIT_STORES, "wait_stores", 0, 0) /* Until at most `pending` of those still read their matrices. */ \
  X(OP_WAIT_DOT, "wait_dot", 1, TRAIT_ELEMENTWISE) /* A sum, once at most `pending` products still run. */ \
  X(OP_SPECIALIZE, "specialize", VARIADIC, 0) /* Runs `partitions` side by side. They capture its operands. */ \
  X(OP_CALL_TILE, "call_tile", VARIADIC, 0) /* Each group of warps that comes here runs the one of `partitions`. */ \
  X(OP_YIELD, "yield", VARIADIC, 0) /* Ends that partition, and supplies the call's results. */ \
  /* Tensor descriptors, which the passes bring to the group level */ \
  X(OP_MAKE_MAP, "make_map", VARIADIC, TRAIT_REMOVABLE) /* For a `box`, of an address, sizes and outer strides. */ \
  X(OP_BOX, "box", VARIADIC, 0) /* What an access that names it covers. Its `matrix` is the tile in shared memory. */ \
  X(OP_FIRST_WARP, "first_warp", 0, TRAIT_PURE) /* Holds in the warp that drives the copy engine. */ \
  X(OP_NEXT_STEP, "next_step", 0, 0) /* How often this thread has asked this `counter` before. */ \
  X(OP_FENCE_ENGINE, "fence_engine", 0, TRAIT_BUFFER) /* Orders earlier accesses to any memory before later copies. */ \
  /* Debugging */ \
  X(OP_PRINT, "print", VARIADIC, 0) /* A `message`, and any operand. */ \
  X(OP_ASSERT, "assert", 1, 0) /* Prints a `message` and traps, where its operand is false. */ \
  /* Control flow */ \
  X(OP_IF, "if", 1, 0) \
  X(OP_LOOP, "loop", VARIADIC, 0) /* With the author's options in `loop`. */ \
  X(OP_SCOPE, "scope", 0, 0) \
  X(OP_EXIT, "exit", VARIADIC, 0) /* Leaves its `target`, and supplies the results. */ \
  X(OP_REPEAT, "repeat", VARIADIC, 0) /* Starts its `target`'s next iteration, and supplies the arguments. */
// clang-format on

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

// Each of these enumerations has a table of the words that templates and dumps use for it, which ends in a null.
typedef enum { HINT_MULTIPLE_OF, HINT_CONTIGUOUS, HINT_CONSTANT } HintKind;
typedef enum { CACHE_DEFAULT, CACHE_CA, CACHE_CG, CACHE_CS, CACHE_CV, CACHE_NC, CACHE_WB, CACHE_WT } CacheModifier;
typedef enum { EVICT_DEFAULT, EVICT_FIRST, EVICT_LAST, EVICT_NORMAL, EVICT_NO_ALLOCATE } Eviction;
typedef enum {
  ATOMIC_ADD,
  ATOMIC_MIN,
  ATOMIC_MAX,
  ATOMIC_AND,
  ATOMIC_OR,
  ATOMIC_XOR,
  ATOMIC_EXCHANGE,
  ATOMIC_COMPARE
} AtomicKind;
typedef enum { ORDER_RELAXED, ORDER_ACQUIRE, ORDER_RELEASE, ORDER_BOTH } MemoryOrder;
typedef enum { SCOPE_BLOCK, SCOPE_CLUSTER, SCOPE_GPU, SCOPE_SYSTEM } MemoryScope;
typedef enum { ENGINE_PLAIN, ENGINE_MMA, ENGINE_WGMMA } Engine;
extern const char *const HINT_NAMES[],
    *const CACHE_NAMES[], *const EVICTION_NAMES[],
                              *const ATOMIC_NAMES[], *const ORDER_NAMES[], *const SCOPE_NAMES[], *const ENGINE_NAMES[];

typedef struct Op Op;

typedef struct {
  CacheModifier cache;
  Eviction eviction;
  bool is_volatile;
  bool read_once;       // Of a load whose tile has copies: only the first copy reads. An OP_SHARE follows.
  const Op *box;        // An earlier OP_BOX, if the copy engine could make this access.
  const char *obstacle; // For remarks: why a load in a loop would not be pipelined.
} AccessOptions;

typedef struct {
  AtomicKind kind;
  MemoryOrder order;
  MemoryScope scope;
  bool result_used; // Known once accesses have been ordered.
  bool has_vectors; // The target can update several neighbours at once.
} Atomic;

typedef struct Matrix Matrix;

// How many bits further up than in the hardware's own numbering the lanes of an mma lie along each axis.
typedef struct {
  int rows, columns, depth;
} FragmentShifts;

typedef struct {
  DType dtype; // Of the operands.
  int depth;
  bool exact; // It must not go through tensor cores.
  // Tensor cores keep only about 14 bits of a sum of FP8 products. If this is not 0, they start afresh after that much
  // depth, and the parts are added in float32.
  int imprecise_depth;
  bool shared[2];    // The operand is the template's shared tile, which may be read in place until the product ends.
  bool asynchronous; // The template waits for it with OP_WAIT_DOT.

  // The passes decide the rest.
  Engine engine;
  FragmentShifts shifts;
  const Matrix *staged[2]; // Set where an operand is a pointer to this in place of a tile.
  int overlapped;          // How many of the next operations run while it does.
} Product;

#endif
