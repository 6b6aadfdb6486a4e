// Threads that take iterations from a shared counter.
#include "support/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

// The compiler recurses, so a helper gets a larger stack than the C library's default may be.
enum { MOST_THREADS = 256, STACK_BYTES = 16 << 20 };

typedef struct {
  atomic_size_t next;
  size_t count;
  void (*body)(void *data, size_t index);
  void *data;
} Loop;

int core_count(void) {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

static void *take_turns(void *data) {
  Loop *loop = data;
  for (size_t index; (index = atomic_fetch_add(&loop->next, 1)) < loop->count;)
    loop->body(loop->data, index);
  return NULL;
}

void parallel_for(size_t count, int threads, void (*body)(void *data, size_t index), void *data) {
  Loop loop = {0, count, body, data};
  size_t wanted = threads > 0 ? threads : core_count();
  size_t started = 0;
  pthread_t helpers[MOST_THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  // The caller takes iterations too, so a thread that cannot start only costs time.
  while (started + 1 < wanted && started + 1 < count && started < MOST_THREADS &&
         pthread_create(&helpers[started], &attributes, take_turns, &loop) == 0)
    started++;
  pthread_attr_destroy(&attributes);
  take_turns(&loop);
  while (started)
    pthread_join(helpers[--started], NULL);
}

void show_progress(const char *what, size_t done, size_t total) {
  if (isatty(STDERR_FILENO)) fprintf(stderr, "\r%.60s: %zu of %zu\033[K", what, done, total);
}

void clear_progress(void) {
  if (isatty(STDERR_FILENO)) fputs("\r\033[K", stderr);
}
