// The paths that a job has used.
#include "support/paths.h"

#include "support/file.h"
#include "support/text.h"

#include <sys/stat.h>

void adopt_path(Job *job, const PathUse *use) {
  PathUse *copy = arena_copy(job->arena, use, sizeof *use);
  copy->path = arena_string(job->arena, use->path);
  copy->earlier = job->paths;
  job->paths = copy;
}

void note_path(Job *job, PathRole role, const char *path) {
  enum { NANOSECONDS = 1000000000 };
  PathUse use = {role, path};
  struct stat status;
  if (stat(path, &status) == 0) {
    use.inode = status.st_ino;
    use.changed = status.st_ctim.tv_sec * NANOSECONDS + status.st_ctim.tv_nsec;
  }
  adopt_path(job, &use);
}

bool probe_file(Job *job, const char *path) {
  note_path(job, PATH_PROBED, path);
  return is_file(path);
}

bool probe_folder(Job *job, const char *path) {
  note_path(job, PATH_PROBED, path);
  return is_folder(path);
}

Strings probe_names(Job *job, const char *folder) {
  note_path(job, PATH_LISTED, folder);
  return list_folder(job->arena, folder);
}

const char *output_location(Arena *arena, const char *path) {
  if (is_file(path)) return real_path(arena, path);
  return path_join(arena, real_path(arena, path_folder(arena, path)), path_name(path));
}

void check_output(Job *job, const char *output) {
  if (!is_file(output)) return;
  const char *location = real_path(job->arena, output);
  for (const PathUse *use = job->paths; use; use = use->earlier) {
    bool is_input = use->role != PATH_CLAIMED && use->inode;
    if (is_input && same_text(location, real_path(job->arena, use->path)))
      fail(job, NOWHERE, "%s is one of the inputs; name another file for the output", output);
  }
}

void claim_output(Job *job, const char *output) {
  struct stat status;
  bool is_stream = stat(output, &status) == 0 && !S_ISREG(status.st_mode);
  if (is_stream) return;
  check_output(job, output);
  const char *location = output_location(job->arena, output);
  for (const PathUse *use = job->paths; use; use = use->earlier)
    if (use->role == PATH_CLAIMED && same_text(location, use->path))
      fail(job, NOWHERE, "two outputs would go to %s; they need files of their own", output);
  note_path(job, PATH_CLAIMED, location);
}
