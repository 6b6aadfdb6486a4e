// The function that each fuzz target defines. It aborts on a fault, and otherwise returns 0.
#ifndef TILECAST_TESTS_FUZZ_H
#define TILECAST_TESTS_FUZZ_H

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
