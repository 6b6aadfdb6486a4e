// The values that models.yaml asks of a config, and where each came from.
#ifndef TILECAST_INIT_CONFIG_H
#define TILECAST_INIT_CONFIG_H

#include "spec/operator.h"

typedef struct {
  const char *name;
  Constant value;     // None if nothing gives it.
  Location where;     // In the config.
  const char *keys;   // Those that could give it, for a message.
  const char *origin; // For a comment: a key, or what stands in for one.
  const char *doubt;  // What the user should check, if anything.
} ModelValue;

typedef struct {
  const Source *source;
  const char *model_type; // The outermost; null if there is none.
  bool known;             // A family lists it, or the type of one of its sections.
  VECTOR(ModelValue) values;
  ExprScope scope;
} ModelConfig;

ModelConfig read_config(Job *job, const Source *source, const Yaml *rules);
// Null unless the expression is just a value's name.
const ModelValue *named_value(const ModelConfig *config, const Expr *expression);

#endif
