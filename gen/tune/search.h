// Which candidates to try next when there is no time for all.
#ifndef TILECAST_TUNE_SEARCH_H
#define TILECAST_TUNE_SEARCH_H

#include "tune/contest.h"

// Enters up to `count` more candidates of a contest, the most promising first. Returns how many.
size_t enter_promising(Arena *arena, Contest *contest, size_t count);

#endif
