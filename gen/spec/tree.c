// Builds the located tree from libyaml's events.
#include "spec/tree.h"

#include "support/file.h"
#include "support/names.h"
#include "support/text.h"

#include <ctype.h>
#include <iconv.h>
#include <jansson.h>
#include <yaml.h>

// What a node amounts to once its aliases are copied out.
typedef struct {
  size_t nodes, bytes;
  int depth;
} Weight;

typedef struct {
  const Yaml *node;
  Weight weight;
} Anchor;

typedef struct {
  Job *job;
  const Source *source;
  NameTable anchors; // A later one replaces an earlier one of its name.
  yaml_parser_t parser;
  yaml_event_t event;
  Weight total; // So far; its depth is the deepest level reached in the node being read.
} Reader;

// The place of a byte offset, with columns in characters.
static Location locate_offset(const Source *source, size_t offset) {
  Location where = {source, 1, 1};
  for (size_t i = 0; i < offset && i < source->size; i++) {
    if (source->text[i] == '\n') {
      where.line++;
      where.column = 1;
    } else if ((source->text[i] & 0xC0) != 0x80)
      where.column++;
  }
  return where;
}

static const Source *convert_utf16(Job *job, const Source *stored) {
  size_t left = stored->size, capacity = 2 * left, room = capacity;
  char *text = arena_allocate(job->arena, capacity + 1, 1);
  char *from = (char *)stored->text;
  char *to = text;
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  bool converted = converter != (iconv_t)-1 && iconv(converter, &from, &left, &to, &room) != (size_t)-1;
  if (converter != (iconv_t)-1) iconv_close(converter);
  if (!converted) fail(job, (Location){stored}, "cannot decode this file as UTF-16; save it as UTF-8");
  return NEW_WITH(job->arena, Source, stored->path, text, capacity - room);
}

const Source *decode_text(Job *job, const Source *stored) {
  static const char MARK[] = "\xEF\xBB\xBF";
  if (after_prefix(stored->text, "\xFF\xFE") || after_prefix(stored->text, "\xFE\xFF"))
    stored = convert_utf16(job, stored);
  Source text = *stored;
  while (after_prefix(text.text, MARK)) {
    text.text += strlen(MARK);
    text.size -= strlen(MARK);
  }
  return arena_copy(job->arena, &text, sizeof text);
}

const Source *read_text_file(Job *job, const char *path, Location wanted_at) {
  return decode_text(job, read_source(job, path, YAML_MOST_BYTES, wanted_at));
}

static Location locate(const Reader *reader, yaml_mark_t mark) {
  return (Location){reader->source, (int)mark.line + 1, (int)mark.column + 1};
}

static _Noreturn void fail_syntax(Reader *reader) {
  const yaml_parser_t *parser = &reader->parser;
  const char *problem = parser->problem ? parser->problem : "out of memory";
  if (parser->error == YAML_READER_ERROR)
    fail(reader->job, locate_offset(reader->source, parser->problem_offset),
         "%s; the file must be text in UTF-8, or in UTF-16 with a byte-order mark", problem);
  const char *odd_space = strstr(reader->source->text, ":\u00A0");
  if (odd_space)
    fail(reader->job, locate_offset(reader->source, (size_t)(odd_space + 1 - reader->source->text)),
         "this is a no-break space, where YAML needs an ordinary one");
  Location where = locate(reader, parser->problem_mark);
  if (strstr(problem, "cannot start any token") || strstr(problem, "tab"))
    fail(reader->job, where, "%s (YAML is indented with spaces, not tabs; quote text that begins with @, ` or %%)",
         problem);
  if (!parser->context) fail(reader->job, where, "%s", problem);
  fail(reader->job, where, "%s %s that begins on line %zu", problem, parser->context, parser->context_mark.line + 1);
}

static void advance(Reader *reader) {
  yaml_event_delete(&reader->event);
  if (!yaml_parser_parse(&reader->parser, &reader->event)) fail_syntax(reader);
}

