// The values that models.yaml asks of a config, and where each came from.
#ifndef TILECAST_INIT_CONFIG_H
#define TILECAST_INIT_CONFIG_H

#include "init/keys.h"
#include "spec/operator.h"

typedef struct {
  const char *name;
  Constant value;       // None if nothing settles it.
  bool is_list;         // A string of several values, with commas between them.
  Location where;       // In the config or a setting.
  const char *key;      // The usual one, for a message; null if no key spells it.
  const char *origin;   // For a comment: a key, or what stands in for one.
  const char *conflict; // Why the value cannot be trusted, and what settles it; or null.
} ModelValue;

typedef struct {
  const Source *source;
  const char *model_type; // The outermost; null if there is none.
  bool known;             // It belongs to a family.
  VECTOR(ModelValue) values;
  ExprScope scope;
  StrangeKeys strange_keys;
} ModelConfig;

// `rules` is models.yaml, `families` the list in families.yaml, and each setting NAME=VALUE.
ModelConfig read_config(Job *job, const Source *source, const Yaml *rules, YamlList families, Strings settings);
// Null unless the expression is just a value's name.
const ModelValue *named_value(const ModelConfig *config, const Expr *expression);
// That of the first value in the expression that has one, or null.
const char *find_conflict(const ModelConfig *config, const Expr *expression);

#endif
