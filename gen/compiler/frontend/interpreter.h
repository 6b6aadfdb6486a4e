// The front end's state, and what its parts offer one another.
#ifndef TILECAST_COMPILER_FRONTEND_INTERPRETER_H
#define TILECAST_COMPILER_FRONTEND_INTERPRETER_H

#include "compiler/frontend/object.h"
#include "support/text.h"

// An argument too, whose name is null if it is positional.
typedef struct {
  const char *name;
  Object object;
} Variable;
typedef VECTOR(Variable) Variables;

struct Module {
  const char *name;
  const char *folder; // Where its submodules are, if it is a package.
  const Source *source;
  Definitions definitions;
  Variables members;     // Those evaluated so far.
  const char *builtins;  // The prefix of the built-ins that it offers.
  bool part_of_language; // Errors and line information point at its caller.
  bool missing;
};

typedef struct Interpreter Interpreter;

typedef struct {
  const Object *arguments; // One for each parameter, None if it was left out.
  Variables given;
  const char *name;
  int variant;
} Call;

typedef struct {
  const char *name;
  // Names with spaces between. "x?" may be left out, "*x" takes the other positional arguments, and "..." anything.
  const char *parameters;
  Object (*run)(Interpreter *self, const Call *call);
  int variant;
} Builtin;

struct Function {
  const char *name;
  Level level;
  Module *module;
  const Definition *definition;
  const Node *node; // Parsed on the first call.
  Variables captured;
  const Builtin *builtin;
  bool is_static; // As a method, it takes no `self`.
};

// A jump, with the variables as they were there.
typedef struct {
  Region *region;
  Op *jump;
  Variables variables;
} Edge;

// A place that several jumps may reach: the end of a branch, a loop or a call, or a loop's start.
typedef struct {
  Region *home;
  size_t start; // Where in `home` the code that it ends begins.
  int first_id; // Values made earlier are the same on every edge.
  VECTOR(Edge *) edges;
} Junction;

typedef struct Frame {
  struct Frame *caller;
  Location called_at;
  Module *module;
  Level level;
  int depth;
  Variables variables;
  Junction *returns, *breaks, *continues;
  bool initialises;     // It runs an aggregate's `__init__`.
  const char *defining; // The module-level name whose value is being found.
} Frame;

struct Interpreter {
  Builder builder;
  Arena *arena;
  Frame *frame;
  VECTOR(Module *) modules;
  Module *python; // The built-in names.
  bool reachable;
  Edge *last_edge;
  int depth;
  size_t glances, bytes_at_start;
};

#define FAIL(self, ...) fail((self)->builder.job, (self)->builder.at, __VA_ARGS__)
#define DESCRIBE(self, object) describe_object((self)->arena, object)

// module.c
Module *load_template(Interpreter *self, const char *name, const char *path, Location wanted_at);
Module *import_module(Interpreter *self, const Module *importer, const char *name);
bool find_member(Interpreter *self, Module *module, const char *name, Object *member);
void list_members(Interpreter *self, const Module *module, Strings *names);
// A name of `triton.language`, which may be written in the language, and a call of one.
Object library_member(Interpreter *self, const char *name);
Object call_library(Interpreter *self, const char *name, const Object *arguments, size_t count);

// expression.c
Object eval(Interpreter *self, const Node *node);
void set_location(Interpreter *self, Location at);
Variable *variable_named(Interpreter *self, Variables variables, const char *name);
void set_variable(Interpreter *self, const char *name, Object object);
void forget_variable(Interpreter *self, const char *name);
Variables copy_variables(Interpreter *self, Variables variables);
// The items of a tuple or of a range with known bounds.
Object items_of(Interpreter *self, Object iterable);

// format.c
Object eval_format(Interpreter *self, const Node *node);

// budget.c
// Counts against the limits on time, memory and depth.
void take_step(Interpreter *self);
// For work that is much less than a step, such as passing over a name.
enum { BYTES_A_GLANCE = 32 };
void take_glances(Interpreter *self, size_t count);
// For an operation that may read all of a string or a tuple.
Object paid_for(Interpreter *self, Object object);
Object checked_tuple(Interpreter *self, Objects items);
void extend_string(Interpreter *self, Text *text, const char *piece);

// attribute.c and subscript.c
Object get_attribute(Interpreter *self, Object object, const char *name);
bool has_attribute(Interpreter *self, Object object, const char *name);
// What the class of a named tuple has under this name, or None.
Object own_method(Object tuple, const char *name);
Object get_item(Interpreter *self, Object object, const Node *subscript);
Object with_item(Interpreter *self, Object object, const Node *subscript, Object item);

