// Folders, files and processes for the suites of this folder.
#include "fixture.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
  Job job; // First, so that the state is also a job.
  char *folder;
  void (*body)(Job *job);
} Fixture;

int enter_folder(void **state) {
  Arena *arena = arena_create();
  Fixture *fixture = NEW(arena, Fixture);
  *fixture = (Fixture){{arena}, arena_string(arena, "/tmp/tilecast-test-XXXXXX")};
  *state = fixture;
  return !mkdtemp(fixture->folder) || chdir(fixture->folder) || setenv("TILECAST_TEMPLATES", TEMPLATES, true);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *position) {
  (void)status;
  (void)kind;
  (void)position;
  return remove(path);
}

int leave_folder(void **state) {
  enum { OPEN_FOLDERS = 16 };
  Fixture *fixture = *state;
  int failed = chdir("/") || nftw(fixture->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
  arena_destroy(fixture->job.arena);
  return failed;
}

static void call_body(Job *job, void *fixture) {
  ((Fixture *)fixture)->body(job);
}

void run_body(void **state, void (*body)(Job *job)) {
  Fixture *fixture = *state;
  fixture->body = body;
  if (!job_try(&fixture->job, call_body, fixture)) FAIL("%s", fixture->job.error);
}

void put(Job *job, const char *path, const char *text) {
  make_folder(job, path_folder(job->arena, path));
  write_file(job, path, text, strlen(text));
}

const char *get(Job *job, const char *path) {
  return read_source(job, path, SIZE_MAX / 2, NOWHERE)->text;
}

Plan *plan_texts(Job *job, const char *op, const char *spec) {
  put(job, "op/op.yaml", op);
  return plan_build(job, parse_spec(job, text_source(job->arena, "spec.yaml", spec), TEMPLATES),
                    &(BuildOptions){.ptx_only = true});
}

static void try_planning(Job *job, void *data) {
  const char **texts = data;
  plan_texts(job, texts[0], texts[1]);
}

const char *planning_error(Job *job, const char *op, const char *spec) {
  return job_try(job, try_planning, (const char *[]){op, spec}) ? "no error" : job->error;
}

Outcome shell(Job *job, const char *command) {
  const char *script =
      arena_format(job->arena, "tilecast() { '%s' \"$@\"; }\n(%s\n) >.out 2>.errors", COMMAND_PATH, command);
  int status = system(script);
  return (Outcome){WIFEXITED(status) ? WEXITSTATUS(status) : -1, get(job, ".out"), get(job, ".errors")};
}
