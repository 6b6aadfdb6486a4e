// The compiler's one entrance: a kernel of a template, specialised and turned into PTX.
#ifndef TILECAST_COMPILER_COMPILE_H
#define TILECAST_COMPILER_COMPILE_H

#include "common/tensor_map.h"
#include "support/aliases.h"
#include "support/constant.h"
#include "support/job.h"
#include "support/target.h"

typedef enum {
  BINDING_CONSTANT, // Folded into the code. An absent tensor is the constant None.
  BINDING_SCALAR,   // Passed as `dtype`, a bool as one byte.
  BINDING_POINTER,  // An address of `dtype` elements in global memory.
  BINDING_ARRAY, // `length` elements of `dtype` passed by value, 8-byte aligned. The kernel sees a read-only pointer.
  // A tensor of `rank` axes under one name. Its parts are the bindings right after it, and are passed in its place.
  BINDING_TENSOR,
  // The same, of which a kernel copies tiles of the shape `box`. See `passes_tensor_map`.
  BINDING_TENSOR_MAP,
} BindingKind;

// A name that a kernel's parameter may take, with the facts that dispatch guarantees about its value.
typedef struct {
  const char *name;
  BindingKind kind;
  Constant constant;
  DType dtype;
  int64_t length;
  bool nullable;   // A pointer that may be null, so that `x is None` is decided at run time.
  int64_t divisor; // The integer, or the address in bytes, is a multiple of this. 0 says nothing.
  bool bounded;    // The integer lies from `lowest` to `highest`.
  int64_t lowest, highest;
  int rank;
  int box[TENSOR_MAP_MAX_RANK]; // In elements, the outermost axis first.
} Binding;
typedef VECTOR(Binding) Bindings;

// A tensor's parts are its pointer, its sizes and its strides in elements. Each is an ordinary binding with its own
// facts, so a stride that a guard fixes is a constant. For a matrix `x` they are
//
//   x   x.pointer   x.shape0   x.shape1   x.stride0   x.stride1
static inline size_t part_count(const Binding *binding) {
  bool has_parts = binding->kind == BINDING_TENSOR || binding->kind == BINDING_TENSOR_MAP;
  return has_parts ? 1 + 2 * (size_t)binding->rank : 0;
}

// Where the target has the copy engine, a map is itself a parameter, beside its parts: TENSOR_MAP_BYTES by value,
// aligned to TENSOR_MAP_ALIGNMENT. Elsewhere there are only the parts. A kernel takes whichever of them it lists in
// `CompiledKernel.parameters`, in any order.
//
// One copy through the map moves one panel of the box, laid out as `Matrix` in ir/matrix.h has it, and reads zeros out
// of bounds; common/tensor_map.h has the sizes. On every target, dispatch guarantees that the address and the outer
// strides are multiples of 16 bytes, that the last stride is 1, and that each size is from 1 to 2^31 - 1.
static inline bool passes_tensor_map(const Binding *binding, const Target *target) {
  return binding->kind == BINDING_TENSOR_MAP && target_supports(target, FEATURE_BULK_COPY);
}

typedef struct {
  const char *path;   // The template file.
  const char *kernel; // The function in it.
  Location wanted_at; // The place that names the two, for when either is missing.
  // Searched for imports after the template's own folder. One of them must be the templates folder, with its language/.
  Strings import_folders;
  Aliases import_aliases; // Other names for paths in those folders.
  const Target *target;

  // Parameters find their bindings by their exact names. Spare ones are ignored.
  Bindings bindings;

  // Constants that stand for the module-level variables of these names, whatever host code would assign to them.
  Bindings globals;
  bool reads_environment; // `os.getenv` works. The result then depends on more than the request and the sources.

  int num_warps;
  int num_stages;    // 0 for the default.
  int cluster;       // Blocks in a cluster; 0 or 1 for none.
  int min_blocks;    // Blocks that must fit one multiprocessor, which limits registers; 0 for no demand.
  int max_registers; // 0 for no limit.
  bool dependent;    // The launch may begin before its predecessor ends, so the kernel must wait for it.

  bool fuse;        // A product and the sum that takes it may be rounded once, as Triton does.
  bool may_overlap; // Any two pointers may reach the same memory. Otherwise see `CompiledKernel.disjoint`.

  bool keep_ir, keep_llvm, keep_remarks;
  bool keep_passes; // The dump of the IR shows it after every pass, not only the last.
} CompileRequest;

// Two pointers, each as an index into the request's bindings.
typedef struct {
  size_t read, written;
} PointerPair;
typedef VECTOR(PointerPair) PointerPairs;

// What the compiler made of something in a template, for its author.
typedef struct {
  const char *path;
  int line, column;
  const char *text;
} Remark;

typedef struct {
  VECTOR(Remark) list;
  Remark busiest; // Without a text: the place where the live tiles take the most registers,
  int64_t words;  // and how many that is.
} KernelRemarks;

typedef struct {
  // Line information names each file relative to the import folder that holds it, or else to the template's folder,
  // so the text does not depend on where the sources lie.
  const char *ptx;
  const char *entry;         // The function's name, changed where PTX does not allow it.
  const char *ir, *llvm;     // Text dumps, if the request kept them.
  VECTOR(size_t) parameters; // The PTX parameters in order, each as an index into the request's bindings.
  size_t shared_bytes;       // Dynamic shared memory to give each block.
  int threads;               // In a block: those of `num_warps`, and any that the compiler adds.
  uint64_t hash;             // Of the IR after the passes. See `hash_kernel`.
  PointerPairs disjoint;     // The code is right only if the tensors of each pair do not overlap.
  KernelRemarks remarks;     // If the request kept them.
  int ptx_version;           // The least that its instructions need, or 0 if any will do.
  TargetQuestions asked;     // A target that answers alike gets the same code, if its shared memory holds it.
} CompiledKernel;

typedef struct {
  const char *name;
  Location where;
  bool is_constexpr, has_default;
} DeclaredParameter;
typedef VECTOR(DeclaredParameter) DeclaredParameters;

// The kernel's parameters in order. This reads only the request's path, kernel and import folders.
DeclaredParameters declared_parameters(Job *job, const CompileRequest *request);

// Safe on many threads at once, each with its own job. The result lives in the job's arena.
CompiledKernel compile_kernel(Job *job, const CompileRequest *request);

// The same PTX under another target's name and version.
const char *ptx_for_target(Arena *arena, const CompiledKernel *compiled, const Target *target);
// What follows those.
const char *ptx_body(const char *ptx);

#endif
