// The log of a sweep: one JSON object a line, only ever appended to, so that a kill loses at most the last line.
#ifndef TILECAST_TUNE_LOG_H
#define TILECAST_TUNE_LOG_H

#include "tune/sweep.h"

enum { LOG_VERSION = 1 };

typedef VECTOR(Machine) Machines;

typedef struct {
  const char *path;
  int file;
  json_t *records; // Lists of them, by the names of their machine, candidate and point.
  Machines machines;
  size_t damaged; // Lines that could not be read.
} Log;

// Reads the file, or creates it. It closes with the job's arena.
Log *open_log(Job *job, const char *path);
// Appends the records of another log that this one lacks.
void merge_log(Job *job, Log *log, const char *path);
// Reads a log's text without any file to append to.
Log *parse_log(Job *job, const Source *source);

// Appends the latest of what the config's result holds: its status, or its last time.
void log_result(Job *job, Log *log, const Sweep *sweep, const Task *task, const Config *config, size_t workload);
// Whether the log has any record of the config, stale or not.
bool log_mentions(Arena *arena, const Log *log, const Sweep *sweep, const Task *task, const Config *config);
// Fills a compiled config's results from the records whose hashes still match, and counts the others as stale.
void resume_config(Arena *arena, const Log *log, Sweep *sweep, const Task *task, Config *config);
// If the log has no current result of a resumed task at all, as after an upgrade, fills it with the latest stale ones.
void take_stale_results(Arena *arena, const Log *log, Sweep *sweep, const Task *task);

#endif
