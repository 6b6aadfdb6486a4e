// Other names for folders and files: an operator's bare name, or the place where an earlier release kept a file.
#ifndef TILECAST_SUPPORT_ALIASES_H
#define TILECAST_SUPPORT_ALIASES_H

#include "support/arena.h"

typedef struct {
  const char *name, *path;
} Alias;

typedef VECTOR(Alias) Aliases;

// Replaces the first alias with which `path` begins, if any. With lib/scores for moe/scores, "lib/scores.tl" becomes
// "moe/scores.tl", and "lib/scores_2.tl" stays.
const char *expand_alias(Arena *arena, Aliases aliases, const char *path);

#endif
