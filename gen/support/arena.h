// Region allocation: everything that one job makes is freed together. An arena belongs to one thread at a time.
#ifndef TILECAST_SUPPORT_ARENA_H
#define TILECAST_SUPPORT_ARENA_H

#include <stdarg.h>
#include <stddef.h>

typedef struct Arena Arena;

Arena *arena_create(void);
void arena_destroy(Arena *arena);

// Zeroed memory, never null: the command ends with a message when the host has none left.
__attribute__((returns_nonnull)) void *arena_allocate(Arena *arena, size_t count, size_t size);
__attribute__((returns_nonnull)) void *arena_copy(Arena *arena, const void *data, size_t size);
size_t arena_bytes(const Arena *arena);

// Calls `release(resource)` when the arena is destroyed, latest first.
void arena_defer(Arena *arena, void (*release)(void *), void *resource);

char *arena_string(Arena *arena, const char *text);
char *arena_substring(Arena *arena, const char *text, size_t length);
__attribute__((format(printf, 2, 3))) char *arena_format(Arena *arena, const char *format, ...);
char *arena_vformat(Arena *arena, const char *format, va_list arguments);

#define NEW(arena, type) ((type *)arena_allocate(arena, 1, sizeof(type)))
#define NEW_ARRAY(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))
#define NEW_WITH(arena, type, ...) ((type *)arena_copy(arena, &(type){__VA_ARGS__}, sizeof(type)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// A growable array, empty when zeroed. Growing moves the items.
#define VECTOR(type)        \
  struct {                  \
    typeof(type) *items;    \
    size_t count, capacity; \
  }
#define typeof __typeof__

// Returns storage with room for one item past `count`.
__attribute__((returns_nonnull)) void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity,
                                                  size_t size);

#define PUSH(arena, vector, ...)                                                                            \
  do {                                                                                                      \
    typeof(*(vector).items) pushed_ = (__VA_ARGS__);                                                        \
    (vector).items = arena_grow(arena, (vector).items, (vector).count, &(vector).capacity, sizeof pushed_); \
    (vector).items[(vector).count++] = pushed_;                                                             \
  } while (0)

// `item` points at each element in turn.
// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a declarator
#define FOR_EACH(item, vector) \
  for (typeof(*(vector).items) *item = (vector).items; item && item < (vector).items + (vector).count; item++)
// NOLINTEND(bugprone-macro-parentheses)

// `more` is evaluated once.
#define PUSH_ALL(arena, vector, more) \
  do {                                \
    typeof(more) more_ = (more);      \
    FOR_EACH (next_, more_)           \
      PUSH(arena, vector, *next_);    \
  } while (0)

typedef VECTOR(const char *) Strings;

#endif
