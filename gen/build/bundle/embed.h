// A bundle as C source: its bytes, and a header with a typed wrapper for each kernel. Both compile as C++ too.
#ifndef TILECAST_BUILD_EMBED_H
#define TILECAST_BUILD_EMBED_H

#include "build/bundle/bundle.h"

// `name` begins every identifier. Fails if two of the bundle's names would become the same one.
const char *embedding_header(Job *job, const tilecast_bundle *bundle, size_t size, const char *name);
const char *embedding_source(Job *job, Blob bytes, const char *name);

#endif
