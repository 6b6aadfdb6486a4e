// Finds keys in a config, and those about routing or indexing that nothing has read.
//
// JSON goes through the YAML reader, which gives every value a place for messages and takes what people and Python
// write beyond the standard: comments, trailing commas, NaN and Infinity.
#include "init/keys.h"

#include <ctype.h>
#include <fnmatch.h>
#include <regex.h>
#include <stdlib.h>

typedef struct {
  ConfigKeys *keys;
  const Yaml *watched, *harmless, *ignored;
  StrangeKeys found;
} KeySearch;

static void blank(char *start, const char *end) {
  for (; start < end; start++)
    if (*start != '\n') *start = ' ';
}

// A string, a comment to the end of its line, or one between /* and */. A string or a comment may lack its end.
#define STRING_OR_COMMENT "\"([^\"\\]|\\\\.)*\"?|(#|//)[^\r\n]*|/\\*([^*]|\\*+[^*/])*(\\*+/)?"

// YAML knows only comments that begin with #. Spaces take the place of the others, so that positions stay.
static const Source *without_comments(Job *job, const Source *source) {
  char *text = arena_substring(job->arena, source->text, source->size);
  regex_t pattern;
  if (regcomp(&pattern, STRING_OR_COMMENT, REG_EXTENDED)) fail(job, (Location){source}, "out of memory");
  regmatch_t match = {0, (regoff_t)source->size};
  while (regexec(&pattern, text, 1, &match, REG_STARTEND) == 0) {
    char *found = text + match.rm_so;
    const char *end = text + match.rm_eo;
    bool is_unclosed = strncmp(found, "/*", 2) == 0 && strncmp(end - 2, "*/", 2) != 0;
    if (*found != '"' && !is_unclosed) blank(found, end);
    match = (regmatch_t){match.rm_eo, (regoff_t)source->size};
  }
  regfree(&pattern);
  const char *start = text + strspn(text, " \t\r\n");
  if (*start != '{') return source;
  blank(text, start); // A tab may not begin a YAML document.
  return NEW_WITH(job->arena, Source, source->path, text, source->size);
}

static void find_sections(ConfigKeys *keys, const Yaml *map, YamlList names) {
  PUSH(keys->job->arena, keys->sections, map);
  FOR_EACH (name, names) {
    const Yaml *inner = yaml_find(map, yaml_text(keys->job, *name));
    if (!inner || inner->kind != YAML_MAP) continue;
    find_sections(keys, inner, names);
    return;
  }
}

// A piece of a setting, without the spaces around it.
static Yaml *setting_node(Job *job, const Source *setting, const char *start, const char *end) {
  Yaml *piece = yaml_piece(job, setting, start, end);
  if (!*piece->text) fail(job, piece->where, "expected NAME=VALUE");
  return piece;
}

static YamlEntry parse_setting(Job *job, const char *text) {
  const Source *setting = text_source(job->arena, "--set", text);
  const char *equals = text + strcspn(text, "=");
  const Yaml *name = setting_node(job, setting, text, equals);
  Yaml *value = setting_node(job, setting, *equals ? equals + 1 : equals, text + setting->size);
  if (is_word(value, "null") || is_word(value, "none")) {
    value->kind = YAML_NULL;
    value->text = "null";
  }
  return (YamlEntry){name, value};
}

ConfigKeys read_config_keys(Job *job, const Source *source, YamlList section_names, Strings settings) {
  const Yaml *root = yaml_parse(job, without_comments(job, source));
  if (root->kind != YAML_MAP) fail(job, root->where, "expected a model's config.json, which is a JSON object");
  ConfigKeys keys = {job};
  find_sections(&keys, root, section_names);
  FOR_EACH (setting, settings)
    PUSH(job->arena, keys.settings, parse_setting(job, *setting));
  return keys;
}

// Unlike yaml_find, this tells a null value from an absent key.
static const Yaml *find_entry(YamlEntries entries, const char *name) {
  const Yaml *found = NULL;
  FOR_EACH (entry, entries) {
    if (strcasecmp(entry->key->text, name) == 0) found = entry->value;
  }
  return found;
}

