// Which candidates to try next when there is no time for all.
#ifndef TILECAST_TUNE_SEARCH_H
#define TILECAST_TUNE_SEARCH_H

#include "tune/sweep.h"

// Schedules up to `count` more candidates of a task, the most promising first. Returns how many.
size_t schedule_promising(Arena *arena, Task *task, size_t count);

#endif
