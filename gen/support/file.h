// Whole files and paths.
#ifndef TILECAST_SUPPORT_FILE_H
#define TILECAST_SUPPORT_FILE_H

#include "support/job.h"

// Reads a file of at most `limit` bytes. A failure is reported at `wanted_at`, the place that names the file.
Source *read_source(Job *job, const char *path, size_t limit, Location wanted_at);

// The same for a file that may be huge, whose bytes are only read when they are used. No zero follows them.
Source *map_source(Job *job, const char *path, size_t limit, Location wanted_at);

// Writes under a temporary name and renames, so that a failure or a kill leaves any old file whole.
void write_file(Job *job, const char *path, const void *data, size_t size);

bool is_file(const char *path);
bool is_folder(const char *path);
const char *path_folder(Arena *arena, const char *path);
// `path` itself if it is absolute.
const char *path_join(Arena *arena, const char *folder, const char *path);
// The last component, and the same without its ending.
const char *path_name(const char *path);
const char *path_stem(Arena *arena, const char *path);
// Such as ".yaml", or "".
const char *path_ending(const char *path);
// The absolute path without links, or `path` itself if nothing is there.
const char *real_path(Arena *arena, const char *path);

// The names in a folder that do not begin with a dot, sorted; none if it cannot be read.
Strings list_folder(Arena *arena, const char *path);
// Makes its parents too. It may already exist.
void make_folder(Job *job, const char *path);

#endif
