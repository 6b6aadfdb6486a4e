// Turns a bundle's model into the bytes of a .tcb file, and translates dtypes to and from the runtime's.
#ifndef TILECAST_BUILD_BUNDLE_H
#define TILECAST_BUILD_BUNDLE_H

#include "bundle/model.h"
#include "support/dtype.h"
#include "support/job.h"

// The same model gives the same bytes. Fails if the runtime would refuse them. Store them with `write_file`.
Blob serialise_bundle(Job *job, const BundleModel *model);
// Without that check.
Blob encode_bundle(Arena *arena, const BundleModel *model);

// The variant's conditions, joined by "and".
const char *conditions_text(Arena *arena, const BundleVariant *variant);

tilecast_dtype runtime_dtype(DType dtype);
// False for a type that the language lacks.
bool generator_dtype(tilecast_dtype dtype, DType *result);

#endif