// constant.c: Python's rules, for what is known.
Object fold_binary(Interpreter *self, Operation operation, Object left, Object right);
bool expect_truth(Interpreter *self, Object object, const char *what);
int64_t expect_integer(Interpreter *self, Object object, const char *what, int64_t lowest, int64_t highest);
const char *expect_string(Interpreter *self, Object object, const char *what);
Eviction expect_l2_eviction(Interpreter *self, Object given);
Element expect_element(Interpreter *self, Object object, const char *what);
int expect_axis(Interpreter *self, Object object, int rank);
// A tuple of sizes, or a tuple that holds just that tuple.
Shape expect_sizes(Interpreter *self, Object object); // Without the rules of `checked_shape`.
Shape expect_shape(Interpreter *self, Object object);
Shape checked_shape(Interpreter *self, Shape shape);

// typing.c: Triton's rules, for values.
Value *to_value(Interpreter *self, Object object);
// Gives a number, or each number in a tuple, its own type, as Triton does with what is returned or assigned.
Object with_own_types(Interpreter *self, Object object);
// False for an integer that is known and out of the element's range.
bool fits_element(Object object, Element element);
// A value with these elements, through a cast if need be.
Value *to_element(Interpreter *self, Object object, Element element);
Value *to_condition(Interpreter *self, Object object);
Value *broadcast_to(Interpreter *self, Value *value, Shape shape);
bool common_shape(Shape first, Shape second, Shape *common);
void broadcast_together(Interpreter *self, Value **values, size_t count);
bool common_element(Interpreter *self, Object first, Object second, Element *common);
Element expect_common_element(Interpreter *self, Object first, Object second);
// Brings two operands to one type and shape.
void promote(Interpreter *self, Object first, Object second, Value *values[2]);
// Of two operands with one type and shape. It fuses products with sums where the launch asks for that.
Value *build_arithmetic(Interpreter *self, OpCode code, Value *values[2]);
Object binary_operation(Interpreter *self, Operation operation, Object left, Object right);
Object unary_operation(Interpreter *self, Operation operation, Object operand);

// call.c
Object call_object(Interpreter *self, Object callee, Variables arguments);
Object call_with(Interpreter *self, Object callee, const Object *arguments, size_t count);
// From thread code: the threads' register tiles are the rows of the function's tiles, and likewise for its result.
Object run_as_tiles(Interpreter *self, Object function, Object arguments);
Nodes parameters_of(Interpreter *self, Function *function);
Frame *enter_frame(Interpreter *self, Module *module, Level level);
void leave_frame(Interpreter *self);
void return_object(Interpreter *self, Object result);

// statement.c and loop.c
bool is_constexpr_annotation(const Node *annotation);
void execute_all(Interpreter *self, Nodes statements);
void assign(Interpreter *self, const Node *target, Object object, bool keep_known);
void execute_loop(Interpreter *self, const Node *loop);
void assert_at_run_time(Interpreter *self, Object condition, const char *message);

// builtins.c
const Builtin *find_builtin(const char *prefix, const char *name);
void list_builtins(Arena *arena, const char *prefix, Strings *names);
void require_thread_level(Interpreter *self, const char *name);
extern const Builtin PYTHON_BUILTINS[], SHAPE_BUILTINS[], VALUE_BUILTINS[], MEMORY_BUILTINS[], COLLECTIVE_BUILTINS[],
    DOT_BUILTINS[], PTX_BUILTINS[], GROUP_BUILTINS[], PARTITION_BUILTINS[], DESCRIPTOR_BUILTINS[], CLASS_BUILTINS[];

// builtin_class.c
// The class of an aggregate or a named tuple is a method of a tuple that holds its defaults.
static inline bool is_class(Object object) {
  return object.kind == OBJECT_FUNCTION && object.self && object.self->kind == OBJECT_TUPLE && object.self->fields &&
         object.function->builtin;
}
static inline bool is_aggregate(Object object) {
  return field_index(object, "_aggregate") >= 0;
}
bool is_of_class(Object object, Object kind);
Object define_aggregate(Interpreter *self, Module *module, const Definition *definition);
Object with_field(Interpreter *self, Object record, const char *name, Object value);

// builtin_group.c
void require_tile_level(Interpreter *self, const char *name);
bool is_shared_tile_object(Object object);
Value *read_shared_tile(Interpreter *self, Object tile);

// builtin_partition.c
// Fails if the kernel does anything after its partitions.
void require_partitions_last(Interpreter *self);

// read_only.c
void refuse_constant_writes(Job *job, const Kernel *kernel);

#endif
