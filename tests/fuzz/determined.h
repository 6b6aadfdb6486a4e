// The loader lets code read a slot that nothing has set, which is harmless but gives any value.
#ifndef TILECAST_TESTS_FUZZ_DETERMINED_H
#define TILECAST_TESTS_FUZZ_DETERMINED_H

#include "model.h"

// True only if no program that a launch depends on can do that.
bool model_is_determined(const BundleModel *model);

#endif
