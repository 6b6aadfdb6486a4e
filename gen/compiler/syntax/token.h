// Python source as tokens. All of Python is accepted here, since a template's file may hold any host code.
#ifndef TILECAST_COMPILER_SYNTAX_TOKEN_H
#define TILECAST_COMPILER_SYNTAX_TOKEN_H

#include "support/job.h"

typedef enum {
  TOKEN_NAME, // Keywords too.
  TOKEN_NUMBER,
  TOKEN_STRING, // With its prefix and quotes.
  TOKEN_SYMBOL,
  TOKEN_NEWLINE,
  TOKEN_INDENT,
  TOKEN_DEDENT,
  TOKEN_END,
} TokenKind;

typedef struct {
  TokenKind kind;
  const char *text;
  Location at;
} Token;

// The tokens of `text`, which starts at `start`, up to and including a TOKEN_END.
const Token *tokenize(Job *job, const char *text, size_t size, Location start);

// The same for an expression of a spec, which has no lines and no comments, and whose strings have no escapes.
const Token *tokenize_expression(Job *job, const char *text, Location start);

#endif
