// Region allocation over a chain of zeroed chunks.
#include "support/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 64 * 1024 };

typedef struct Deferred {
  struct Deferred *next;
  void (*release)(void *);
  void *resource;
} Deferred;

typedef struct Chunk {
  struct Chunk *next;
  max_align_t data[];
} Chunk;

struct Arena {
  Chunk *chunks;
  char *free;
  size_t left, bytes;
  Deferred *deferred;
};

static _Noreturn void out_of_memory(void) {
  fputs("tilecast: out of host memory\n", stderr);
  _Exit(1);
}

Arena *arena_create(void) {
  Arena *arena = calloc(1, sizeof *arena);
  if (!arena) out_of_memory();
  return arena;
}

void arena_destroy(Arena *arena) {
  if (!arena) return;
  for (Deferred *entry = arena->deferred; entry; entry = entry->next)
    entry->release(entry->resource);
  for (Chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
    next = chunk->next;
    free(chunk);
  }
  free(arena);
}

static char *add_chunk(Arena *arena, size_t bytes) {
  Chunk *chunk = calloc(1, sizeof *chunk + bytes);
  if (!chunk) out_of_memory();
  chunk->next = arena->chunks;
  arena->chunks = chunk;
  arena->bytes += bytes;
  return (char *)chunk->data;
}

void *arena_allocate(Arena *arena, size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2) out_of_memory();
  bytes = (bytes + alignof(max_align_t) - !!bytes) / alignof(max_align_t) * alignof(max_align_t);
  if (bytes > CHUNK_BYTES / 4) return add_chunk(arena, bytes);
  if (bytes > arena->left) {
    arena->free = add_chunk(arena, CHUNK_BYTES);
    arena->left = CHUNK_BYTES;
  }
  arena->left -= bytes;
  arena->free += bytes;
  return arena->free - bytes;
}

void *arena_copy(Arena *arena, const void *data, size_t size) {
  void *copy = arena_allocate(arena, size, 1);
  if (size) memcpy(copy, data, size);
  return copy;
}

size_t arena_bytes(const Arena *arena) {
  return arena->bytes;
}

void arena_defer(Arena *arena, void (*release)(void *), void *resource) {
  Deferred *entry = NEW_WITH(arena, Deferred, arena->deferred, release, resource);
  arena->deferred = entry;
}

char *arena_string(Arena *arena, const char *text) {
  return arena_substring(arena, text, strlen(text));
}

char *arena_substring(Arena *arena, const char *text, size_t length) {
  char *copy = arena_allocate(arena, length + 1, 1);
  if (length) memcpy(copy, text, length);
  return copy;
}

char *arena_format(Arena *arena, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  char *text = arena_vformat(arena, format, arguments);
  va_end(arguments);
  return text;
}

char *arena_vformat(Arena *arena, const char *format, va_list arguments) {
  va_list again;
  va_copy(again, arguments);
  size_t size = (size_t)vsnprintf(NULL, 0, format, again) + 1;
  va_end(again);
  char *text = arena_allocate(arena, size, 1);
  vsnprintf(text, size, format, arguments);
  return text;
}

void *arena_grow(Arena *arena, void *items, size_t count, size_t *capacity, size_t size) {
  if (count < *capacity) return items;
  *capacity = count < 2 ? 4 : count * 2;
  void *larger = arena_allocate(arena, *capacity, size);
  if (count) memcpy(larger, items, count * size);
  return larger;
}
