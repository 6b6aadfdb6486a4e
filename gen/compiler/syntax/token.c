// The lexer. Indentation becomes INDENT and DEDENT tokens, and line ends inside brackets vanish, as in Python.
// Lines end in LF alone.
#include "compiler/syntax/token.h"

#include "support/text.h"

#include <ctype.h>

enum { TAB_WIDTH = 8, MOST_TOKENS = 500000, LONGEST_NAME = 1000 };

// Two lines must compare alike in both measures, or else their blocks would depend on the width of a tab.
typedef struct {
  int columns, characters;
} Indent;

typedef struct {
  Job *job;
  const char *next, *end;
  Location at;
  bool in_spec;
  VECTOR(Token) tokens;
  VECTOR(Indent) indents;
  VECTOR(Token) brackets; // Those still open.
  size_t formatted_bytes; // Each may become a token when its f-string is parsed.
} Lexer;

static char peek(const Lexer *lexer, ptrdiff_t ahead) {
  return lexer->end - lexer->next > ahead ? lexer->next[ahead] : 0;
}

static void advance(Lexer *lexer, int count) {
  for (; count > 0 && lexer->next < lexer->end; count--) {
    char byte = *lexer->next++;
    if (byte == '\n') {
      lexer->at.line++;
      lexer->at.column = 1;
    } else if ((byte & 0xC0) != 0x80)
      lexer->at.column++;
  }
}

// Text that is pasted from a web page brings these along, and they would pass for part of a name.
static void refuse_invisible(Lexer *lexer, const char *word, Location at) {
  static const char *const CHARACTERS[][2] = {{"\u00A0", "a no-break space"},
                                              {"\u200B", "a zero-width space"},
                                              {"\u3000", "an ideographic space"},
                                              {"\uFEFF", "a byte-order mark"}};
  for (size_t i = 0; i < COUNT_OF(CHARACTERS); i++)
    if (strstr(word, CHARACTERS[i][0]))
      fail(lexer->job, at, "there is %s here, which Python does not allow; type this line again", CHARACTERS[i][1]);
}

static void add_token(Lexer *lexer, TokenKind kind, const char *text, Location at) {
  if (kind == TOKEN_NAME || kind == TOKEN_NUMBER) refuse_invisible(lexer, text, at);
  if (kind == TOKEN_NAME && strlen(text) > LONGEST_NAME)
    fail(lexer->job, at, "a name has at most %d bytes", LONGEST_NAME);
  if (lexer->tokens.count + lexer->formatted_bytes >= MOST_TOKENS)
    fail(lexer->job, at, "a file holds at most %d tokens; split it up", MOST_TOKENS);
  PUSH(lexer->job->arena, lexer->tokens, (Token){kind, text, at});
}

static bool in_name(char byte) {
  return isalnum((unsigned char)byte) || byte == '_' || (byte & 0x80);
}
static bool is_quote(char byte) {
  return byte == '"' || byte == '\'';
}

static bool is_digit(char byte) {
  return byte >= '0' && byte <= '9';
}

// Inside the braces of an f-string, a quote opens a string of its own.
static void skip_string(Lexer *lexer, bool formatted, Location start) {
  char quote = peek(lexer, 0);
  char inner = 0;
  int length = peek(lexer, 1) == quote && peek(lexer, 2) == quote ? 3 : 1;
  int braces = 0;
  for (advance(lexer, length);; advance(lexer, 1)) {
    char byte = peek(lexer, 0);
    if (!byte || (byte == '\n' && length == 1 && !braces)) fail(lexer->job, start, "this string is never closed");
    bool doubled_brace = formatted && byte == '{' && !braces && peek(lexer, 1) == '{';
    if (doubled_brace || (byte == '\\' && peek(lexer, 1) != '{' && !lexer->in_spec))
      advance(lexer, 1);
    else if (inner)
      inner = byte == inner ? 0 : inner;
    else if (braces && is_quote(byte))
      inner = byte;
    else if (formatted && byte == '{')
      braces++;
    else if (braces && byte == '}')
      braces--;
    else if (byte == quote && (length == 1 || (peek(lexer, 1) == quote && peek(lexer, 2) == quote)))
      break;
  }
  advance(lexer, length);
}

