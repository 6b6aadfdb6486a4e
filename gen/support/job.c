// Unwinding and the layout of error messages.
#include "support/job.h"

#include "support/text.h"

enum { WIDEST_EXCERPT = 160 };

const Source *text_source(Arena *arena, const char *name, const char *text) {
  return NEW_WITH(arena, Source, name, text, strlen(text));
}

bool job_try(Job *job, void (*body)(Job *job, void *data), void *data) {
  jmp_buf escape, *outer = job->escape;
  job->escape = &escape;
  if (setjmp(escape)) {
    job->escape = outer;
    return false;
  }
  body(job, data);
  job->escape = outer;
  return true;
}

bool job_try_quietly(Job *job, void (*body)(Job *job, void *data), void *data) {
  bool outer = job->quiet;
  job->quiet = true;
  bool done = job_try(job, body, data);
  job->quiet = outer;
  return done;
}

const char *try_scratch(Job *job, void (*body)(Job *scratch, void *data), void *data) {
  Job scratch = {arena_create()};
  const char *error = job_try(&scratch, body, data) ? NULL : arena_string(job->arena, scratch.error);
  arena_destroy(scratch.arena);
  return error;
}

void run_scratch(Job *job, void (*body)(Job *scratch, void *data), void *data) {
  const char *error = try_scratch(job, body, data);
  if (error) fail_verbatim(job, error);
}

static bool continues_character(char byte) {
  return (byte & 0xC0) == 0x80;
}

const char *line_start(Location where) {
  const char *line = where.source->text;
  for (int number = 1; line && number < where.line; number++) {
    line = strchr(line, '\n');
    if (line) line++;
  }
  return line;
}

// Columns count characters. A very long line is cut to the part around the caret.
static void append_excerpt(Text *text, Location where) {
  const char *line = line_start(where);
  if (!line) return;
  const char *end = line + strcspn(line, "\r\n");
  const char *caret = line;
  for (int column = 1; column < where.column && caret < end; column++)
    for (caret++; continues_character(*caret);)
      caret++;
  if (caret - line > WIDEST_EXCERPT) line = caret - WIDEST_EXCERPT / 2;
  if (end - caret > WIDEST_EXCERPT) end = caret + WIDEST_EXCERPT / 2;
  text_format(text, "\n  %.*s\n  ", (int)(end - line), line);
  for (; line < caret; line++)
    if (!continues_character(*line)) text_append(text, *line == '\t' ? "\t" : " ");
  text_append(text, "^");
}

const char *describe_at(Arena *arena, Location where, const char *label, const char *message) {
  Text text = {arena};
  if (where.source && where.line)
    text_format(&text, "%s:%d:%d: ", where.source->path, where.line, where.column);
  else if (where.source)
    text_format(&text, "%s: ", where.source->path);
  text_format(&text, "%s: %s", label, message);
  if (where.source && where.line) append_excerpt(&text, where);
  return text.data;
}

void fail_verbatim(Job *job, const char *message) {
  job->error = arena_string(job->arena, message);
  longjmp(*job->escape, 1);
}

void fail(Job *job, Location where, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_vformat(job->arena, format, arguments);
  va_end(arguments);
  fail_verbatim(job, describe_at(job->arena, job->quiet ? NOWHERE : where, "error", message));
}

void fail_internal(Job *job, Location where, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_vformat(job->arena, format, arguments);
  va_end(arguments);
  fail_verbatim(job, describe_at(job->arena, where, "internal error (a bug in tilecast)", message));
}
