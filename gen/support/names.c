// A table of names on the C library's balanced tree.
#include "support/names.h"

#include <search.h>
#include <string.h>

typedef struct {
  const char *name;
  void *value;
} Named;

static int compare_named(const void *first, const void *second) {
  return strcmp(((const Named *)first)->name, ((const Named *)second)->name);
}

static void leave_in_arena(void *named) {
  (void)named;
}

static void release_table(void *table) {
  tdestroy(((NameTable *)table)->root, leave_in_arena);
}

void **name_slot(Job *job, NameTable *table, const char *name) {
  if (!table->root) arena_defer(job->arena, release_table, table);
  Named **node = tsearch(NEW_WITH(job->arena, Named, name), &table->root, compare_named);
  if (!node) fail(job, NOWHERE, "out of memory");
  return &(*node)->value;
}

const char *numbered_name(Job *job, NameTable *table, const char *name) {
  void **slot = name_slot(job, table, name);
  if (!*slot) *slot = NEW(job->arena, int);
  int uses = ++*(int *)*slot;
  return uses == 1 ? name : arena_format(job->arena, "%s.%d", name, uses);
}