static void skip_number(Lexer *lexer) {
  bool hexadecimal = peek(lexer, 0) == '0' && (peek(lexer, 1) | ' ') == 'x';
  while (in_name(peek(lexer, 0)) || peek(lexer, 0) == '.') {
    bool signed_exponent =
        !hexadecimal && (peek(lexer, 0) | ' ') == 'e' && (peek(lexer, 1) == '+' || peek(lexer, 1) == '-');
    advance(lexer, signed_exponent ? 2 : 1);
  }
}

static void skip_symbol(Lexer *lexer) {
  char byte = peek(lexer, 0);
  bool is_symbol = (byte && strchr("+-*/%&|^~<>=@.,:;()[]{}", byte)) || after_prefix(lexer->next, "!=");
  if (!is_symbol)
    fail(lexer->job, lexer->at, "unexpected character (byte 0x%02x); %s", byte,
         lexer->in_spec ? "an expression has no such symbol" : "a template is Python source in UTF-8");
  // An operator may be doubled, and then have an `=`: *, **, *= and **=.
  int length = strchr("*/<>", byte) && peek(lexer, 1) == byte ? 2 : 1;
  if (peek(lexer, length) == '=' && !strchr("~.,;()[]{}", byte)) length++;
  if (after_prefix(lexer->next, "->")) length = 2;
  if (after_prefix(lexer->next, "...")) length = 3;
  advance(lexer, length);
}

static TokenKind skip_token(Lexer *lexer) {
  const char *start = lexer->next;
  Location at = lexer->at;
  if (is_digit(peek(lexer, 0)) || (peek(lexer, 0) == '.' && is_digit(peek(lexer, 1)))) {
    skip_number(lexer);
    return TOKEN_NUMBER;
  }
  while (in_name(peek(lexer, 0)))
    advance(lexer, 1);
  size_t length = lexer->next - start;
  if (is_quote(peek(lexer, 0)) && length <= 2 && strspn(start, "rRbBfFuU") == length) {
    bool formatted = memchr(start, 'f', length) || memchr(start, 'F', length);
    skip_string(lexer, formatted, at);
    if (formatted) lexer->formatted_bytes += (size_t)(lexer->next - start);
    return TOKEN_STRING;
  }
  if (length) return TOKEN_NAME;
  skip_symbol(lexer);
  return TOKEN_SYMBOL;
}

static void track_bracket(Lexer *lexer, Token token) {
  static const char OPENING[] = "([{";
  static const char CLOSING[] = ")]}";
  if (strchr(OPENING, token.text[0])) PUSH(lexer->job->arena, lexer->brackets, token);
  const char *closing = strchr(CLOSING, token.text[0]);
  if (!closing) return;
  if (!lexer->brackets.count) fail(lexer->job, token.at, "this '%s' closes nothing", token.text);
  Token open = lexer->brackets.items[--lexer->brackets.count];
  if (open.text[0] != OPENING[closing - CLOSING])
    fail(lexer->job, token.at, "this '%s' does not match the '%s' on line %d", token.text, open.text, open.at.line);
}

static void read_token(Lexer *lexer) {
  const char *start = lexer->next;
  Location at = lexer->at;
  TokenKind kind = skip_token(lexer);
  const char *text = arena_substring(lexer->job->arena, start, lexer->next - start);
  add_token(lexer, kind, text, at);
  if (kind == TOKEN_SYMBOL) track_bracket(lexer, (Token){kind, text, at});
}

static Indent current_indent(const Lexer *lexer) {
  return lexer->indents.count ? lexer->indents.items[lexer->indents.count - 1] : (Indent){0};
}

