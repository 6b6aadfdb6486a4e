// A YAML document as a tree in which every node knows its place, and typed readers that fail at that place.
//
// Aliases and merge keys are already resolved, and duplicate keys refused. A scalar stays text until a reader asks for
// a type, so `256`, "256" and `256.0` are the same integer. Keys match exactly first, then regardless of letter case.
#ifndef TILECAST_SPEC_TREE_H
#define TILECAST_SPEC_TREE_H

#include "support/constant.h"
#include "support/job.h"
#include "support/text.h"

enum {
  YAML_MOST_BYTES = 4 << 20,
  YAML_MOST_DEPTH = 64,
  YAML_MOST_NODES = 1000000, // With each alias counted as a copy of what it names.
};

typedef enum { YAML_NULL, YAML_TEXT, YAML_LIST, YAML_MAP } YamlKind;

typedef struct Yaml Yaml;
typedef VECTOR(const Yaml *) YamlList;
typedef struct {
  const Yaml *key, *value; // A key always has text.
} YamlEntry;
typedef VECTOR(YamlEntry) YamlEntries;

struct Yaml {
  YamlKind kind;
  Location where;
  const char *text; // Of a scalar, a null one too.
  bool quoted;
  YamlList items;
  YamlEntries entries; // In the order written.
};

// A file as UTF-8 without a byte-order mark. It may be stored as UTF-16.
const Source *read_text_file(Job *job, const char *path, Location wanted_at);
const Source *decode_text(Job *job, const Source *stored);

// The one document of a text. An empty text is a null node.
const Yaml *yaml_parse(Job *job, const Source *source);
const Yaml *yaml_read(Job *job, const char *path, Location wanted_at);

// A piece of a source of one line, such as an option's value, as a scalar without the spaces around it.
Yaml *yaml_piece(Job *job, const Source *source, const char *start, const char *end);

// One line of YAML that parses to an equal tree.
const char *yaml_format(Arena *arena, const Yaml *node);
// `text` as a YAML scalar, in quotes if it needs them.
const char *yaml_quote(Arena *arena, const char *text);

// A key's value, or a null pointer if `map` is missing or no map, or the key is absent or has a null value.
const Yaml *yaml_find(const Yaml *map, const char *key);
// The entry with exactly this key, or null.
YamlEntry *yaml_entry(YamlEntries entries, const char *key);
// `what` names the map in messages, as in "a variant".
const Yaml *yaml_need(Job *job, const Yaml *map, const char *key, const char *what);
// Fails unless `map` is a map whose keys are all among `keys`, which are separated by spaces.
void yaml_check_keys(Job *job, const Yaml *map, const char *what, const char *keys);

// A missing or null node has no entries and no items. Anything else that is no list counts as a list of one.
YamlEntries yaml_entries(Job *job, const Yaml *map);
YamlList yaml_items(Job *job, const Yaml *node);

// In any letter case. The node may be missing.
bool is_word(const Yaml *node, const char *word);
const char *yaml_text(Job *job, const Yaml *node);
// Letters, digits and underscores, with no digit first.
const char *yaml_name(Job *job, const Yaml *node);
int64_t yaml_integer(Job *job, const Yaml *node, int64_t lowest, int64_t highest);
double yaml_real(Job *job, const Yaml *node);
bool yaml_bool(Job *job, const Yaml *node);
DType yaml_dtype(Job *job, const Yaml *node);
// The position of the node's text among `choices`, which are separated by spaces.
int yaml_choice(Job *job, const Yaml *node, const char *choices);

// The value as a given kind. With CONSTANT_NONE it is what it looks like: None, a bool, a number or else a string.
Constant yaml_constant(Job *job, const Yaml *node, ConstantKind kind);

void check_count(Job *job, size_t count, size_t limit, const char *plural, Location where);
// Fails if the key `version` is past `newest`. Call it first, since a newer format may have other keys.
void check_version(Job *job, const Yaml *root, int newest);

// Where the text of a scalar begins, past any opening quote.
Location yaml_text_location(const Yaml *node);

// The position of `name` in `names`, exactly or else regardless of letter case. It is -1 if the name is not there, or
// if several other spellings are.
static inline int find_name(Strings names, const char *name) {
  for (size_t i = 0; i < names.count; i++)
    if (same_text(names.items[i], name)) return (int)i;
  int found = -1;
  for (size_t i = 0; i < names.count; i++) {
    if (strcasecmp(names.items[i], name) != 0) continue;
    if (found < 0) found = (int)i;
    if (!same_text(names.items[found], names.items[i])) return -1;
  }
  return found;
}

// Ends a message about an unknown name: the nearest of `names`, or else all of them, called `plural`.
const char *suggest_name(Arena *arena, const char *name, Strings names, const char *plural);
// The spelling that `name` has among `names`. If it has none, this fails with "OWNER has no NOUN 'name'".
const char *match_name(Job *job, const char *name, Location where, Strings names, const char *owner, const char *noun);

#endif
