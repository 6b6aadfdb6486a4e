// The readers of a sweep's log and of a tuning file. Each input goes to both.
#include "fuzz.h"
#include "support/text.h"
#include "tune/log.h"
#include "tune/tuning_file.h"

static void read_log(Job *job, void *source) {
  parse_log(job, source);
}

static void read_tuning(Job *job, void *source) {
  parse_tuning(job, yaml_parse(job, decode_text(job, source)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  Job job = {arena_create()};
  Text text = {job.arena};
  if (size) text_write(&text, data, size);
  Source source = {"file", text_string(&text), size};
  job_try(&job, read_log, &source);
  job_try(&job, read_tuning, &source);
  arena_destroy(job.arena);
  return 0;
}
