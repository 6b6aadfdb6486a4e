// The syntax of a template: what a file defines, and the trees of its functions.
//
// A function's body is parsed when something first calls it, so host code is never held to our subset of Python.
#ifndef TILECAST_COMPILER_SYNTAX_SYNTAX_H
#define TILECAST_COMPILER_SYNTAX_SYNTAX_H

#include "compiler/syntax/operators.h"
#include "compiler/syntax/token.h"

// Wide enough for every int64 and uint64, and for the products of sizes.
__extension__ typedef __int128 Integer;

typedef enum {
  NODE_NAME,          // text; also None, True and False. With `first`, it stands for that NODE_NAMED.
  NODE_INTEGER,       // integer
  NODE_FLOAT,         // real
  NODE_STRING,        // text
  NODE_FORMAT,        // items, joined as text
  NODE_FIELD,         // {first:text} in an f-string
  NODE_NAMED,         // (second := first); or (text := first), for the middle of a chain of comparisons
  NODE_ELLIPSIS,      //
  NODE_TUPLE,         // items; a list too
  NODE_COMPREHENSION, // [first for items], where an item is a NODE_FOR or a condition
  NODE_LAMBDA,        // lambda items: body
  NODE_UNARY,         // operation first
  NODE_BINARY,        // first operation second
  NODE_CONDITIONAL,   // second if first else third
  NODE_ATTRIBUTE,     // first.text
  NODE_SUBSCRIPT,     // first[items]
  NODE_SLICE,         // first:second:third
  NODE_CALL,          // first(items)
  NODE_KEYWORD,       // text=first
  NODE_STAR,          // *first
  NODE_PARAMETER,     // text: second = first
  NODE_REST,          // *text, as a parameter

  NODE_EXPRESSION, // first
  NODE_ASSIGN,     // items: second = first
  NODE_IF,         // if first: body else: otherwise
  NODE_FOR,        // for first in second: body
  NODE_WHILE,      // while first: body
  NODE_RETURN,     // return first
  NODE_BREAK,
  NODE_CONTINUE,
  NODE_ASSERT,   // assert first, second
  NODE_RAISE,    // raise first
  NODE_FUNCTION, // def text(items): body
} NodeKind;

typedef struct Node Node;
typedef VECTOR(Node *) Nodes;

struct Node {
  NodeKind kind;
  Operation operation;
  Location at;
  const char *text;
  union {
    Integer integer;
    double real;
  };
  bool grouped; // It stands in parentheses or brackets.
  Node *first, *second, *third;
  Nodes items, body, otherwise;
};

typedef enum {
  LEVEL_HOST, // No decorator of ours: it can only run at compile time.
  LEVEL_TILE,
  LEVEL_THREAD,
} Level;

// One of the module-level `if` tests around a definition.
typedef struct Condition {
  const struct Condition *outer;
  const Node *test; // Null if it is outside our subset.
  bool holds;
} Condition;

typedef enum {
  DEFINITION_FUNCTION,
  DEFINITION_VALUE,
  DEFINITION_IMPORT,
  DEFINITION_AGGREGATE, // Its `value`, if any, gives the base classes.
  DEFINITION_UNUSABLE,  // Host code outside our subset, which is an error only when a kernel names it.
} DefinitionKind;

// A module-level binding of a name. `from m import *` has the name "*".
typedef struct Definition {
  DefinitionKind kind;
  const char *name;
  Location at;
  const Condition *condition;
  bool fallback; // It stands in an `except` clause.

  Level level;
  const Token *start; // A function's `def`, or the first of an unparsed assignment.
  const Node *value;
  const char *module, *member; // `module` starts with dots if it is relative; `member` is null for `import m`.
  bool unparsed;               // An assignment that is outside our subset.

  const struct Definition *members; // Of an aggregate.
  size_t member_count;
  bool is_field;  // A member with an annotation. It may lack a value.
  bool is_static; // A member under @staticmethod.
} Definition;

typedef VECTOR(Definition) Definitions;

Definitions parse_module(Job *job, const Source *source);
const Node *parse_function(Job *job, const Definition *definition);
// Gives the reason why a definition is unparsed.
_Noreturn void fail_to_parse(Job *job, const Definition *definition);

#endif
