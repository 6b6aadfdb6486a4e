// Runs ptxas and reads its report. Its files are in memory, so a killed build leaves nothing behind.
#include "build/ptxas.h"

#include "support/file.h"
#include "support/text.h"

#include <ctype.h>
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OUTPUT_BYTES = 1 << 30 };

// The descriptors that ptxas gets. A cubin may record its input's name, so they are fixed.
enum { OUTPUT_DESCRIPTOR = 3 };
#define INPUT "/proc/self/fd/0"
#define OUTPUT "/proc/self/fd/3"

static bool is_program(const char *path) {
  return is_file(path) && access(path, X_OK) == 0;
}

const char *find_ptxas(Job *job) {
  Arena *arena = job->arena;
  const char *chosen = getenv("TILECAST_PTXAS");
  const char *search = getenv("PATH");
  const char *toolkit = getenv("CUDA_HOME");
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

static void close_descriptor(void *file) {
  close(*(int *)file);
}

// It goes with the job's arena.
static int memory_file(Job *job) {
  int file = memfd_create("ptxas", MFD_CLOEXEC);
  if (file < 0) fail(job, NOWHERE, "cannot make a file for ptxas: %s", strerror(errno));
  arena_defer(job->arena, close_descriptor, arena_copy(job->arena, &file, sizeof file));
  return file;
}

static const Source *read_back(Job *job, int file, Location where) {
  return read_source(job, arena_format(job->arena, "/proc/self/fd/%d", file), MOST_OUTPUT_BYTES, where);
}

typedef struct {
  int input, report, output;
} Files;

// Returns the status that `waitpid` gives.
static int run_with(Job *job, Files files, const char *const *words) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  // A cubin records the date of any source file that ptxas finds from its working directory. Here it finds none.
  posix_spawn_file_actions_addchdir_np(&actions, "/proc/self/fd");
  posix_spawn_file_actions_adddup2(&actions, files.input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files.report, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files.report, STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, files.output, OUTPUT_DESCRIPTOR);
  pid_t child = 0;
  int status = 0;
  int cause = posix_spawn(&child, words[0], &actions, NULL, (char *const *)words, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (!cause && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0) cause = errno;
  if (cause) fail(job, NOWHERE, "cannot run %s: %s; --ptx-only builds without it", words[0], strerror(cause));
  return status;
}

// 40 for the phrase " registers" in "Used 40 registers"; 0 if the report lacks it.
static uint32_t number_before(const char *report, const char *phrase) {
  for (const char *found = report; (found = strstr(found, phrase)); found++) {
    const char *digits = found;
    while (digits > report && isdigit((unsigned char)digits[-1]))
      digits--;
    if (digits < found) return (uint32_t)strtoul(digits, NULL, 10);
  }
  return 0;
}

// `option` may be null.
static BundleModule assemble_with(Job *job, const char *ptxas, const char *target, const char *ptx, const char *option,
                                  Location where) {
  Files files = {memory_file(job)};
  files.report = memory_file(job);
  files.output = memory_file(job);
  if (dprintf(files.input, "%s", ptx) < 0) fail(job, NOWHERE, "cannot write the input of ptxas: %s", strerror(errno));
  const char *const words[] = {ptxas, "-v", "-lineinfo", "--gpu-name", target, "-o", OUTPUT, INPUT, option, NULL};
  int status = run_with(job, files, words);
  const char *report = read_back(job, files.report, where)->text;
  if (status && (strstr(report, "Unsupported .version") || strstr(report, "not defined for option")))
    return (BundleModule){0};
  if (WIFSIGNALED(status))
    fail(job, where, "%s was ended by signal %d; --ptx-only builds without it", ptxas, WTERMSIG(status));
  if (status)
    fail(job, where, "ptxas refuses this kernel's PTX, which --emit ptx writes out:\n%s",
         join_text(job->arena, split_text(job->arena, report, "\n"), "\n"));
  const Source *cubin = read_back(job, files.output, where);
  return (BundleModule){.cubin = {cubin->text, cubin->size},
                        number_before(report, " registers"),
                        number_before(report, " bytes spill stores")};
}

// The compiler foresees most kernels that spill, and says in their PTX that one block is enough. Any other that spills
// more than it keeps is assembled again.
BundleModule assemble(Job *job, const char *ptxas, const char *target, const char *ptx, Location where) {
  BundleModule assembly = assemble_with(job, ptxas, target, ptx, NULL, where);
  bool starved = assembly.spill_bytes > assembly.registers * sizeof(uint32_t);
  if (!starved || strstr(ptx, ".minnctapersm") || strstr(ptx, ".maxnreg")) return assembly;
  return assemble_with(job, ptxas, target, ptx, "--minnctapersm=1", where);
}
