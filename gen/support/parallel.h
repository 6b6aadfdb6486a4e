// Long loops: their iterations on several threads, and their progress.
#ifndef TILECAST_SUPPORT_PARALLEL_H
#define TILECAST_SUPPORT_PARALLEL_H

#include <stddef.h>

// The cores that this process may use.
int core_count(void);

// Calls `body(data, index)` for each index below `count`, starting in rising order, and returns when all are done.
// `threads` of 0 means one a core. A body that can fail needs a job of its own.
void parallel_for(size_t count, int threads, void (*body)(void *data, size_t index), void *data);

// One line on standard error that rewrites itself, if that is a terminal.
void show_progress(const char *what, size_t done, size_t total);
void clear_progress(void);

#endif
