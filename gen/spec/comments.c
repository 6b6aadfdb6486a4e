// Finds comments, which libyaml drops: each '#' outside the scalars that it reports begins one.
#include "spec/comments.h"

#include <stdint.h>
#include <string.h>
#include <yaml.h>

typedef struct {
  Arena *arena;
  const char *next;
  size_t characters; // Before `next`. libyaml counts these, not bytes.
  int line;
  bool line_has_text;
  Comments comments;
} Cursor;

static void step(Cursor *cursor) {
  char byte = *cursor->next++;
  while ((*cursor->next & 0xC0) == 0x80)
    cursor->next++;
  cursor->characters++;
  if (byte == '\n' || (byte == '\r' && *cursor->next != '\n')) {
    cursor->line++;
    cursor->line_has_text = false;
  } else if (byte != ' ' && byte != '\t') {
    cursor->line_has_text = true;
  }
}

static void skip_to(Cursor *cursor, size_t characters) {
  while (*cursor->next && cursor->characters < characters)
    step(cursor);
}

static void collect_to(Cursor *cursor, size_t characters) {
  while (*cursor->next && cursor->characters < characters) {
    if (*cursor->next != '#') {
      step(cursor);
      continue;
    }
    size_t length = strcspn(cursor->next, "\r\n");
    PUSH(cursor->arena, cursor->comments,
         (Comment){arena_substring(cursor->arena, cursor->next, length), cursor->line, cursor->line_has_text});
    for (const char *end = cursor->next + length; cursor->next < end;)
      step(cursor);
  }
}

static void pass_scalar(Cursor *cursor, const yaml_token_t *token) {
  collect_to(cursor, token->start_mark.index);
  // A block scalar's first line holds only its sign, and perhaps a comment.
  if (*cursor->next == '|' || *cursor->next == '>')
    collect_to(cursor, cursor->characters + strcspn(cursor->next, "#\r\n") + 1);
  skip_to(cursor, token->end_mark.index);
}

Comments yaml_comments(Job *job, const Source *source) {
  Cursor cursor = {job->arena, source->text, .line = 1};
  yaml_parser_t parser;
  if (!yaml_parser_initialize(&parser)) fail(job, (Location){source}, "out of memory");
  yaml_parser_set_input_string(&parser, (const unsigned char *)source->text, source->size);
  yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);
  yaml_token_t token;
  while (yaml_parser_scan(&parser, &token) && token.type != YAML_STREAM_END_TOKEN) {
    if (token.type == YAML_SCALAR_TOKEN) pass_scalar(&cursor, &token);
    yaml_token_delete(&token);
  }
  yaml_parser_delete(&parser);
  collect_to(&cursor, SIZE_MAX);
  return cursor.comments;
}
