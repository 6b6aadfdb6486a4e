// Splits PTX into words, numbers, strings and marks.
#include "sim/ptx/reader.h"

#include <math.h>
#include <string.h>

void sim_refuse(Reader *reader, uint32_t line, const char *format, ...) {
  sim_say(reader->escape.result, "PTX line %u: ", line);
  va_list arguments;
  va_start(arguments, format);
  sim_vsay(reader->escape.result, format, arguments);
  va_end(arguments);
  sim_escape(&reader->escape, SIM_BAD_PTX);
}

void sim_expected(Reader *reader, const char *what) {
  Token found = reader->token;
  if (found.kind == TOKEN_END) sim_refuse(reader, found.line, "expected %s, but the text ends", what);
  sim_refuse(reader, found.line, "expected %s, not '%.*s'", what, SHOW(found));
}

static char peek(const Reader *reader, int ahead) {
  return ahead < reader->end - reader->cursor ? reader->cursor[ahead] : 0;
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

static bool starts_word(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$' || c == '%' || c == '.';
}

static void skip_block_comment(Reader *reader) {
  uint32_t line = reader->line;
  for (reader->cursor += 2; peek(reader, 0) != '*' || peek(reader, 1) != '/'; reader->cursor++) {
    if (!peek(reader, 0)) sim_refuse(reader, line, "a comment does not end");
    reader->line += peek(reader, 0) == '\n';
  }
  reader->cursor += 2;
}

static void skip_blanks(Reader *reader) {
  for (;;) {
    char c = peek(reader, 0);
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') {
      reader->line += c == '\n';
      reader->cursor++;
    } else if (c == '/' && peek(reader, 1) == '/') {
      while (peek(reader, 0) && peek(reader, 0) != '\n')
        reader->cursor++;
    } else if (c == '/' && peek(reader, 1) == '*') {
      skip_block_comment(reader);
    } else {
      return;
    }
  }
}

static unsigned digit_value(char c) {
  if (is_digit(c)) return c - '0';
  return (c | ' ') >= 'a' && (c | ' ') <= 'f' ? (c | ' ') - 'a' + 10 : 16;
}

static uint64_t scan_digits(Reader *reader, int prefix, unsigned base) {
  reader->cursor += prefix;
  if (digit_value(peek(reader, 0)) >= base) sim_refuse(reader, reader->line, "a number has no digits");
  uint64_t value = 0;
  for (unsigned digit = 0; (digit = digit_value(peek(reader, 0))) < base; reader->cursor++) {
    if (value > (UINT64_MAX - digit) / base) sim_refuse(reader, reader->line, "a number needs more than 64 bits");
    value = value * base + digit;
  }
  return value;
}

