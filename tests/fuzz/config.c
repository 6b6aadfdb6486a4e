// The reader of Hugging Face configs, and the specs that are written from them.
#include "fuzz.h"
#include "init/init.h"

#include <stdlib.h>
#include <string.h>

static void draft(Job *job, void *source) {
  draft_spec(job, decode_text(job, source), TEMPLATES, (Strings){0});
}

static bool blames(const char *error, const char *prefix) {
  return strncmp(error, prefix, strlen(prefix)) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Job job = {arena_create()};
  Source config = {"config.json", arena_substring(job.arena, (const char *)data, size), size};
  // A config's fault is never reported as one in the templates.
  if (!job_try(&job, draft, &config) && blames(job.error, TEMPLATES)) abort();
  arena_destroy(job.arena);
  return 0;
}
