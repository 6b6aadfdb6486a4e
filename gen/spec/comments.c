// Finds comments, which libyaml drops: each '#' outside the scalars that it reports begins one.
#include "spec/comments.h"

#include <string.h>
#include <yaml.h>

typedef enum { OUTSIDE, IN_SCALAR, IN_BLOCK_SCALAR } Place;

// One for each character, since libyaml counts those and not bytes.
static const Place *find_scalars(Job *job, const Source *source) {
  Place *places = NEW_ARRAY(job->arena, Place, source->size + 1);
  yaml_parser_t parser;
  if (!yaml_parser_initialize(&parser)) fail(job, (Location){source}, "out of memory");
  yaml_parser_set_input_string(&parser, (const unsigned char *)source->text, source->size);
  yaml_parser_set_encoding(&parser, YAML_UTF8_ENCODING);
  yaml_token_t token;
  while (yaml_parser_scan(&parser, &token) && token.type != YAML_STREAM_END_TOKEN) {
    for (size_t i = token.start_mark.index; token.type == YAML_SCALAR_TOKEN && i < token.end_mark.index; i++)
      places[i] = token.data.scalar.style < YAML_LITERAL_SCALAR_STYLE ? IN_SCALAR : IN_BLOCK_SCALAR;
    yaml_token_delete(&token);
  }
  yaml_parser_delete(&parser);
  return places;
}

Comments yaml_comments(Job *job, const Source *source) {
  const Place *place = find_scalars(job, source);
  Comments comments = {0};
  int line = 1;
  const char *start = source->text; // Of the line.
  bool in_block = false;            // The line begins in a block scalar, whose own first line may have a comment.
  const char *comment_end = start;
  for (const char *next = start; *next; next++) {
    bool in_scalar = *place == IN_SCALAR || (*place == IN_BLOCK_SCALAR && in_block);
    if (*next == '#' && !in_scalar && next >= comment_end) {
      comment_end = next + strcspn(next, "\r\n");
      bool trails = start + strspn(start, " \t") < next;
      PUSH(job->arena, comments, (Comment){arena_substring(job->arena, next, comment_end - next), line, trails});
    }
    if (*next == '\n' || (*next == '\r' && next[1] != '\n')) {
      line++;
      start = next + 1;
      in_block = *place == IN_BLOCK_SCALAR && place[1] == IN_BLOCK_SCALAR;
    }
    place += (next[1] & 0xC0) != 0x80;
  }
  return comments;
}
