// What the parts of the parser share.
#ifndef TILECAST_COMPILER_SYNTAX_PARSER_H
#define TILECAST_COMPILER_SYNTAX_PARSER_H

#include "compiler/syntax/syntax.h"
#include "support/text.h"

typedef struct {
  Job *job;
  const Token *token;
  int depth;
  bool in_spec; // Strings have no escapes, and the keywords of statements are ordinary names.
} Parser;

static inline bool looking_at(const Parser *parser, const char *text) {
  const Token *token = parser->token;
  return (token->kind == TOKEN_NAME || token->kind == TOKEN_SYMBOL) && token->text[0] == text[0] &&
         same_text(token->text, text);
}

static inline bool accept(Parser *parser, const char *text) {
  bool found = looking_at(parser, text);
  parser->token += found;
  return found;
}

static inline bool accept_kind(Parser *parser, TokenKind kind) {
  bool found = parser->token->kind == kind;
  parser->token += found;
  return found;
}

_Noreturn void fail_expecting(const Parser *parser, const char *what);
void expect(Parser *parser, const char *text);
const char *expect_name(Parser *parser);
// Counts one more level of the tree, so that nothing that walks it can run out of stack. The caller restores `depth`.
void nest(Parser *parser);
Node *new_node(Parser *parser, NodeKind kind, Location at);

Node *new_operation(Parser *parser, Operation operation, Location at, Node *first, Node *second);

Node *parse_single(Parser *parser);
// Expressions with commas between them make a tuple.
Node *parse_tuple(Parser *parser);
Node *parse_targets(Parser *parser);
Nodes parse_parameters(Parser *parser, const char *closing);
Node *parse_number(Parser *parser);
Node *parse_strings(Parser *parser);
Node *parse_simple_statement(Parser *parser);
// The binary operator of an augmented assignment such as `+=`, if the parser is at one.
bool accept_augmented(Parser *parser, Operation *operation);

#endif
