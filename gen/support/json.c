// jansson's values, tied to an arena.
#include "support/json.h"

#include <stdlib.h>
#include <string.h>

static void release(void *value) {
  json_decref(value);
}

json_t *json_keep(Arena *arena, json_t *value) {
  arena_defer(arena, release, value);
  return value;
}

const char *json_to_text(Arena *arena, const json_t *value, size_t flags) {
  char *text = json_dumps(value, flags);
  arena_defer(arena, free, text);
  return text ? text : "null";
}

const char *json_text_at(const json_t *object, const char *key) {
  const char *text = json_string_value(json_object_get(object, key));
  return text ? text : "";
}

json_t *json_any_text(const char *text) {
  json_t *string = json_string(text);
  char *plain = string ? NULL : strdup(text);
  if (!plain) return string;
  for (char *each = plain; *each; each++)
    if (*each & 0x80) *each = '?';
  string = json_string(plain);
  free(plain);
  return string;
}
