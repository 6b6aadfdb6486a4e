// Writes a YAML tree, or a text, as one line that parses back to the same.
#include "spec/tree.h"

#include <ctype.h>

// The code point at `text` if YAML reads it as a line break or refuses it raw, else 0. Sets its length in bytes.
// UTF-8 spreads U+2028 over E2 80 A8: the low four bits of the first byte, and the low six of each other.
static unsigned unprintable_character(const unsigned char *text, int *length) {
  *length = text[0] == 0xC2 ? 2 : 3;
  if (text[0] < 0x80) *length = 1;
  if (text[0] < ' ' || text[0] == 0x7F) return text[0];
  if (text[0] == 0xC2 && text[1] >= 0x80 && text[1] < 0xA0) return text[1];
  if ((text[0] & 0xF0) != 0xE0 || !text[1] || !text[2]) return 0;
  unsigned code = (text[0] & 0x0FU) << 12 | (text[1] & 0x3FU) << 6 | (text[2] & 0x3FU);
  return code == 0x2028 || code == 0x2029 || code == 0xFEFF || code >= 0xFFFE ? code : 0;
}

static const char *quoted_text(Arena *arena, const char *string) {
  Text text = {arena};
  while (*string) {
    int length = 0;
    unsigned code = unprintable_character((const unsigned char *)string, &length);
    if (code)
      text_format(&text, "\\u%04X", code);
    else if (*string == '"' || *string == '\\')
      text_format(&text, "\\%c", *string);
    else
      text_write(&text, string, 1);
    string += code ? length : 1;
  }
  return arena_format(arena, "\"%s\"", text_string(&text));
}

static bool can_stand_plain(const char *string) {
  for (const char *each = string; *each; each++)
    if (!isalnum((unsigned char)*each) && !strchr("_./+-", *each)) return false;
  size_t marks = strspn(string, "-.");
  return string[marks] && marks < 3 && strcasecmp(string, "null") != 0;
}

const char *yaml_quote(Arena *arena, const char *text) {
  return can_stand_plain(text) ? text : quoted_text(arena, text);
}

static const char *scalar_text(Arena *arena, const Yaml *node) {
  return node->quoted ? quoted_text(arena, node->text) : yaml_quote(arena, node->text);
}

const char *yaml_format(Arena *arena, const Yaml *node) {
  enum { LONGEST_SIMPLE_KEY = 128 };
  if (node->kind == YAML_NULL) return "null";
  if (node->kind == YAML_TEXT) return scalar_text(arena, node);
  Strings parts = {0};
  FOR_EACH (item, node->items)
    PUSH(arena, parts, yaml_format(arena, *item));
  FOR_EACH (entry, node->entries) {
    const char *mark = strlen(entry->key->text) > LONGEST_SIMPLE_KEY ? "? " : "";
    PUSH(arena, parts,
         arena_format(arena, "%s%s: %s", mark, scalar_text(arena, entry->key), yaml_format(arena, entry->value)));
  }
  return arena_format(arena, node->kind == YAML_LIST ? "[%s]" : "{%s}", join_text(arena, parts, ", "));
}
