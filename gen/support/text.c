// Growing strings and spelling suggestions.
#include "support/text.h"

#include <ctype.h>

enum { LONGEST_NAME = 64 };

void text_write(Text *text, const void *data, size_t size) {
  if (text->size + size >= text->capacity) {
    text->capacity = (text->size + size) * 2 + 32;
    char *larger = arena_allocate(text->arena, text->capacity, 1);
    if (text->size) memcpy(larger, text->data, text->size);
    text->data = larger;
  }
  if (size) memcpy(text->data + text->size, data, size);
  text->size += size;
  text->data[text->size] = '\0';
}

void text_append(Text *text, const char *string) {
  text_write(text, string, strlen(string));
}

void text_format(Text *text, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  text_append(text, arena_vformat(text->arena, format, arguments));
  va_end(arguments);
}

const char *text_string(const Text *text) {
  return text->data ? text->data : "";
}

const char *after_prefix(const char *text, const char *prefix) {
  size_t length = strlen(prefix);
  return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool has_word(const char *words, const char *word) {
  for (; *words; words += *words == ' ') {
    const char *rest = after_prefix(words, word);
    words += strcspn(words, " ");
    if (rest == words) return true;
  }
  return false;
}

char *keep_alphanumeric(Arena *arena, const char *text, char filler) {
  char *copy = arena_string(arena, text);
  for (char *each = copy; *each; each++)
    if (!isalnum((unsigned char)*each)) *each = filler;
  return copy;
}

bool has_text(Strings texts, const char *wanted) {
  FOR_EACH (text, texts)
    if (same_text(*text, wanted)) return true;
  return false;
}

bool push_unique(Arena *arena, Strings *texts, const char *text) {
  if (has_text(*texts, text)) return false;
  PUSH(arena, *texts, text);
  return true;
}

static const char *name_at(NamedItems items, size_t index) {
  return *(const char *const *)(items.bytes + index * items.item_size + items.name_offset);
}

const void *find_named(NamedItems items, const char *wanted) {
  for (size_t i = 0; i < items.count; i++)
    if (same_text(name_at(items, i), wanted)) return items.bytes + i * items.item_size;
  return NULL;
}

Strings list_names(Arena *arena, NamedItems items) {
  Strings names = {0};
  for (size_t i = 0; i < items.count; i++)
    PUSH(arena, names, name_at(items, i));
  return names;
}

Strings split_text(Arena *arena, const char *text, const char *separators) {
  Strings pieces = {0};
  for (text += strspn(text, separators); *text; text += strspn(text, separators)) {
    size_t length = strcspn(text, separators);
    PUSH(arena, pieces, arena_substring(arena, text, length));
    text += length;
  }
  return pieces;
}

const char *join_text(Arena *arena, Strings pieces, const char *separator) {
  Text text = {arena};
  FOR_EACH (piece, pieces) {
    if (piece != pieces.items) text_append(&text, separator);
    text_append(&text, *piece);
  }
  return text_string(&text);
}

static size_t least(size_t first, size_t second) {
  return first < second ? first : second;
}

// Insertions, deletions, replacements and swaps of neighbours cost one each; letter case is free.
static size_t edit_distance(const char *first, const char *second) {
  size_t rows = strlen(first);
  size_t columns = strlen(second);
  size_t cost[LONGEST_NAME + 1][LONGEST_NAME + 1];
  if (rows > LONGEST_NAME || columns > LONGEST_NAME) return rows + columns;
  for (size_t i = 0; i <= rows; i++)
    for (size_t j = 0; j <= columns; j++) {
      if (!i || !j) {
        cost[i][j] = i + j;
        continue;
      }
      bool differ = tolower((unsigned char)first[i - 1]) != tolower((unsigned char)second[j - 1]);
      cost[i][j] = least(least(cost[i - 1][j], cost[i][j - 1]) + 1, cost[i - 1][j - 1] + differ);
      if (i > 1 && j > 1 && first[i - 1] == second[j - 2] && first[i - 2] == second[j - 1])
        cost[i][j] = least(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  return cost[rows][columns];
}

const char *did_you_mean(Arena *arena, const char *name, Strings candidates) {
  const char *nearest = NULL;
  size_t limit = (strlen(name) + 2) / 3 + 1;
  FOR_EACH (candidate, candidates) {
    size_t distance = edit_distance(name, *candidate);
    if (distance < limit) {
      limit = distance;
      nearest = *candidate;
    }
  }
  return nearest ? arena_format(arena, "; did you mean '%s'?", nearest) : "";
}
