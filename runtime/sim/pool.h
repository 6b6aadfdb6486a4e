// Memory that is freed together, and the way out of a failed load or launch.
#ifndef TILECAST_SIM_POOL_H
#define TILECAST_SIM_POOL_H

#include "sim/sim.h"

#include <setjmp.h>
#include <stdarg.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

typedef struct {
  jmp_buf target;
  SimResult *result;
} Escape;

typedef struct Chunk Chunk;

typedef struct {
  Escape *escape; // Taken when the host has no memory left.
  Chunk *chunks;
} Pool;

// Zeroed and aligned to a cache line.
__attribute__((returns_nonnull)) void *sim_allocate(Pool *pool, size_t count, size_t size);
__attribute__((returns_nonnull)) char *sim_copy_text(Pool *pool, const char *text, size_t length);
void sim_release(Pool *pool);

// A growable array, empty when zeroed. Growing moves the items.
#define VECTOR(type)         \
  struct {                   \
    __typeof__(type) *items; \
    size_t count, capacity;  \
  }

// Returns storage with room for one item past `count`.
__attribute__((returns_nonnull)) void *sim_grow(Pool *pool, void *items, size_t count, size_t *capacity, size_t size);

#define PUSH(pool, vector, ...)                                                                          \
  do {                                                                                                   \
    __typeof__(*(vector).items) pushed_ = (__VA_ARGS__);                                                 \
    (vector).items = sim_grow(pool, (vector).items, (vector).count, &(vector).capacity, sizeof pushed_); \
    (vector).items[(vector).count++] = pushed_;                                                          \
  } while (0)

// Adds to the result's message, cutting it short if it is full.
__attribute__((format(printf, 2, 3))) void sim_say(SimResult *result, const char *format, ...);
__attribute__((format(printf, 2, 0))) void sim_vsay(SimResult *result, const char *format, va_list arguments);

_Noreturn void sim_escape(Escape *escape, SimStatus status);

static inline uint64_t round_up(uint64_t value, uint64_t step) {
  return (value + step - 1) / step * step;
}

#endif