const Yaml *find_setting(const ConfigKeys *keys, const char *name) {
  return find_entry(keys->settings, name);
}

static const Yaml *find_child(const Yaml *node, const char *step) {
  if (node->kind != YAML_LIST) return find_entry(node->entries, step);
  size_t index = strtoul(step, NULL, 10);
  return isdigit((unsigned char)*step) && index < node->items.count ? node->items.items[index] : NULL;
}

const Yaml *find_config_key(ConfigKeys *keys, const Yaml *section, const char *key) {
  const Yaml *setting = find_setting(keys, key);
  if (is_word(setting, "ignore")) {
    mark_understood(keys, setting);
    return NULL;
  }
  if (setting) return setting;
  Strings steps = split_text(keys->job->arena, key, ".");
  const Yaml *node = section;
  for (size_t i = 0; node && i < steps.count; i++)
    node = find_child(node, steps.items[i]);
  return node;
}

static bool is_understood(const ConfigKeys *keys, const Yaml *value) {
  FOR_EACH (each, keys->understood) {
    if (*each == value) return true;
  }
  return false;
}

void mark_understood(ConfigKeys *keys, const Yaml *value) {
  if (!is_understood(keys, value)) PUSH(keys->job->arena, keys->understood, value);
}

bool matches_any(Job *job, const char *key, const Yaml *patterns) {
  char *lower = arena_string(job->arena, key);
  for (char *each = lower; *each; each++)
    *each = (char)tolower((unsigned char)*each);
  YamlList items = yaml_items(job, patterns);
  FOR_EACH (pattern, items) {
    if (fnmatch(yaml_text(job, *pattern), lower, 0) == 0) return true;
  }
  return false;
}

static const char *watched_part(const KeySearch *search, const char *key) {
  YamlEntries parts = yaml_entries(search->keys->job, search->watched);
  FOR_EACH (part, parts) {
    if (matches_any(search->keys->job, key, part->value)) return part->key->text;
  }
  return NULL;
}

static bool is_section(const ConfigKeys *keys, const Yaml *node) {
  FOR_EACH (section, keys->sections) {
    if (*section == node) return true;
  }
  return false;
}

// A layer's own keys may be in any map or list below the top. In a section such as `moe`, whose own name is watched,
// every key is about that `section_part`.
static void search_keys(KeySearch *search, const Yaml *node, const char *section_part) {
  ConfigKeys *keys = search->keys;
  Job *job = keys->job;
  FOR_EACH (item, node->items)
    search_keys(search, *item, NULL);
  FOR_EACH (entry, node->entries) {
    const char *key = entry->key->text;
    const Yaml *setting = find_setting(keys, key);
    if (is_word(setting, "ignore")) mark_understood(keys, setting);
    bool is_replaced = is_word(setting, "ignore") || (setting && is_section(keys, node));
    if (is_replaced || entry->value->kind == YAML_NULL || is_understood(keys, entry->value)) continue;
    if (matches_any(job, key, search->harmless) || matches_any(job, key, search->ignored)) continue;
    const char *part = section_part ? section_part : watched_part(search, key);
    if (part && !is_section(keys, entry->value))
      PUSH(job->arena, search->found, (StrangeKey){part, *entry});
    else
      search_keys(search, entry->value, part);
  }
}

StrangeKeys find_strange_keys(ConfigKeys *keys, const Yaml *rules, const Yaml *ignored) {
  KeySearch search = {keys, yaml_find(rules, "watched"), yaml_find(rules, "harmless"), ignored};
  search_keys(&search, keys->sections.items[0], NULL);
  return search.found;
}

void check_settings(const ConfigKeys *keys, Strings value_names) {
  Job *job = keys->job;
  FOR_EACH (setting, keys->settings) {
    const char *name = setting->key->text;
    const Yaml *value = find_setting(keys, name);
    if (is_understood(keys, value)) continue;
    fail(job, setting->key->where, "init does not understand %s=%s%s", name, value->text,
         suggest_name(job->arena, name, value_names, "names"));
  }
}
