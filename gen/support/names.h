// Pointers that are found by name, in logarithmic time whatever the names are.
#ifndef TILECAST_SUPPORT_NAMES_H
#define TILECAST_SUPPORT_NAMES_H

#include "support/job.h"

// Empty when zeroed. It must last as long as the job's arena, and the names as long as it does.
typedef struct {
  void *root;
} NameTable;
// The place for a name's pointer, which holds null the first time.
void **name_slot(Job *job, NameTable *table, const char *name);
// `name` the first time that it is given, and then "name.2", "name.3" and so on.
const char *numbered_name(Job *job, NameTable *table, const char *name);

#endif
