// Parses numbers, strings and f-strings.
#include "compiler/syntax/parser.h"

#include <ctype.h>
#include <stdlib.h>

static bool read_integer(const char *digits, Integer *value) {
  int base = 10;
  if (digits[0] == '0' && digits[1] && strchr("xob", digits[1])) {
    static const int BASES[] = {['x'] = 16, ['o'] = 8, ['b'] = 2};
    base = BASES[(unsigned char)digits[1]];
    digits += 2;
  }
  if (!*digits) return false;
  for (*value = 0; *digits; digits++) {
    if (!isxdigit((unsigned char)*digits)) return false;
    int digit = isdigit((unsigned char)*digits) ? *digits - '0' : tolower((unsigned char)*digits) - 'a' + 10;
    if (digit >= base || __builtin_mul_overflow(*value, base, value) || __builtin_add_overflow(*value, digit, value))
      return false;
  }
  return true;
}

Node *parse_number(Parser *parser) {
  const Token *token = parser->token++;
  char *digits = arena_string(parser->job->arena, token->text);
  char *end = digits;
  for (const char *next = token->text; *next; next++)
    if (*next != '_') *end++ = (char)tolower((unsigned char)*next);
  *end = 0;
  Node *node = new_node(parser, NODE_INTEGER, token->at);
  if (read_integer(digits, &node->integer)) return node;
  node->kind = NODE_FLOAT;
  node->real = strtod(digits, &end);
  if (*end || strchr(digits, 'x') || !strpbrk(digits, ".e"))
    fail(parser->job, token->at, "'%.40s' is not a float or an integer below 2^127", token->text);
  return node;
}

// Appends what the escape at `next` stands for, and returns its last character.
static const char *append_escape(Text *text, const char *next) {
  static const char NAMES[] = "ntr\\'\"", MEANINGS[] = "\n\t\r\\'\"";
  const char *known = strchr(NAMES, next[1]);
  if (known)
    text_write(text, &MEANINGS[known - NAMES], 1);
  else if (next[1] != '\n')
    text_write(text, next, 2);
  return next + 1;
}

static void add_text(Parser *parser, Node *format, Text *text) {
  Node *piece = new_node(parser, NODE_STRING, format->at);
  piece->text = text_string(text);
  PUSH(parser->job->arena, format->items, piece);
  *text = (Text){text->arena};
}

// field = "{" expression "="? ("!" conversion)? (":" format)? "}". Returns the closing brace.
static const char *add_field(Parser *parser, Node *format, const char *open, const char *end) {
  const char *close = open + 1, *stop = NULL;
  for (int depth = 0; close < end && (depth || *close != '}'); close++) {
    depth += !!strchr("([{", *close) - !!strchr(")]}", *close);
    if (!depth && !stop && (*close == ':' || (*close == '!' && close[1] != '='))) stop = close;
  }
  if (close >= end) fail(parser->job, format->at, "a '{' in this f-string is never closed");
  const char *source = arena_format(parser->job->arena, "(%.*s)", (int)((stop ? stop : close) - open - 1), open + 1);
  char *labelled = strstr(source, "=)");
  if (labelled) *labelled = ' ';
  Parser inner = {parser->job, tokenize(parser->job, source, strlen(source), format->at), parser->depth};
  Node *field = new_node(parser, NODE_FIELD, format->at);
  field->first = parse_single(&inner);
  const char *colon = stop ? memchr(stop, ':', (size_t)(close - stop)) : NULL;
  field->text = colon ? arena_substring(parser->job->arena, colon + 1, (size_t)(close - colon - 1)) : "";
  PUSH(parser->job->arena, format->items, field);
  return close;
}

// Neighbouring strings are one.
Node *parse_strings(Parser *parser) {
  Node *format = new_node(parser, NODE_FORMAT, parser->token->at);
  Text text = {parser->job->arena};
  for (; parser->token->kind == TOKEN_STRING; parser->token++) {
    const char *next = parser->token->text;
    bool raw = parser->in_spec, formatted = false;
    for (; isalpha((unsigned char)*next); next++) {
      raw |= (*next | ' ') == 'r';
      formatted |= (*next | ' ') == 'f';
    }
    size_t quotes = next[1] == next[0] && next[2] == next[0] ? 3 : 1;
    const char *end = next + strlen(next) - quotes;
    for (next += quotes; next < end; next++) {
      if (*next == '\\' && !raw) {
        next = append_escape(&text, next);
      } else if (formatted && *next == '{' && next[1] != '{') {
        add_text(parser, format, &text);
        next = add_field(parser, format, next, end);
      } else {
        text_write(&text, next, 1);
        next += formatted && (*next == '{' || *next == '}') && next[1] == *next;
      }
    }
  }
  add_text(parser, format, &text);
  return format->items.count == 1 ? format->items.items[0] : format;
}
