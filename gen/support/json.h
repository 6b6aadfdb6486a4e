// jansson's values, tied to an arena so that a failing job frees them.
#ifndef TILECAST_SUPPORT_JSON_H
#define TILECAST_SUPPORT_JSON_H

#include "support/arena.h"

#include <jansson.h>

// Takes over the reference to `value`, which may be null, and returns it.
json_t *json_keep(Arena *arena, json_t *value);
const char *json_to_text(Arena *arena, const json_t *value, size_t flags);

// A new string, even of a path or a message that is no UTF-8.
json_t *json_any_text(const char *text);

// An object's string member, or "" if there is none.
const char *json_text_at(const json_t *object, const char *key);

#endif
