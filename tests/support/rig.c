// The rig's device, its folder, and the bundles that it builds with the command.
#include "rig.h"

#include "support/target.h"

#include "support/file.h"

#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

void fail_test(const char *file, int line, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vfprintf(stderr, format, arguments);
  va_end(arguments);
  fputc('\n', stderr);
  _fail(file, line);
  abort();
}

void check_refusal(const char *file, int line, tilecast_status status, tilecast_status expected, const char *part) {
  if (status != expected || !strstr(tilecast_last_error(), part))
    fail_test(file, line, "expected status %d with \"%s\", but got %d with \"%s\"", expected, part, status,
              status ? tilecast_last_error() : "");
}

static const char *setting(const char *name, const char *fallback) {
  const char *value = getenv(name);
  return value && *value ? value : fallback;
}

static void keep_printed(void *rig, const char *text) {
  text_append(&((Rig *)rig)->printed, text);
}

static void close_device(void *device) {
  device_close(device);
}

static int set_up(void **state, const char *wanted) {
  Arena *arena = arena_create();
  Rig *rig = *state = NEW(arena, Rig);
  *rig = (Rig){arena, .printed = {arena}};
  char *folder = arena_format(arena, "%s/tilecast-test-XXXXXX", setting("TMPDIR", "/tmp"));
  rig->folder = mkdtemp(folder);
  if (!rig->folder) FAIL("cannot make the folder %s", folder);
  rig->on_gpu = same_text(wanted, "cuda") || (!same_text(wanted, "sim") && device_count_cuda() > 0);
  tilecast_simulator_options options = {sizeof options, .print = keep_printed, .user = rig};
  const char *target = setting("TILECAST_TEST_TARGET", "sm_90a");
  options.capability = find_target(&(Job){arena}, target, NOWHERE)->capability;
  ASSERT_OK(rig->on_gpu ? device_open_cuda(0, &rig->device) : device_open_simulator(&options, &rig->device));
  arena_defer(arena, close_device, rig->device);
  rig->target = setting("TILECAST_TEST_TARGET", device_info(rig->device)->capability == 90 ? "sm_90a" : "sm_80");
  print_message("Running on %s, for %s.\n", device_info(rig->device)->name, rig->target);
  return 0;
}

int rig_setup(void **state) {
  return set_up(state, setting("TILECAST_TEST_DEVICE", ""));
}

int rig_setup_simulator(void **state) {
  return set_up(state, "sim");
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
  (void)facts;
  (void)kind;
  (void)place;
  return remove(path);
}

int rig_teardown(void **state) {
  enum { OPEN_FOLDERS = 16 };
  Rig *rig = *state;
  rig_free_tensors(rig);
  int result = rig->folder ? nftw(rig->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) : 0;
  arena_destroy(rig->arena);
  return result;
}

void rig_need_gpu(const Rig *rig) {
  if (rig->on_gpu) return;
  print_message("This test needs a GPU.\n");
  skip();
}

const char *rig_source_path(Rig *rig, const char *relative) {
  char *root = realpath(setting("TILECAST_SOURCE", DEFAULT_SOURCE), NULL);
  if (!root) FAIL("set TILECAST_SOURCE to the folder with templates/, specs/ and tests/");
  const char *path = path_join(rig->arena, root, relative);
  free(root);
  return path;
}

const char *rig_write(Rig *rig, const char *name, const char *text) {
  for (const char *slash = name; (slash = strchr(slash, '/')); slash++)
    mkdir(arena_format(rig->arena, "%s/%.*s", rig->folder, (int)(slash - name), name), S_IRWXU);
  const char *path = path_join(rig->arena, rig->folder, name);
  FILE *file = fopen(path, "w");
  if (!file) FAIL("cannot open %s", path);
  bool written = fputs(text, file) >= 0;
  if (fclose(file) != 0 || !written) FAIL("cannot write %s", path);
  return path;
}

CommandResult rig_run(Rig *rig, const char *const *arguments) {
  Strings words = {0};
  PUSH(rig->arena, words, setting("TILECAST_COMMAND", DEFAULT_COMMAND));
  do
    PUSH(rig->arena, words, *arguments);
  while (*arguments++);
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) FAIL("cannot make a pipe");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
  pid_t child;
  int error = posix_spawnp(&child, words.items[0], &actions, NULL, (char *const *)words.items, environ);
  int status = 0;
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  Text output = {rig->arena};
  char block[4096];
  for (ssize_t count; (count = read(ends[0], block, sizeof block)) > 0;)
    text_write(&output, block, (size_t)count);
  close(ends[0]);
  if (error) FAIL("cannot run %s: %s; build it, or set TILECAST_COMMAND", words.items[0], strerror(error));
  waitpid(child, &status, 0);
  return (CommandResult){WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), text_string(&output)};
}

static void close_bundle(void *bundle) {
  tilecast_close(bundle);
}

tilecast_bundle *rig_open(Rig *rig, const char *bundle_path) {
  tilecast_options options = {sizeof options, device_info(rig->device)->simulator, rig->target};
  tilecast_bundle *bundle;
  ASSERT_OK(tilecast_open(bundle_path, &options, &bundle));
  arena_defer(rig->arena, close_bundle, bundle);
  return bundle;
}

tilecast_bundle *rig_build_file(Rig *rig, const char *spec_path) {
  const char *bundle_path = arena_format(rig->arena, "%s/bundle%d.tcb", rig->folder, rig->files++);
  CommandResult result = RUN_TILECAST(rig, "build", spec_path, "-o", bundle_path, "--target", rig->target);
  if (result.status != 0) FAIL("tilecast build ended with status %d:\n%s", result.status, result.output);
  return rig_open(rig, bundle_path);
}

tilecast_bundle *rig_build(Rig *rig, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *text = arena_vformat(rig->arena, format, arguments);
  va_end(arguments);
  return rig_build_file(rig, rig_write(rig, arena_format(rig->arena, "spec%d.yaml", rig->files++), text));
}

const tilecast_kernel *rig_kernel(const tilecast_bundle *bundle, const char *name) {
  const tilecast_kernel *kernel;
  ASSERT_OK(tilecast_find_kernel(bundle, name, &kernel));
  return kernel;
}
