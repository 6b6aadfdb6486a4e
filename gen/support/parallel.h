// A loop whose iterations run on several threads.
#ifndef TILECAST_SUPPORT_PARALLEL_H
#define TILECAST_SUPPORT_PARALLEL_H

#include <stddef.h>

// The cores that this process may use.
int core_count(void);

// Calls `body(data, index)` for each index below `count`, starting in rising order, and returns when all are done.
// `threads` of 0 means one a core. A body that can fail needs a job of its own.
void parallel_for(size_t count, int threads, void (*body)(void *data, size_t index), void *data);

#endif