// strtod would follow the caller's locale.
static uint64_t scan_decimal_fraction(Reader *reader) {
  long double digits = 0, exponent = 0;
  for (; is_digit(peek(reader, 0)); reader->cursor++)
    digits = digits * 10 + (peek(reader, 0) - '0');
  reader->cursor += peek(reader, 0) == '.';
  for (; is_digit(peek(reader, 0)); reader->cursor++, exponent--)
    digits = digits * 10 + (peek(reader, 0) - '0');
  if ((peek(reader, 0) | ' ') == 'e') {
    char sign = peek(reader, 1);
    bool has_sign = sign == '-' || sign == '+';
    long double magnitude = scan_digits(reader, has_sign ? 2 : 1, 10);
    exponent += sign == '-' ? -magnitude : magnitude;
  }
  double value = (double)(digits * powl(10, exponent));
  uint64_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static void scan_number(Reader *reader, Token *token) {
  int digits = 1;
  int prefix = peek(reader, 0) == '0' ? peek(reader, 1) | ' ' : 0;
  while (is_digit(peek(reader, digits)))
    digits++;
  token->kind = TOKEN_INTEGER;
  if (prefix == 'f') token->kind = TOKEN_SINGLE;
  if (prefix == 'd') token->kind = TOKEN_DOUBLE;
  if (prefix == 'f' || prefix == 'd' || prefix == 'x' || prefix == 'b') {
    token->bits = scan_digits(reader, 2, prefix == 'b' ? 2 : 16);
  } else if (peek(reader, digits) == '.' || (peek(reader, digits) | ' ') == 'e') {
    token->kind = TOKEN_DOUBLE;
    token->bits = scan_decimal_fraction(reader);
  } else {
    token->bits = scan_digits(reader, 0, prefix ? 8 : 10);
  }
  reader->cursor += peek(reader, 0) == 'U';
}

static void scan_word(Reader *reader) {
  for (;;) {
    char c = peek(reader, 0);
    if (c == ':' && peek(reader, 1) == ':')
      reader->cursor++;
    else if (!starts_word(c) && !is_digit(c))
      return;
    reader->cursor++;
  }
}

static void scan_string(Reader *reader) {
  for (reader->cursor++; peek(reader, 0) != '"'; reader->cursor++) {
    reader->cursor += peek(reader, 0) == '\\';
    if (!peek(reader, 0) || peek(reader, 0) == '\n') sim_refuse(reader, reader->line, "a string does not end");
  }
  reader->cursor++;
}

static Token scan(Reader *reader) {
  skip_blanks(reader);
  Token token = {TOKEN_END, reader->cursor, 0, reader->line, 0};
  char c = peek(reader, 0);
  if (is_digit(c)) {
    scan_number(reader, &token);
  } else if (starts_word(c)) {
    token.kind = TOKEN_WORD;
    scan_word(reader);
  } else if (c == '"') {
    token.kind = TOKEN_STRING;
    scan_string(reader);
  } else if (c) {
    token.kind = TOKEN_MARK;
    reader->cursor++;
  }
  token.length = (int)(reader->cursor - token.text);
  return token;
}

Token sim_take(Reader *reader) {
  Token token = reader->token;
  reader->token = scan(reader);
  return token;
}

bool sim_token_is(Token token, const char *text) {
  return token.length && token.text[0] == text[0] && !strncmp(text, token.text, token.length) && !text[token.length];
}

bool sim_accept(Reader *reader, const char *text) {
  if (!sim_token_is(reader->token, text)) return false;
  sim_take(reader);
  return true;
}

void sim_expect(Reader *reader, const char *text) {
  if (!sim_accept(reader, text)) sim_expected(reader, text);
}

Token sim_expect_word(Reader *reader) {
  if (reader->token.kind != TOKEN_WORD) sim_expected(reader, "a name");
  return sim_take(reader);
}

uint32_t sim_expect_count(Reader *reader, uint32_t limit) {
  Token token = reader->token;
  if (token.kind != TOKEN_INTEGER) sim_expected(reader, "an integer");
  if (token.bits > limit) sim_refuse(reader, token.line, "%.*s is over the limit of %u", SHOW(token), limit);
  return (uint32_t)sim_take(reader).bits;
}

Token sim_expect_number(Reader *reader) {
  bool negative = sim_accept(reader, "-");
  TokenKind kind = reader->token.kind;
  if (kind != TOKEN_INTEGER && kind != TOKEN_SINGLE && kind != TOKEN_DOUBLE) sim_expected(reader, "a number");
  Token token = sim_take(reader);
  uint64_t sign_bit = 1ULL << (kind == TOKEN_SINGLE ? 31 : 63);
  if (negative) token.bits = kind == TOKEN_INTEGER ? -token.bits : token.bits ^ sign_bit;
  return token;
}

uint64_t sim_number_as(Token number, Type type) {
  union {
    uint64_t bits;
    double real;
  } wide = {number.bits};
  union {
    uint32_t bits;
    float real;
  } narrow = {(uint32_t)number.bits};
  if (type == TYPE_PRED) return number.bits ? ALL_LANES : 0;
  if (number.kind == TOKEN_SINGLE && type == TYPE_F64) wide.real = narrow.real;
  if (number.kind != TOKEN_DOUBLE || sim_types[type].bits == 64) return wide.bits;
  narrow.real = (float)wide.real;
  return narrow.bits;
}
