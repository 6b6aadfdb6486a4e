// Which entries of families.yaml a config belongs to.
#ifndef TILECAST_INIT_FAMILY_H
#define TILECAST_INIT_FAMILY_H

#include "init/keys.h"

typedef struct {
  const Yaml *rules;  // Null for an unknown family.
  const char *reason; // As in "model_type mixtral".
} Family;

// transformers goes by `model_type` and the engines by `architectures`, so a config may name two families.
typedef struct {
  Family first, second;
} Families;

Families find_families(ConfigKeys *keys, YamlList families);

#endif
