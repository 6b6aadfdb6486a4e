// Expands an alias at the start of a path.
#include "support/aliases.h"

#include <string.h>

const char *expand_alias(Arena *arena, Aliases aliases, const char *path) {
  FOR_EACH (alias, aliases) {
    size_t length = strlen(alias->name);
    if (strncmp(path, alias->name, length) != 0) continue;
    const char *rest = path + length;
    if (*rest == '\0' || *rest == '/' || *rest == '.') return arena_format(arena, "%s%s", alias->path, rest);
  }
  return path;
}
