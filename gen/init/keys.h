// A config's keys as `--set` changes them, and which of them have been understood.
#ifndef TILECAST_INIT_KEYS_H
#define TILECAST_INIT_KEYS_H

#include "spec/tree.h"

typedef struct {
  Job *job;
  YamlList sections;    // The maps that hold the language model's keys, outermost first.
  YamlEntries settings; // From `--set`.
  YamlList understood;  // Values in the config and among the settings.
} ConfigKeys;

// A key that seems to be about a part of the model, and that no rule has understood.
typedef struct {
  const char *part;
  YamlEntry entry;
} StrangeKey;
typedef VECTOR(StrangeKey) StrangeKeys;

// Each setting is NAME=VALUE.
ConfigKeys read_config_keys(Job *job, const Source *source, YamlList section_names, Strings settings);

// The last setting of that name, or null.
const Yaml *find_setting(const ConfigKeys *keys, const char *name);
// A key's value, which may be a null node; a null pointer if it is absent or ignored. The key may be a path, as in
// quantization_config.weight_block_size.1.
const Yaml *find_config_key(ConfigKeys *keys, const Yaml *section, const char *key);
void mark_understood(ConfigKeys *keys, const Yaml *value);

// Whether the key, in any letter case, matches one of the shell patterns.
bool matches_any(Job *job, const char *key, const Yaml *patterns);
// Call these two after all values have been read. `rules` is models.yaml, and `ignored` the family's patterns.
StrangeKeys find_strange_keys(ConfigKeys *keys, const Yaml *rules, const Yaml *ignored);
void check_settings(const ConfigKeys *keys, Strings value_names);

#endif
