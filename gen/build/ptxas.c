// Runs ptxas in a temporary folder, and reads its report.
#include "build/ptxas.h"

#include "support/file.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT_BYTES = 1 << 30 };

// A cubin records its input's name, so the names are fixed and only the folder varies.
#define INPUT "kernel.ptx"
#define OUTPUT "kernel.cubin"
#define REPORT "report"

static bool is_program(const char *path) {
  return is_file(path) && access(path, X_OK) == 0;
}

const char *find_ptxas(Job *job) {
  Arena *arena = job->arena;
  const char *chosen = getenv("TILECAST_PTXAS"), *search = getenv("PATH"), *toolkit = getenv("CUDA_HOME");
  if (chosen && *chosen) {
    if (!is_program(chosen)) fail(job, NOWHERE, "TILECAST_PTXAS is '%s', which is no program", chosen);
    return real_path(arena, chosen);
  }
  Strings folders = split_text(arena, search ? search : "", ":");
  PUSH(arena, folders, path_join(arena, toolkit && *toolkit ? toolkit : "/usr/local/cuda", "bin"));
  FOR_EACH (folder, folders) {
    const char *path = path_join(arena, real_path(arena, *folder), "ptxas");
    if (is_program(path)) return path;
  }
  return NULL;
}

typedef struct {
  const char *folder, *input, *output, *report;
} Scratch;

static void remove_scratch(void *data) {
  const Scratch *scratch = data;
  unlink(scratch->input);
  unlink(scratch->output);
  unlink(scratch->report);
  rmdir(scratch->folder);
}

// It goes with the job's arena.
static const Scratch *make_scratch(Job *job) {
  Arena *arena = job->arena;
  const char *base = getenv("TMPDIR");
  if (!base || !is_folder(base)) base = "/tmp";
  char *folder = arena_format(arena, "%s/tilecast-XXXXXX", base);
  if (!mkdtemp(folder)) fail(job, NOWHERE, "cannot make a folder for ptxas in %s: %s", base, strerror(errno));
  Scratch *scratch = NEW(arena, Scratch);
  *scratch = (Scratch){folder, path_join(arena, folder, INPUT), path_join(arena, folder, OUTPUT),
                       path_join(arena, folder, REPORT)};
  arena_defer(arena, remove_scratch, scratch);
  return scratch;
}

// Returns the status that `waitpid` gives.
static int run_in(Job *job, const char *folder, const char *const *words) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, REPORT, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  int status = 0, cause = posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  while (!cause && waitpid(child, &status, 0) < 0)
    if (errno != EINTR) cause = errno;
  if (cause) fail(job, NOWHERE, "cannot run %s: %s; --ptx-only builds without it", words[0], strerror(cause));
  return status;
}

// 40 for the phrase " registers" in "Used 40 registers"; 0 if the report lacks it.
static uint32_t number_before(const char *report, const char *phrase) {
  for (const char *found = report; (found = strstr(found, phrase)); found++) {
    const char *digits = found;
    while (digits > report && isdigit((unsigned char)digits[-1])) digits--;
    if (digits < found) return (uint32_t)strtoul(digits, NULL, 10);
  }
  return 0;
}

Assembly assemble(Job *job, const char *ptxas, const char *target, const char *ptx, Location where) {
  const Scratch *scratch = make_scratch(job);
  write_file(job, scratch->input, ptx, strlen(ptx));
  const char *const words[] = {ptxas, "-v", "-lineinfo", "--gpu-name", target, "-o", OUTPUT, INPUT, NULL};
  int status = run_in(job, scratch->folder, words);
  const char *report = read_source(job, scratch->report, MOST_OUTPUT_BYTES, where)->text;
  if (status && (strstr(report, "Unsupported .version") || strstr(report, "not defined for option")))
    return (Assembly){0};
  if (WIFSIGNALED(status))
    fail(job, where, "%s was ended by signal %d; --ptx-only builds without it", ptxas, WTERMSIG(status));
  if (status)
    fail(job, where, "ptxas refuses this kernel's PTX, which --emit ptx writes out:\n%s",
         join_text(job->arena, split_text(job->arena, report, "\n"), "\n"));
  const Source *cubin = read_source(job, scratch->output, MOST_OUTPUT_BYTES, where);
  return (Assembly){
      {cubin->text, cubin->size}, number_before(report, " registers"), number_before(report, " bytes spill stores")};
}
