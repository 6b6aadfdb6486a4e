// The hashes in tuning files and logs, which tell whether a result was measured on today's code and examples.
#ifndef TILECAST_TUNE_HASHES_H
#define TILECAST_TUNE_HASHES_H

#include "tune/tuning_file.h"

// As the files spell it.
const char *hash_name(Arena *arena, uint64_t hash);
uint64_t hash_example(Arena *arena, const Example *example);

// These compile the candidates that they need, and add none to the plan. `target` is that of the rule's file.

// Whether the candidate that a rule names has the code that the rule's `source` records.
bool has_recorded_code(Job *job, Plan *plan, Instance *instance, const char *target, const TuningRule *rule);
uint64_t hash_python_function(uint64_t hash, const PythonFunction *function);
// Of the reference's code and the rules of `compare`.
uint64_t hash_reference(Job *job, Plan *plan, const Task *task, const char *target);
// Where a rule or a rejection names a variant or an axis that is gone, and a candidate with the same values has its
// code, gives it that candidate's names.
void follow_renames(Job *job, Plan *plan, const TuningMatch *match);

#endif
