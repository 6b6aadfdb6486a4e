// Hashes that tell whether a result still applies, and whether two candidates are the same.
#ifndef TILECAST_TUNE_HASHES_H
#define TILECAST_TUNE_HASHES_H

#include "tune/contest.h"

// Of all that a compiled candidate is made from: templates, launches and constants, but not its sweep values.
uint64_t source_of(Arena *arena, const Instance *instance, const Candidate *candidate);
// Of the PTX that a variant launches, and how.
uint64_t code_of(const BundleModel *model, const BundleVariant *variant);
uint64_t hash_example(Arena *arena, const Example *example);

const char *hash_name(Arena *arena, uint64_t hash);
// Of the reference's source and the rules of `compare`.
uint64_t hash_reference(Arena *arena, const Contest *contest);

#endif
