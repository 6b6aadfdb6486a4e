// Stands in for libFuzzer: `PROGRAM RUNS FOLDER` tries each seed in the folder, then a fixed series of random edits.
#include "fuzz.h"
#include "support/file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_EDITS = 3, LONGEST_SPAN = 24, LARGEST_SEED = 1 << 24 };

static size_t pick(uint64_t *state, size_t count) {
  *state = *state * 6364136223846793005U + 1442695040888963407U;
  return (*state >> 33) % count;
}

// Changes a byte, cuts a span, or inserts a span of the seed. Returns the new size.
static size_t edit(uint64_t *state, uint8_t *data, size_t size, const Source *seed) {
  if (!size) return size;
  size_t at = pick(state, size);
  size_t from = pick(state, seed->size);
  size_t span = 1 + pick(state, LONGEST_SPAN);
  switch (pick(state, 4)) {
  case 0: data[at] = (uint8_t)pick(state, UINT8_MAX + 1); return size;
  case 1: data[at] = (uint8_t)seed->text[from]; return size;
  case 2:
    if (span > size - at) span = size - at;
    memmove(data + at, data + at + span, size - at - span);
    return size - span;
  default:
    if (span > seed->size - from) span = seed->size - from;
    memmove(data + at + span, data + at, size - at);
    memcpy(data + at, seed->text + from, span);
    return size + span;
  }
}

static void run(Job *job, void *arguments) {
  char **words = arguments;
  Strings names = list_folder(job->arena, words[2]);
  if (!names.count) fail(job, NOWHERE, "%s has no seeds", words[2]);
  size_t runs = strtoul(words[1], NULL, 10) / names.count;
  uint64_t state = 1;
  FOR_EACH (name, names) {
    const Source *seed = read_source(job, path_join(job->arena, words[2], *name), LARGEST_SEED, NOWHERE);
    uint8_t *data = arena_allocate(job->arena, seed->size + (size_t)MOST_EDITS * LONGEST_SPAN, 1);
    for (size_t i = 0; i <= runs; i++) {
      size_t size = seed->size;
      memcpy(data, seed->text, size);
      for (size_t edits = i ? 1 + pick(&state, MOST_EDITS) : 0; edits; edits--)
        size = edit(&state, data, size, seed);
      LLVMFuzzerTestOneInput(data, size);
    }
  }
}

int main(int argc, char **argv) {
  Job job = {arena_create(), "usage: PROGRAM RUNS FOLDER"};
  bool succeeded = argc == 3 && job_try(&job, run, argv);
  if (!succeeded) fprintf(stderr, "%s\n", job.error);
  arena_destroy(job.arena);
  return !succeeded;
}