static void indent_to(Lexer *lexer, Indent width) {
  bool dedented = false;
  for (; width.columns < current_indent(lexer).columns; lexer->indents.count--) {
    add_token(lexer, TOKEN_DEDENT, "the end of the block", lexer->at);
    dedented = true;
  }
  Indent outer = current_indent(lexer);
  bool deeper = width.columns > outer.columns;
  if (deeper && dedented) fail(lexer->job, lexer->at, "this line's indentation matches no outer block");
  if (deeper ? width.characters <= outer.characters : width.characters != outer.characters)
    fail(lexer->job, lexer->at,
         "this line's block depends on the width of a tab; indent with tabs or with spaces, not both");
  if (!deeper) return;
  PUSH(lexer->job->arena, lexer->indents, width);
  add_token(lexer, TOKEN_INDENT, "an indented line", lexer->at);
}

// Returns how wide the blanks before a comment or a token are.
static Indent skip_blanks(Lexer *lexer) {
  Indent width = {0};
  for (char byte; (byte = peek(lexer, 0)) && strchr(" \t\f", byte); advance(lexer, 1)) {
    width.columns += byte == '\t' ? TAB_WIDTH - width.columns % TAB_WIDTH : 1;
    width.characters++;
    if (byte == '\f') width = (Indent){0};
  }
  if (peek(lexer, 0) == '#')
    while (lexer->next < lexer->end && *lexer->next != '\n')
      advance(lexer, 1);
  return width;
}

static void read_logical_line(Lexer *lexer) {
  Indent width = skip_blanks(lexer);
  if (lexer->next == lexer->end || *lexer->next == '\n') return;
  indent_to(lexer, width);
  for (; lexer->next < lexer->end && (*lexer->next != '\n' || lexer->brackets.count); skip_blanks(lexer)) {
    if (*lexer->next == '\n') {
      advance(lexer, 1);
    } else if (*lexer->next == '\\' && peek(lexer, 1) == '\n') {
      advance(lexer, 2);
    } else {
      read_token(lexer);
    }
  }
  add_token(lexer, TOKEN_NEWLINE, "the end of the line", lexer->at);
}

const Token *tokenize(Job *job, const char *text, size_t size, Location start) {
  Lexer lexer = {job, text, text + size, start};
  const char *after_mark = after_prefix(text, "\uFEFF");
  if (after_mark) lexer.next = after_mark;
  for (; lexer.next < lexer.end; advance(&lexer, 1))
    read_logical_line(&lexer);
  FOR_EACH (open, lexer.brackets)
    fail(job, open->at, "this '%s' is never closed", open->text);
  indent_to(&lexer, (Indent){0});
  add_token(&lexer, TOKEN_END, "the end of the file", lexer.at);
  return lexer.tokens.items;
}

static void refuse_slips(const Lexer *lexer) {
  static const char *const SLIPS[][2] = {
      {"&&", "and"}, {"||", "or"}, {"!", "not"}, {"=", "=="}, {"?", "a if c else b"}};
  for (size_t i = 0; i < COUNT_OF(SLIPS); i++)
    if (after_prefix(lexer->next, SLIPS[i][0]) && peek(lexer, 1) != '=')
      fail(lexer->job, lexer->at, "unexpected '%s'; did you mean '%s'?", SLIPS[i][0], SLIPS[i][1]);
  bool follows_string = lexer->tokens.count && lexer->tokens.items[lexer->tokens.count - 1].kind == TOKEN_STRING;
  if (follows_string && is_quote(*lexer->next)) fail(lexer->job, lexer->at, "two strings need a comma between them");
}

const Token *tokenize_expression(Job *job, const char *text, Location start) {
  Lexer lexer = {job, text, text + strlen(text), start, .in_spec = true};
  while (*lexer.next) {
    refuse_slips(&lexer);
    if (isspace((unsigned char)*lexer.next))
      advance(&lexer, 1);
    else
      read_token(&lexer);
  }
  add_token(&lexer, TOKEN_END, "the end of the expression", lexer.at);
  return lexer.tokens.items;
}
