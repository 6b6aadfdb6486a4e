// What the parts of the op.yaml reader share.
#ifndef TILECAST_SPEC_READER_H
#define TILECAST_SPEC_READER_H

#include "spec/operator.h"

// Names are searched linearly, so each kind of declaration is limited.
enum { MOST_DECLARATIONS = 1024 };

// Fails if the operator already has a constant, definition, argument or dimension of this name.
void check_undeclared(Job *job, const Operator *op, const char *name, Location where);
// After that check, adds it to the operator's `names`.
void declare(Job *job, Operator *op, const char *name, Location where, const char *kind);
bool is_declared(const Operator *op, const char *name);
// "; did you mean 'x'?" for the nearest of those names, or "".
const char *suggest_declared(Job *job, const Operator *op, const char *name);

// `yaml_expression`, refusing a comparison of a constant with a value that it cannot have.
const Expr *read_expression(Job *job, const Operator *op, const Yaml *node);
// The same for the value of a map's key, which may be missing.
const Expr *read_key(Job *job, const Operator *op, const Yaml *map, const char *key);
Definition read_definition(Job *job, const Operator *op, YamlEntry entry);
Exprs read_expressions(Job *job, const Operator *op, const Yaml *node);
// A dtype in any spelling, or an expression.
const Expr *read_dtype_expression(Job *job, const Operator *op, const Yaml *node);

// A file that a YAML node names, relative to the node's own file.
const char *resolve_path(Job *job, const Operator *op, const char *path, Location where);

Constants read_constant_list(Job *job, const ConstantRule *rule, const Yaml *node);
void read_constant_rule(Job *job, Operator *op, YamlEntry entry);
void read_arguments(Job *job, Operator *op, YamlEntries arguments, YamlEntries dimensions);

// An operator that is being read, and those whose reading waits for it.
typedef struct OperatorReader OperatorReader;
struct OperatorReader {
  const char *templates;
  Operator *op; // Null for the outermost reader, which is a spec's or a command's.
  const OperatorReader *caller;
  VECTOR(const Operator *) loaded; // Each is read once, however many kernels or steps name it.
};

// The operator that a spec's kernel or a call names.
const Operator *load_operator(Job *job, OperatorReader *reader, const Yaml *name);
const Operator *read_operator_for(Job *job, const OperatorReader *caller, const char *folder, Location wanted_at);
// Sets the shape and the strides that the map under `args` gives a tensor.
void read_view_layout(Job *job, const Operator *op, const Yaml *node, LaunchValue *view);
void read_variants(Job *job, OperatorReader *reader);
// A step with the key `call`.
Launch read_call(Job *job, OperatorReader *reader, const Yaml *node);

#endif
