// Strings that grow in an arena, and the search for a misspelt name's nearest neighbour.
#ifndef TILECAST_SUPPORT_TEXT_H
#define TILECAST_SUPPORT_TEXT_H

#include "support/arena.h"

#include <stdbool.h>
#include <string.h>

// Start one as `Text text = {arena}`. It may hold binary data, and is always followed by a zero byte.
typedef struct {
  Arena *arena;
  char *data;
  size_t size, capacity;
} Text;

void text_write(Text *text, const void *data, size_t size);
void text_append(Text *text, const char *string);
__attribute__((format(printf, 2, 3))) void text_format(Text *text, const char *format, ...);
const char *text_string(const Text *text);

static inline bool same_text(const char *first, const char *second) {
  return strcmp(first, second) == 0;
}

// What follows `prefix` in `text`, or null if `text` begins otherwise.
const char *after_prefix(const char *text, const char *prefix);
// Whether `word` is one of `words`, which are separated by single spaces.
bool has_word(const char *words, const char *word);
// `text` with `filler` in place of each byte that is neither a letter nor a digit.
char *keep_alphanumeric(Arena *arena, const char *text, char filler);

bool has_text(Strings texts, const char *wanted);
// Returns false if `texts` had it already.
bool push_unique(Arena *arena, Strings *texts, const char *text);

// For vectors of structures that have a `name`: the first item with exactly that name, or null; and all their names.
#define FIND_NAMED(vector, wanted) ((typeof((vector).items))find_named(NAMED_ITEMS(vector), wanted))
#define NAMES_OF(arena, vector) list_names(arena, NAMED_ITEMS(vector))

// The same search in an array.
#define FIND_ROW(table, wanted) ((typeof(&*(table)))find_named(NAMED_ROWS(table, COUNT_OF(table)), wanted))

typedef struct {
  const char *bytes;
  size_t count, item_size, name_offset;
} NamedItems;
#define NAMED_ITEMS(vector) NAMED_ROWS((vector).items, (vector).count)
#define NAMED_ROWS(rows, count) \
  ((NamedItems){(const char *)(rows), count, sizeof *(rows), offsetof(typeof(*(rows)), name)})
const void *find_named(NamedItems items, const char *wanted);
Strings list_names(Arena *arena, NamedItems items);

// The non-empty pieces of `text` between any of the characters of `separators`.
Strings split_text(Arena *arena, const char *text, const char *separators);
const char *join_text(Arena *arena, Strings pieces, const char *separator);

// "; did you mean 'x'?" for the candidate nearest to `name`, or "" when none is close. Ends an error message.
const char *did_you_mean(Arena *arena, const char *name, Strings candidates);

#endif
