// A decoded module: what the reader makes and the machine runs.
#ifndef TILECAST_SIM_PROGRAM_H
#define TILECAST_SIM_PROGRAM_H

#include "sim/pool.h"

enum { LANES = 32, ROW_BYTES = 4 * LANES, MAX_OPS = 1 << 19 };

typedef uint32_t Lanes; // One bit a lane.
#define ALL_LANES UINT32_MAX

// Name, spelling, bits, kind (bits, unsigned, signed, float, predicate) and the type of one packed element.
#define TYPES(X)                     \
  X(NONE, "", 0, 0, NONE)            \
  X(PRED, "pred", 1, 'p', PRED)      \
  X(B8, "b8", 8, 'b', B8)            \
  X(B16, "b16", 16, 'b', B16)        \
  X(B32, "b32", 32, 'b', B32)        \
  X(B64, "b64", 64, 'b', B64)        \
  X(U8, "u8", 8, 'u', U8)            \
  X(U16, "u16", 16, 'u', U16)        \
  X(U32, "u32", 32, 'u', U32)        \
  X(U64, "u64", 64, 'u', U64)        \
  X(S8, "s8", 8, 's', S8)            \
  X(S16, "s16", 16, 's', S16)        \
  X(S32, "s32", 32, 's', S32)        \
  X(S64, "s64", 64, 's', S64)        \
  X(U16X2, "u16x2", 32, 'u', U16)    \
  X(S16X2, "s16x2", 32, 's', S16)    \
  X(E4M3, "e4m3", 8, 'f', E4M3)      \
  X(E5M2, "e5m2", 8, 'f', E5M2)      \
  X(E4M3X2, "e4m3x2", 16, 'f', E4M3) \
  X(E5M2X2, "e5m2x2", 16, 'f', E5M2) \
  X(F16, "f16", 16, 'f', F16)        \
  X(BF16, "bf16", 16, 'f', BF16)     \
  X(F16X2, "f16x2", 32, 'f', F16)    \
  X(BF16X2, "bf16x2", 32, 'f', BF16) \
  X(TF32, "tf32", 32, 'f', TF32)     \
  X(F32, "f32", 32, 'f', F32)        \
  X(F64, "f64", 64, 'f', F64)

#define TYPE_NAME(name, spelling, bits, kind, element) TYPE_##name,
typedef enum { TYPES(TYPE_NAME) TYPE_COUNT } Type;

typedef struct {
  const char *spelling;
  uint8_t bits;
  char kind;
  uint8_t element;
} TypeInfo;

extern const TypeInfo sim_types[TYPE_COUNT];

// Modifiers that are either there or not.
enum {
  FTZ = 1 << 0,
  SAT = 1 << 1,
  SATFINITE = 1 << 2,
  RELU = 1 << 3,
  KEEP_NAN = 1 << 4,
  XORSIGN = 1 << 5,
  HIGH = 1 << 6,
  CARRY_OUT = 1 << 7,
  CLAMP = 1 << 8,
  SHIFT_AMOUNT = 1 << 9,
  TRANSPOSE = 1 << 10,
  ACQUIRE = 1 << 11,
  RELEASE = 1 << 12,
  RELAXED = 1 << 13,
  ALIGNED = 1 << 14,
  PARITY = 1 << 15,
  EXPECT_BYTES = 1 << 16,
  NO_INCREMENT = 1 << 17,
  INTEGRAL = 1 << 18,      // Rounds to a whole number.
  CLUSTER_WIDE = 1 << 19,  // The address may be in another block.
  BLOCK_SCOPE = 1 << 20,   // .cta, which an mbarrier has by default.
  CLUSTER_SCOPE = 1 << 21, // Every other access has at least this by default.
  IS_MOVE = 1 << 22,       // Of one register or constant into another. The decoder sets these two.
  IS_WGMMA = 1 << 23,
  STRONG = ACQUIRE | RELEASE | RELAXED,
};

typedef enum { ROUND_NEAREST, ROUND_ZERO, ROUND_DOWN, ROUND_UP, ROUND_AWAY } Rounding;

// A comparison is the set of outcomes for which it holds.
enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

typedef enum {
  COMBINE_NONE,
  COMBINE_AND,
  COMBINE_OR,
  COMBINE_XOR,
  COMBINE_ADD,
  COMBINE_MIN,
  COMBINE_MAX,
  COMBINE_INC,
  COMBINE_DEC,
  COMBINE_EXCHANGE,
  COMBINE_SWAP_IF,
  COMBINE_COUNT,
} Combine;

// A generic address outside global memory has WINDOWS + its space as its high word, which no host pointer has.
typedef enum { SPACE_GENERIC, SPACE_GLOBAL, SPACE_SHARED, SPACE_LOCAL, SPACE_PARAM, SPACE_MODULE } Space;
#define WINDOWS 0xffff0000U

static inline uint64_t window_of(Space space) {
  return (uint64_t)(WINDOWS + space) << 32;
}

// Shared addresses start where an H100's do. Bits from RANK_SHIFT up hold 0 for the block's own, or else 1 + a rank.
enum { SHARED_START = 1024, RANK_SHIFT = 24 };

// The byte offset of a row of 32 words among the warp's registers or the entry's constants, and two flags.
// A 64-bit value is a row of low words followed by a row of high words. A predicate is one word of lane bits.
typedef uint32_t Operand;
enum {
  OPERAND_CONSTANT = 1,
  OPERAND_MARKED = 2, // A negated predicate, or an address of 32 bits.
  OPERAND_FLAGS = 3,
};