static void weigh(Reader *reader, Location where, Weight weight, int depth) {
  enum { MOST_TEXT = 4 * YAML_MOST_BYTES };
  Weight *total = &reader->total;
  total->nodes += weight.nodes;
  total->bytes += weight.bytes;
  if (depth + weight.depth > total->depth) total->depth = depth + weight.depth;
  if (total->depth > YAML_MOST_DEPTH) fail(reader->job, where, "nested deeper than the limit of %d", YAML_MOST_DEPTH);
  if (total->nodes > YAML_MOST_NODES || total->bytes > MOST_TEXT)
    fail(reader->job, where, "over the limit of %d values or %d bytes of text, counting what aliases repeat",
         YAML_MOST_NODES, MOST_TEXT);
}

static const Yaml *read_alias(Reader *reader, int depth) {
  Location where = locate(reader, reader->event.start_mark);
  const char *name = arena_string(reader->job->arena, (const char *)reader->event.data.alias.anchor);
  const Anchor *anchor = *name_slot(reader->job, &reader->anchors, name);
  if (!anchor) fail(reader->job, where, "no complete value before this has the anchor &%s", name);
  weigh(reader, where, anchor->weight, depth);
  return anchor->node;
}

static void read_scalar(Reader *reader, Yaml *node) {
  const char *text = (const char *)reader->event.data.scalar.value;
  size_t length = reader->event.data.scalar.length;
  if (strlen(text) != length) fail(reader->job, node->where, "text cannot hold a zero byte");
  node->text = arena_string(reader->job->arena, text);
  node->quoted = reader->event.data.scalar.style != YAML_PLAIN_SCALAR_STYLE;
  bool is_null = !node->quoted && (!length || same_text(text, "~") || strcasecmp(text, "null") == 0);
  node->kind = is_null ? YAML_NULL : YAML_TEXT;
  weigh(reader, node->where, (Weight){.bytes = length}, 0);
}

// A key that the map has already is a mistake, unless the entry is a merged one, which then gives way.
static void add_entry(Job *job, Yaml *map, NameTable *keys, YamlEntry entry, bool is_merged) {
  void **slot = name_slot(job, keys, entry.key->text);
  const Yaml *earlier = *slot;
  if (earlier && is_merged) return;
  if (earlier)
    fail(job, entry.key->where, "duplicate key '%s'; it is also on line %d", earlier->text, earlier->where.line);
  *slot = (void *)entry.key;
  PUSH(job->arena, map->entries, entry);
}

// Between braces, YAML takes whatever follows a comma and has no ": " for a key without a value.
static void check_lone_key(Job *job, const Yaml *key) {
  if (isdigit((unsigned char)key->text[0]) || strchr(key->text, ')'))
    fail(job, key->where,
         "between braces a comma ends the value; write numbers without one, and put text with a comma in quotes");
  if (strpbrk(key->text, ":="))
    fail(job, key->where, "expected 'name: value', with a colon and a space, not '%s'", key->text);
}

static const Yaml *read_node(Reader *reader, int depth);

static void read_map(Reader *reader, Yaml *map, int depth) {
  Job *job = reader->job;
  NameTable *keys = NEW(job->arena, NameTable);
  YamlList merged = {0};
  bool in_braces = reader->event.data.mapping_start.style == YAML_FLOW_MAPPING_STYLE;
  for (advance(reader); reader->event.type != YAML_MAPPING_END_EVENT; advance(reader)) {
    const Yaml *key = read_node(reader, depth + 1);
    if (!key->text) fail(job, key->where, "a key must be plain text");
    advance(reader);
    const Yaml *value = read_node(reader, depth + 1);
    if (in_braces && !key->quoted && value->kind == YAML_NULL && !*value->text) check_lone_key(job, key);
    if (key->quoted || !same_text(key->text, "<<"))
      add_entry(job, map, keys, (YamlEntry){key, value}, false);
    else
      PUSH_ALL(job->arena, merged, yaml_items(job, value));
  }
  FOR_EACH (part, merged) {
    YamlEntries entries = yaml_entries(job, *part);
    FOR_EACH (entry, entries)
      add_entry(job, map, keys, *entry, true);
  }
}

static void read_list(Reader *reader, Yaml *list, int depth) {
  for (advance(reader); reader->event.type != YAML_SEQUENCE_END_EVENT; advance(reader))
    PUSH(reader->job->arena, list->items, read_node(reader, depth + 1));
}

