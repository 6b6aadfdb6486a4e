// Reading keys and typed values out of the YAML tree.
#include "spec/tree.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static _Noreturn void fail_expected(Job *job, const Yaml *node, const char *expected) {
  if (node->kind == YAML_TEXT) fail(job, node->where, "expected %s, not '%s'", expected, node->text);
  static const char *const KINDS[] = {[YAML_NULL] = "an empty value", [YAML_LIST] = "a list", [YAML_MAP] = "a map"};
  fail(job, node->where, "expected %s, not %s", expected, KINDS[node->kind]);
}

const Yaml *yaml_find(const Yaml *map, const char *key) {
  if (!map) return NULL;
  const Yaml *found = NULL;
  FOR_EACH (entry, map->entries) {
    if (same_text(entry->key->text, key) || (!found && strcasecmp(entry->key->text, key) == 0)) found = entry->value;
  }
  return found && found->kind != YAML_NULL ? found : NULL;
}

YamlEntry *yaml_entry(YamlEntries entries, const char *key) {
  FOR_EACH (entry, entries)
    if (same_text(entry->key->text, key)) return entry;
  return NULL;
}

const Yaml *yaml_need(Job *job, const Yaml *map, const char *key, const char *what) {
  const Yaml *value = yaml_find(map, key);
  if (!value) fail(job, map->where, "%s needs '%s'", what, key);
  return value;
}

const char *suggest_name(Arena *arena, const char *name, Strings names, const char *plural) {
  const char *nearest = did_you_mean(arena, name, names);
  if (*nearest) return nearest;
  if (!names.count) return arena_format(arena, "; there are no %s", plural);
  return arena_format(arena, "; the %s are %s", plural, join_text(arena, names, ", "));
}

const char *match_name(Job *job, const char *name, Location where, Strings names, const char *owner, const char *noun) {
  int index = find_name(names, name);
  if (index < 0)
    fail(job, where, "%s has no %s '%s'%s", owner, noun, name, suggest_name(job->arena, name, names, "choices"));
  return names.items[index];
}

void yaml_check_keys(Job *job, const Yaml *map, const char *what, const char *keys) {
  Strings known = split_text(job->arena, keys, " ");
  if (map->kind != YAML_MAP)
    fail_expected(job, map,
                  arena_format(job->arena, "%s, a map with keys among %s", what, join_text(job->arena, known, ", ")));
  const Yaml **seen = NEW_ARRAY(job->arena, const Yaml *, known.count);
  FOR_EACH (entry, map->entries) {
    const Yaml *key = entry->key;
    int index = find_name(known, key->text);
    if (index < 0)
      fail(job, key->where, "unknown key '%s' in %s%s", key->text, what,
           suggest_name(job->arena, key->text, known, "keys"));
    if (seen[index])
      fail(job, key->where, "duplicate key '%s'; it is also on line %d", key->text, seen[index]->where.line);
    seen[index] = key;
  }
}

YamlEntries yaml_entries(Job *job, const Yaml *map) {
  if (!map || map->kind == YAML_NULL) return (YamlEntries){0};
  if (map->kind != YAML_MAP) fail_expected(job, map, "a map of 'name: value'");
  return map->entries;
}

YamlList yaml_items(Job *job, const Yaml *node) {
  if (node && node->kind == YAML_LIST) return node->items;
  YamlList items = {0};
  if (node && node->kind != YAML_NULL) PUSH(job->arena, items, node);
  return items;
}

bool is_word(const Yaml *node, const char *word) {
  return node && node->kind == YAML_TEXT && strcasecmp(node->text, word) == 0;
}

const char *yaml_text(Job *job, const Yaml *node) {
  if (node->kind != YAML_TEXT) fail_expected(job, node, "text");
  return node->text;
}

const char *yaml_name(Job *job, const Yaml *node) {
  enum { LONGEST_NAME = 100 };
  const char *end = node->kind == YAML_TEXT ? node->text : "";
  while (isalnum((unsigned char)*end) || *end == '_')
    end++;
  if (node->kind != YAML_TEXT || *end || end == node->text || isdigit((unsigned char)node->text[0]))
    fail_expected(job, node, "a name of letters, digits and underscores that does not begin with a digit");
  if (end - node->text > LONGEST_NAME) fail(job, node->where, "a name has at most %d characters", LONGEST_NAME);
  return node->text;
}

static const char *trim(Arena *arena, const char **start, const char *end) {
  while (*start < end && isspace((unsigned char)**start))
    ++*start;
  while (*start < end && isspace((unsigned char)end[-1]))
    end--;
  return arena_substring(arena, *start, (size_t)(end - *start));
}

static const char *trimmed(Arena *arena, const Yaml *node) {
  const char *text = node->kind == YAML_TEXT ? node->text : "";
  return trim(arena, &text, text + strlen(text));
}

// YAML and Python both allow 131_072.
static const char *without_digit_separators(Arena *arena, const char *text) {
  char *digits = arena_string(arena, text);
  char *end = digits;
  for (const char *each = text; *each; each++)
    if (*each != '_' || each == text || !isdigit((unsigned char)each[-1]) || !isdigit((unsigned char)each[1]))
      *end++ = *each;
  *end = '\0';
  return digits;
}

