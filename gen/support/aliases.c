// Expands an alias at the start of a path.
#include "support/aliases.h"

#include "support/text.h"

const char *expand_alias(Arena *arena, Aliases aliases, const char *path) {
  FOR_EACH (alias, aliases) {
    const char *rest = after_prefix(path, alias->name);
    if (rest && (!*rest || strchr("/.", *rest))) return arena_format(arena, "%s%s", alias->path, rest);
  }
  return path;
}
