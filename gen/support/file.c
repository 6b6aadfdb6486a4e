// Whole files and paths.
#include "support/file.h"

#include "support/paths.h"
#include "support/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

Source *read_source(Job *job, const char *path, size_t limit, Location wanted_at) {
  note_path(job, PATH_READ, path);
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) fail(job, wanted_at, "cannot read %s: %s", path, strerror(errno));
  // A regular file is read into one allocation; a pipe has no size and grows.
  struct stat status;
  size_t expected = fstat(file, &status) == 0 && status.st_size > 0 ? (size_t)status.st_size : 0;
  Text text = {job->arena, .capacity = (expected <= limit ? expected : 0) + 1};
  text.data = arena_allocate(job->arena, text.capacity, 1);
  char block[16384];
  ssize_t count = 0;
  while (expected <= limit && text.size <= limit && (count = read(file, block, sizeof block)) > 0)
    text_write(&text, block, (size_t)count);
  int cause = errno;
  close(file);
  if (count < 0) fail(job, wanted_at, "cannot read %s: %s", path, strerror(cause));
  if (expected > limit || text.size > limit) fail(job, wanted_at, "%s is over the limit of %zu bytes", path, limit);
  return NEW_WITH(job->arena, Source, arena_string(job->arena, path), text.data, text.size);
}

static void unmap_source(void *mapped) {
  const Source *source = mapped;
  munmap((void *)source->text, source->size);
}

Source *map_source(Job *job, const char *path, size_t limit, Location wanted_at) {
  note_path(job, PATH_READ, path);
  struct stat status;
  bool mappable = stat(path, &status) == 0 && S_ISREG(status.st_mode) && (size_t)status.st_size <= limit;
  int file = mappable ? open(path, O_RDONLY | O_CLOEXEC) : -1;
  if (file < 0) return read_source(job, path, limit, wanted_at);
  void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (bytes == MAP_FAILED) return read_source(job, path, limit, wanted_at);
  Source *source = NEW_WITH(job->arena, Source, arena_string(job->arena, path), bytes, (size_t)status.st_size);
  arena_defer(job->arena, unmap_source, source);
  return source;
}

void write_file(Job *job, const char *path, const void *data, size_t size) {
  // Renaming over a device or a pipe would replace it, so those are written directly.
  struct stat status;
  bool exists = stat(path, &status) == 0;
  bool direct = exists && !S_ISREG(status.st_mode);
  // A link stays a link, and the file that it names keeps its permissions.
  const char *target = real_path(job->arena, path);
  const char *name = direct ? path : arena_format(job->arena, "%s.%d.tmp", target, (int)gettid());
  FILE *file = fopen(name, "we");
  if (!file) fail(job, NOWHERE, "cannot write %s: %s", path, strerror(errno));
  if (exists && !direct) fchmod(fileno(file), status.st_mode & ACCESSPERMS);
  bool written = fwrite(data, 1, size, file) == size && fflush(file) == 0 && (direct || fsync(fileno(file)) == 0);
  int cause = written ? 0 : errno;
  if (fclose(file) && !cause) cause = errno;
  if (!cause && !direct && rename(name, target)) cause = errno;
  if (cause && !direct) unlink(name);
  if (cause) fail(job, NOWHERE, "cannot write %s: %s", path, strerror(cause));
}

bool is_file(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool is_folder(const char *path) {
  struct stat status;
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

const char *path_folder(Arena *arena, const char *path) {
  const char *slash = strrchr(path, '/');
  if (!slash) return ".";
  return slash == path ? "/" : arena_substring(arena, path, (size_t)(slash - path));
}

const char *path_join(Arena *arena, const char *folder, const char *path) {
  return path[0] == '/' || same_text(folder, ".") ? path : arena_format(arena, "%s/%s", folder, path);
}

const char *path_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *path_ending(const char *path) {
  const char *dot = strrchr(path_name(path), '.');
  return dot ? dot : "";
}

const char *path_stem(Arena *arena, const char *path) {
  const char *name = path_name(path);
  size_t length = strlen(name) - strlen(path_ending(name));
  return length ? arena_substring(arena, name, length) : name;
}

const char *real_path(Arena *arena, const char *path) {
  char resolved[PATH_MAX];
  return realpath(path, resolved) ? arena_string(arena, resolved) : path;
}

Strings list_folder(Arena *arena, const char *path) {
  Strings names = {0};
  struct dirent **entries = NULL;
  int count = scandir(path, &entries, NULL, alphasort);
  for (int i = 0; i < count; i++) {
    if (entries[i]->d_name[0] != '.') PUSH(arena, names, arena_string(arena, entries[i]->d_name));
    free(entries[i]);
  }
  free(entries);
  return names;
}

void make_folder(Job *job, const char *path) {
  if (is_folder(path)) return;
  const char *parent = path_folder(job->arena, path);
  if (!same_text(parent, path)) make_folder(job, parent);
  if (mkdir(path, 0777) == 0) return;
  int cause = errno;
  if (!is_folder(path)) fail(job, NOWHERE, "cannot make the folder %s: %s", path, strerror(cause));
}