typedef enum {
  FLOW_PLAIN,
  FLOW_POLL,     // May end the warp's time slice.
  FLOW_MEMBERS,  // Waits for the lanes that its last operand names.
  FLOW_ANY_COPY, // Waits for every lane that has not exited, at any copy of the instruction.
  FLOW_WARP,     // The same, at this very op.
  FLOW_BRANCH,
  FLOW_TABLE,
  FLOW_EXIT,
} Flow;

typedef enum { ROLE_READ, ROLE_WRITTEN, ROLE_FACTOR, ROLE_ACCUMULATOR } RegisterRole; // The last two are a wgmma's.

// Where an op names one of the entry's watched registers, which are those that a wgmma uses and their copies.
typedef struct {
  uint32_t number;
  RegisterRole role;
} WatchedUse;

typedef struct Warp Warp;
typedef struct Op Op;
typedef void Handler(Warp *warp, const Op *op, Lanes mask);

struct Op {
  Handler *run;
  Operand *operands;
  Operand guard;
  uint32_t flags;
  uint32_t rank; // Diverged lanes run lowest rank first.
  uint8_t flow;
  bool guarded, joins; // `joins`: a branch leads here.
  uint8_t types[4];
  uint8_t space, rounding, compare, combine;
  uint8_t vector;   // From .v2, .x4, .3d and the like; otherwise 1.
  uint8_t variant;  // From the instruction's row.
  uint8_t given;    // How many operands the text has.
  uint16_t slots;   // The length of `operands`, where lists are spread out and an address takes two.
  uint16_t n, k;    // Of a matrix shape.
  uint8_t lists[4]; // The lengths of the first register lists.
  // One bit for each of the first slots. A widened destination has 64 bits, though its type has fewer.
  uint8_t written, predicates, widened;
  uint8_t watched_count;
  const WatchedUse *watched;
  Handler *inner; // What `run` calls once it has set the rounding mode.
};

// One form of an instruction.
//
// `pattern` lists the words of the opcode: `a|b` is a choice, `?` ends an optional word, and `$name` is a class of
// words from ptx/opcode.c. Types match in order, other modifiers in any order.
//
// `signature` has a letter an operand, a capital for a destination:
//   t u v  of the first, second and third type     w  twice as wide as the first type
//   h i l  of 16, 32 and 64 bits                   p  a predicate; q only a register
//   e      `vector` elements of the first type     k  2 or 4 pieces that make up the first type
//   r      a list of 32-bit registers              X  such a list, both read and written
//   g      `vector` coordinates, inside the brackets of the address before them
//   a      an address: base and offset slots       n  a literal, stored as it is
//   b      a label                                 |  an optional second destination, a predicate
//   f      a list of variables in the frame        c  the callee, which must be vprintf
//   ?      the rest may be left out, and then reads as zero
typedef struct {
  const char *pattern, *signature;
  Handler *run;
  Flow flow;
  int variant;
  bool (*prepare)(Op *op); // Optional: refuses bad operands, and may pick a faster handler.
} Instruction;

// Each ends with an empty row. The first row that fits wins.
extern const Instruction sim_integer_instructions[], sim_bit_instructions[], sim_float_instructions[],
    sim_compare_instructions[], sim_convert_instructions[], sim_memory_instructions[], sim_atomic_instructions[],
    sim_collective_instructions[], sim_barrier_instructions[], sim_mbarrier_instructions[], sim_copy_instructions[],
    sim_tensor_copy_instructions[], sim_matrix_instructions[], sim_register_instructions[], sim_control_instructions[];

// The index of a special register such as "%tid.x", or -1.
int sim_find_special(const char *name, size_t length);

typedef struct {
  Operand operand;
  int index;
} SpecialUse;

typedef struct {
  uint32_t file, line, column;
} SourcePoint;

typedef struct {
  SourcePoint point, caller; // `caller` is where the outermost inlined call stands, if there is one.
  uint32_t ptx_line;
} Origin;

struct SimEntry {
  const SimModule *module;
  const SimEntry *next;
  const char *name;
  Op *ops; // The last is an exit.
  Origin *origins;
  uint32_t op_count;
  uint8_t *constants;
  SpecialUse *specials;
  size_t special_count;
  uint32_t register_bytes, local_bytes, parameter_bytes;
  uint32_t dynamic_start; // The shared address at which dynamic shared memory begins.
  uint32_t static_shared_bytes;
  uint32_t max_registers, min_blocks;                       // 0 if not stated.
  uint32_t max_threads, required_threads, required_cluster; // 0 if not stated.
  uint32_t watched_registers;
  bool uses_mbarriers, uses_proxy_fences, uses_wgmma, reads_time;
};

typedef struct {
  uint32_t number;
  const char *path;
} SourceFile;

typedef struct {
  uint32_t offset, size;
  bool writable;
} ModuleVariable;

struct SimModule {
  Pool pool;
  const SimEntry *entries;
  VECTOR(SourceFile) files;
  VECTOR(ModuleVariable) variables; // In .global and .const.
  VECTOR(uint8_t) data;             // Their first values.
};

// Adds "file:line:column", or the line of PTX where the module has no line information.
void sim_say_origin(SimResult *result, const SimModule *module, const Origin *origin);

#endif