// An integer where the text is written as one, else a float, else None.
static Constant parse_number(Job *job, const Yaml *node) {
  const char *text = without_digit_separators(job->arena, trimmed(job->arena, node));
  const char *digits = text + (*text == '-' || *text == '+');
  // YAML 1.1 reads 010 as 8 and YAML 1.2 as 10, and in [1,024] it is the end of another number.
  if (digits[0] == '0' && digits[1] && !digits[strspn(digits, "0123456789")])
    fail(job, node->where, "'%s' is ambiguous; write a number without leading zeros or commas", node->text);
  if (strcasecmp(digits, ".inf") == 0) return real_constant(*text == '-' ? -INFINITY : INFINITY);
  if (strcasecmp(digits, ".nan") == 0) return real_constant(NAN);
  char *end = NULL;
  errno = 0;
  int64_t integer = strtoll(text, &end, strncasecmp(digits, "0x", 2) == 0 ? 16 : 10);
  if (*text && !*end && !errno) return integer_constant(integer);
  errno = 0;
  double real = strtod(text, &end);
  if (*text && !*end && !(errno && isinf(real))) return real_constant(real);
  return (Constant){CONSTANT_NONE};
}

int64_t yaml_integer(Job *job, const Yaml *node, int64_t lowest, int64_t highest) {
  const double exact_below = 0x1p53;
  Constant number = parse_number(job, node);
  if (number.kind == CONSTANT_FLOAT && fabs(number.real) < exact_below && number.real == floor(number.real))
    number = integer_constant((int64_t)number.real);
  if (number.kind == CONSTANT_INTEGER && number.integer >= lowest && number.integer <= highest) return number.integer;
  if (lowest == INT64_MIN && highest == INT64_MAX) fail_expected(job, node, "a whole number that fits 64 bits");
  if (highest == INT64_MAX)
    fail_expected(job, node, arena_format(job->arena, "a whole number from %" PRId64 " up", lowest));
  fail_expected(job, node, arena_format(job->arena, "a whole number from %" PRId64 " to %" PRId64, lowest, highest));
}

double yaml_real(Job *job, const Yaml *node) {
  Constant number = parse_number(job, node);
  if (number.kind == CONSTANT_NONE) fail_expected(job, node, "a number");
  return constant_as_real(number);
}

// 1 for true, 0 for false, or -1.
static int parse_bool(Arena *arena, const Yaml *node, const char *words) {
  int index = find_name(split_text(arena, words, " "), trimmed(arena, node));
  return index < 0 ? -1 : index % 2;
}

bool yaml_bool(Job *job, const Yaml *node) {
  int value = parse_bool(job->arena, node, "false true no yes off on 0 1");
  if (value < 0) fail_expected(job, node, "true or false");
  return value;
}

DType yaml_dtype(Job *job, const Yaml *node) {
  DType dtype = 0;
  if (node->kind != YAML_TEXT) fail_expected(job, node, "a dtype");
  if (dtype_parse(trimmed(job->arena, node), &dtype)) return dtype;
  Strings names = {0};
  for (dtype = 0; dtype < DTYPE_COUNT; dtype++)
    PUSH(job->arena, names, dtype_name(dtype));
  fail(job, node->where, "unknown dtype '%s'; the dtypes are %s", node->text, join_text(job->arena, names, ", "));
}

int yaml_choice(Job *job, const Yaml *node, const char *choices) {
  Strings names = split_text(job->arena, choices, " ");
  int index = find_name(names, trimmed(job->arena, node));
  if (index >= 0) return index;
  const char *expected = arena_format(job->arena, "one of %s", join_text(job->arena, names, ", "));
  if (node->kind != YAML_TEXT) fail_expected(job, node, expected);
  fail(job, node->where, "expected %s, not '%s'%s", expected, node->text, did_you_mean(job->arena, node->text, names));
}

static Constant inferred_constant(Job *job, const Yaml *node) {
  if (node->kind == YAML_NULL) return (Constant){CONSTANT_NONE};
  if (node->kind != YAML_TEXT) fail_expected(job, node, "a single value");
  int truth = parse_bool(job->arena, node, "false true no yes");
  if (truth >= 0) return bool_constant(truth);
  Constant number = parse_number(job, node);
  return number.kind != CONSTANT_NONE ? number : (Constant){CONSTANT_STRING, .string = node->text};
}

Constant yaml_constant(Job *job, const Yaml *node, ConstantKind kind) {
  switch (kind) {
  case CONSTANT_BOOL: return bool_constant(yaml_bool(job, node));
  case CONSTANT_INTEGER: return integer_constant(yaml_integer(job, node, INT64_MIN, INT64_MAX));
  case CONSTANT_FLOAT: return real_constant(yaml_real(job, node));
  case CONSTANT_STRING: return (Constant){kind, .string = yaml_text(job, node)};
  case CONSTANT_DTYPE: return (Constant){kind, .dtype = yaml_dtype(job, node)};
  default: return inferred_constant(job, node);
  }
}

Yaml *yaml_piece(Job *job, const Source *source, const char *start, const char *end) {
  const char *text = trim(job->arena, &start, end);
  return NEW_WITH(job->arena, Yaml, YAML_TEXT, {source, 1, 1 + (int)(start - source->text)}, text);
}

Location yaml_text_location(const Yaml *node) {
  Location where = node->where;
  where.column += node->quoted;
  return where;
}

void check_count(Job *job, size_t count, size_t limit, const char *plural, Location where) {
  if (count > limit) fail(job, where, "more %s than the limit of %zu", plural, limit);
}

void check_version(Job *job, const Yaml *root, int newest) {
  const Yaml *node = yaml_find(root, "version");
  int64_t version = node ? yaml_integer(job, node, 1, INT64_MAX) : 1;
  if (node && version > newest)
    fail(job, node->where, "this file has format version %" PRId64 ", but tilecast %s reads up to %d; upgrade tilecast",
         version, TILECAST_VERSION, newest);
}
