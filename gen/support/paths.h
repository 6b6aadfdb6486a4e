// The paths that a job has used: they say which files it must not overwrite, and when a cached result still holds.
//
// Paths are kept as they were spelt, and also where nothing was found, since a new file or a changed link can give the
// same name another meaning.
#ifndef TILECAST_SUPPORT_PATHS_H
#define TILECAST_SUPPORT_PATHS_H

#include "support/job.h"

#include <stdint.h>

typedef enum { PATH_PROBED, PATH_READ, PATH_LISTED, PATH_CLAIMED } PathRole;

struct PathUse {
  PathRole role;
  const char *path;
  // What was there at the time: its inode and the nanoseconds of its last change, or zeros.
  uint64_t inode;
  int64_t changed;
  PathUse *earlier;
};

void note_path(Job *job, PathRole role, const char *path);
// Copies a use from another job.
void adopt_path(Job *job, const PathUse *use);

// As `is_file`, `is_folder` and `list_folder`, for answers that decide what is built.
bool probe_file(Job *job, const char *path);
bool probe_folder(Job *job, const char *path);
Strings probe_names(Job *job, const char *folder);

// The absolute path without links of a file that need not exist yet.
const char *output_location(Arena *arena, const char *path);
// Fails if writing `output` would replace a file that the job has read or looked for.
void check_output(Job *job, const char *output);
// The same, and it fails too if another output has claimed that file.
void claim_output(Job *job, const char *output);

#endif
