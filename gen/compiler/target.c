// The GPUs that code can be generated for.
#include "compiler/compile.h"
#include "support/text.h"

enum { KIB = 1024 };

// PTX 8.1 is the first to take kernel parameters past 4 KiB.
static const Target TARGETS[] = {
    {"sm_80", 80, false, 81, 163 * (size_t)KIB}, {"sm_86", 86, false, 81, 99 * (size_t)KIB},
    {"sm_89", 89, false, 81, 99 * (size_t)KIB},  {"sm_90", 90, false, 81, 227 * (size_t)KIB},
    {"sm_90a", 90, true, 81, 227 * (size_t)KIB},
};

const Target *find_target(Job *job, const char *name, Location where) {
  Text known = {job->arena};
  for (size_t i = 0; i < COUNT_OF(TARGETS); i++) {
    if (strcasecmp(name, TARGETS[i].name) == 0) return &TARGETS[i];
    text_format(&known, "%s%s", i ? ", " : "", TARGETS[i].name);
  }
  fail(job, where, "unknown target '%s'; the targets are %s", name, known.data);
}
