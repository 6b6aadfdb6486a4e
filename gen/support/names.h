// Pointers that are found by name, in logarithmic time whatever the names are.
#ifndef TILECAST_SUPPORT_NAMES_H
#define TILECAST_SUPPORT_NAMES_H

#include "support/job.h"

typedef struct NameTable NameTable;

// It goes with the job's arena.
NameTable *create_name_table(Job *job);
// The place for a name's pointer, which holds null the first time. The name must live as long as the table.
void **name_slot(Job *job, NameTable *table, const char *name);

#endif