static const char *anchor_name(Reader *reader) {
  const yaml_event_t *event = &reader->event;
  const yaml_char_t *name;
  switch (event->type) {
  case YAML_SCALAR_EVENT: name = event->data.scalar.anchor; break;
  case YAML_MAPPING_START_EVENT: name = event->data.mapping_start.anchor; break;
  default: name = event->data.sequence_start.anchor;
  }
  return name ? arena_string(reader->job->arena, (const char *)name) : NULL;
}

// Starts at the node's first event and ends at its last.
static const Yaml *read_node(Reader *reader, int depth) {
  yaml_event_type_t type = reader->event.type;
  if (type == YAML_ALIAS_EVENT) return read_alias(reader, depth);
  Yaml *node = NEW_WITH(reader->job->arena, Yaml, type == YAML_MAPPING_START_EVENT ? YAML_MAP : YAML_LIST,
                        locate(reader, reader->event.start_mark));
  const char *anchor = anchor_name(reader);
  Weight before = reader->total, *total = &reader->total;
  total->depth = 0;
  weigh(reader, node->where, (Weight){.nodes = 1}, depth);
  if (type == YAML_SCALAR_EVENT)
    read_scalar(reader, node);
  else if (type == YAML_MAPPING_START_EVENT)
    read_map(reader, node, depth);
  else
    read_list(reader, node, depth);
  Weight weight = {total->nodes - before.nodes, total->bytes - before.bytes, total->depth - depth};
  if (anchor) *name_slot(reader->job, &reader->anchors, anchor) = NEW_WITH(reader->job->arena, Anchor, node, weight);
  if (before.depth > total->depth) total->depth = before.depth;
  return node;
}

// JSON writes a character past U+FFFF as two escapes, \uD83D\uDE00, which YAML refuses. jansson decodes those.
static const Source *join_surrogates(Job *job, const Source *source) {
  enum { PAIR_LENGTH = 12 };
  if (source->text[strspn(source->text, " \r\n")] != '{' || !strstr(source->text, "\\u")) return source;
  Text text = {job->arena};
  for (const char *each = source->text, *end = each + source->size; each < end;) {
    bool starts_pair = strncasecmp(each, "\\ud", 3) == 0 && each[3] >= '8';
    json_t *pair =
        starts_pair ? json_loads(arena_format(job->arena, "\"%.*s\"", PAIR_LENGTH, each), JSON_DECODE_ANY, NULL) : NULL;
    size_t length = each[0] == '\\' && each[1] ? 2 : 1;
    if (pair)
      text_append(&text, json_string_value(pair));
    else
      text_write(&text, each, length);
    each += pair ? PAIR_LENGTH : length;
    json_decref(pair);
  }
  return NEW_WITH(job->arena, Source, source->path, text.data, text.size);
}

static void release_reader(void *data) {
  Reader *reader = data;
  yaml_event_delete(&reader->event);
  yaml_parser_delete(&reader->parser);
}

const Yaml *yaml_parse(Job *job, const Source *source) {
  source = join_surrogates(job, source);
  Reader *reader = NEW_WITH(job->arena, Reader, job, source);
  if (!yaml_parser_initialize(&reader->parser)) fail(job, (Location){source}, "out of memory");
  arena_defer(job->arena, release_reader, reader);
  yaml_parser_set_input_string(&reader->parser, (const unsigned char *)source->text, source->size);
  yaml_parser_set_encoding(&reader->parser, YAML_UTF8_ENCODING);
  const Yaml *root = NEW_WITH(job->arena, Yaml, YAML_NULL, {source}, "");
  for (advance(reader); reader->event.type != YAML_STREAM_END_EVENT; advance(reader)) {
    if (reader->event.type != YAML_DOCUMENT_START_EVENT) continue;
    advance(reader);
    const Yaml *document = read_node(reader, 0);
    if (document->kind == YAML_NULL) continue;
    if (root->kind != YAML_NULL) fail(job, document->where, "a second YAML document; the file must hold one");
    root = document;
  }
  release_reader(reader); // Harmless a second time, when the arena goes.
  return root;
}

const Yaml *yaml_read(Job *job, const char *path, Location wanted_at) {
  return yaml_parse(job, read_text_file(job, path, wanted_at));
}
