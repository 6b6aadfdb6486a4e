// A unit of work that can fail: its arena, and errors that name a place in a user's file.
//
// `fail` unwinds to the nearest `job_try`. Nothing leaks, since all memory lives in the arena and other resources are
// handed to `arena_defer`.
#ifndef TILECAST_SUPPORT_JOB_H
#define TILECAST_SUPPORT_JOB_H

#include "support/arena.h"

#include <setjmp.h>
#include <stdbool.h>

typedef struct {
  const char *path;
  const char *text; // Followed by a zero byte.
  size_t size;
} Source;

// A text that is no file. Messages call it by `name`.
const Source *text_source(Arena *arena, const char *name, const char *text);

// Lines and columns count from 1. Without a source it is nowhere; with line 0 it is the whole file.
typedef struct {
  const Source *source;
  int line, column;
} Location;

#define NOWHERE ((Location){0})

typedef struct PathUse PathUse;

// Start one as `Job job = {arena_create()}`.
typedef struct {
  Arena *arena;
  const char *error; // The whole message after a failure, without a final newline.
  jmp_buf *escape;
  bool quiet;
  PathUse *paths; // Those that it has used, latest first. See support/paths.h.
} Job;

// Runs `body`, and returns false with `job->error` set if it failed. Calls may nest.
bool job_try(Job *job, void (*body)(Job *job, void *data), void *data);
// For a failure that nobody will read: its message lacks the place, whose line takes a search of the file.
bool job_try_quietly(Job *job, void (*body)(Job *job, void *data), void *data);

// Runs `body` in a job of its own, whose memory and resources are released before these return. The first returns its
// error or null; the second passes the failure on.
const char *try_scratch(Job *job, void (*body)(Job *scratch, void *data), void *data);
void run_scratch(Job *job, void (*body)(Job *scratch, void *data), void *data);

// The user's mistake: "file:line:column: error: message", the line and a caret.
__attribute__((format(printf, 3, 4))) _Noreturn void fail(Job *job, Location where, const char *format, ...);

// Our mistake, worded so that the user does not look for their own.
__attribute__((format(printf, 3, 4))) _Noreturn void fail_internal(Job *job, Location where, const char *format, ...);

// Fails with a finished message, such as another job's error.
_Noreturn void fail_verbatim(Job *job, const char *message);

// In the source's text; null if it has no such line.
const char *line_start(Location where);

// "file:line:column: label: message", the line and a caret.
const char *describe_at(Arena *arena, Location where, const char *label, const char *message);

#endif
