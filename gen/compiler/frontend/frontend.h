// Turns a template's kernel into IR by running it: whatever is known is computed, every call is inlined, and the rest
// leaves operations behind.
#ifndef TILECAST_COMPILER_FRONTEND_FRONTEND_H
#define TILECAST_COMPILER_FRONTEND_FRONTEND_H

#include "compiler/ir/ir.h"

Kernel *translate_kernel(Job *job, const CompileRequest *request);

#endif
