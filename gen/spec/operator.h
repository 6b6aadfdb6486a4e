// An operator as its op.yaml declares it, with every expression parsed and none evaluated.
//
// A null expression is a key that was left out.
#ifndef TILECAST_SPEC_OPERATOR_H
#define TILECAST_SPEC_OPERATOR_H

#include "expr/expr.h"
#include "spec/tree.h"
#include "support/aliases.h"

enum { OPERATOR_VERSION = 2, MOST_COMBINATIONS = 4096 };

// The built-in sweep axis of every variant: programmatic dependent launch.
#define DEPENDENT_AXIS "dependent"
// A setting that every variant takes: `cluster_limit()` is then at most PORTABLE_CLUSTER.
#define PORTABLE_AXIS "portable_clusters"

typedef struct {
  const char *name;
  Location where;
  ConstantKind kind;
  Constants values;         // The allowed ones; none for any.
  Constant lowest, highest; // None for no bound.
  Constants defaults;       // Each is built unless the spec says otherwise; none if the spec must say.
  const Expr *derived;      // A default that follows from earlier constants.
  bool tuning_ignores;      // No variant depends on it, so kernels that differ only in it share a tuning.
  const Expr *shrunk;       // Its value where the simulator checks a spec, from all the constants at full size.
  Constant example;         // For `tilecast new`.
} ConstantRule;

typedef struct {
  const char *name;
  Location where;
  const Expr *value;
} Definition;
typedef VECTOR(Definition) Definitions;

typedef struct {
  const Expr *condition;
  const char *message;
  Location message_at;
} Requirement;

typedef struct Argument Argument;
struct Argument {
  const char *name;
  Location where;
  tilecast_kind kind;
  tilecast_role role;
  const Expr *when, *optional;
  const Argument *otherwise; // The declaration to try where `when` is false.
  const Expr *dtype;         // Null for any. The name of an argument means the same as that one's.
  StrideRule strides;
  Exprs shape; // A null axis has any size.
  bool any_rank;
  const Expr *whole_shape;   // `[E for d in range(RANK)]`, for an output of any rank.
  const Expr *default_value; // A scalar's.
};
typedef VECTOR(Argument) Arguments;

static inline bool is_scalar_kind(tilecast_kind kind) {
  return kind == TILECAST_INTEGER || kind == TILECAST_REAL;
}

typedef struct {
  const char *name;
  Location where;
  const Expr *default_value, *minimum;
  bool derived; // No shape names it, so it always has its default.
} Dimension;
typedef VECTOR(Dimension) Dimensions;

// What a step's `args` give a kernel's parameter or a callee's argument.
typedef struct {
  const char *name;
  Location where;
  ParameterKind kind; // A value, or one of the three tables over a list.
  const Expr *value, *dtype;
  bool is_view;         // `value` names a tensor that is passed with its shape and strides.
  Exprs shape, strides; // In place of the tensor's own.
  Exprs box;            // Makes the view a tensor map.
} LaunchValue;

typedef struct Operator Operator;

typedef struct {
  const Operator *op;
  Definitions constants; // From `with`. Names here and in the step's `values` have the callee's spelling.
  const Expr *variant;   // Pins the callee to one variant. Null lets it dispatch.
  Definitions settings;  // For the axes and definitions of that variant.
} Call;

// One step of a variant: a launch, or a call of another operator.
typedef struct {
  Location where; // Of `kernel` or `call`.
  const char *path, *function;
  const Expr *when, *grid[3];
  const Expr *num_warps, *num_stages, *cluster, *min_blocks, *max_registers, *dependent, *fuse;
  const Expr *list; // The list argument that the tables run over.
  Exprs chunks;     // The items in one launch: rising sizes, of which a call takes the first that holds its list.
  VECTOR(LaunchValue) values;
  const Call *call; // Null for a launch. Of the fields above, a call has `where`, `when`, `dependent` and `values`.
} Launch;
typedef VECTOR(Launch) Launches;

typedef struct {
  const char *name;
  Location where;
  const Expr *dtype;
  Exprs shape;
} WorkspacePiece;

typedef struct {
  const char *name;
  Location where;
  Exprs values; // The default first.
} SweepAxis;
typedef VECTOR(SweepAxis) SweepAxes;

typedef struct {
  const char *name;
  Location where;
  bool reference;
  const Expr *guard;
  const char *guard_text;
  Definitions definitions;
  SweepAxes sweep;
  Exprs constraints;
  VECTOR(WorkspacePiece) workspace;
  Launches launches;
} Variant;
typedef VECTOR(Variant) Variants;

// A constant, definition, argument or dimension.
typedef struct {
  const char *name;
  const char *kind; // "a constant"
  // The included file that declares it, unless the `names` of an include let every kernel and callee take it.
  const char *private_to;
} DeclaredName;

struct Operator {
  const char *name;      // Its folder's.
  const char *templates; // The folder of the shipped operators.
  const Yaml *root;
  const Yaml *examples, *compare; // Null if left out. The harness reads them.
  Strings former_axes;            // Sweep axes that stored specs may still name.
  Strings files;                  // op.yaml and what it includes.
  Aliases aliases;                // For paths and imports that lead into `templates`.
  VECTOR(ConstantRule) constants;
  Definitions definitions;
  VECTOR(Requirement) requirements;
  Arguments arguments;
  Dimensions dimensions;
  Variants variants; // In dispatch order. The reference is the last, unless it is a Python function.
  const Yaml *python_reference;
  int version;
  VECTOR(DeclaredName) names;
  size_t most_calls; // That any one variant makes, those of its callees included.
};

// Each shipped operator's name, and its folder relative to `templates`.
Aliases shipped_operators(Job *job, const char *templates);
// The entries of moved.yaml, and then the shipped operators.
Aliases template_aliases(Job *job, const char *templates);
// `name` is a shipped operator, or a folder relative to `base_folder`. Returns the folder.
const char *find_operator(Job *job, const char *name, const char *base_folder, const char *templates, Location where);
const Operator *read_operator(Job *job, const char *folder, const char *templates, Location wanted_at);

// The file that declares `name`, if only an include brings it and none lists it, or else null.
const char *private_file(const Operator *op, const char *name);

// `{torch: FILE:FUNCTION}` or `{numpy: FILE:FUNCTION}`.
typedef struct {
  const char *library, *file, *name;
  Location where;
  const char *source; // The file's text, once a subject has read it.
} PythonFunction;
// Null if the node, which may be missing, has neither key.
PythonFunction *read_python_function(Job *job, const Yaml *node);

// One launch. `more_keys` are keys that the caller reads from the same map, separated by spaces, or "".
Launch read_launch(Job *job, const Operator *op, const Yaml *node, const char *more_keys);
SweepAxes read_sweep(Job *job, const Yaml *node);
// A number, a bool or null in any of YAML's spellings, or else the text as an expression. Null for a null pointer.
const Expr *yaml_expression(Job *job, const Yaml *node);
const Expr *dtype_expression(Job *job, DType dtype, Location where);
// A required scalar.
Argument scalar_argument(Job *job, const char *name, DType dtype, Location where);
// A spec's or a default's value for a constant, checked against what the operator allows.
Constant read_constant(Job *job, const ConstantRule *rule, const Yaml *node);
void check_constant(Job *job, const ConstantRule *rule, Constant value, Location where);

// As a spec would write them.
const char *values_text(Arena *arena, Constants values);

#endif
