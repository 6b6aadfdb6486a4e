// Memory that is freed together, and the way out of a failed load or launch.
#include "sim/pool.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CACHE_LINE = 64 };

struct Chunk {
  Chunk *next;
};

void *sim_allocate(Pool *pool, size_t count, size_t size) {
  bool fits = !size || count < SIZE_MAX / 2 / size;
  Chunk *chunk = fits ? calloc(1, count * size + sizeof(Chunk) + CACHE_LINE) : NULL;
  if (!chunk) {
    sim_say(pool->escape->result, "the simulator ran out of host memory");
    sim_escape(pool->escape, SIM_OUT_OF_MEMORY);
  }
  chunk->next = pool->chunks;
  pool->chunks = chunk;
  char *start = (char *)(chunk + 1);
  return start + (-(uintptr_t)start % CACHE_LINE);
}

char *sim_copy_text(Pool *pool, const char *text, size_t length) {
  return memcpy(sim_allocate(pool, length + 1, 1), text, length);
}

void sim_release(Pool *pool) {
  for (Chunk *chunk = pool->chunks, *next = NULL; chunk; chunk = next) {
    next = chunk->next;
    free(chunk);
  }
  pool->chunks = NULL;
}

void *sim_grow(Pool *pool, void *items, size_t count, size_t *capacity, size_t size) {
  if (count < *capacity) return items;
  *capacity = count ? 2 * count : 16;
  void *larger = sim_allocate(pool, *capacity, size);
  return count ? memcpy(larger, items, count * size) : larger;
}

void sim_vsay(SimResult *result, const char *format, va_list arguments) {
  size_t used = strlen(result->message);
  (void)vsnprintf(result->message + used, sizeof result->message - used, format, arguments);
}

void sim_say(SimResult *result, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  sim_vsay(result, format, arguments);
  va_end(arguments);
}

void sim_escape(Escape *escape, SimStatus status) {
  escape->result->status = status;
  longjmp(escape->target, 1);
}
