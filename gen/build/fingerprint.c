// Hashes the tokens of the top-level statements that a kernel can reach. A statement is reached when a reached one
// mentions a name that it defines, in whatever file, which errs only towards calling a result stale.
#include "build/fingerprint.h"

#include <string.h>

#include "compiler/syntax/token.h"
#include "support/file.h"
#include "support/hash.h"
#include "support/text.h"

typedef struct {
  const Token *first, *end;
  bool reached;
} Block;

typedef struct {
  uint64_t name;
  size_t block;
} Definer;

typedef struct {
  Arena *arena;
  VECTOR(Block) blocks;
  VECTOR(Definer) definers;
  VECTOR(size_t) reached;
} Outline;

static bool is_token(const Token *token, TokenKind kind, const char *text) {
  return token->kind == kind && same_text(token->text, text);
}

// A statement runs to the end of its line and through any indented lines, and decorators belong to what follows them.
static const Token *end_of_block(const Token *token) {
  int depth = 0;
  for (bool decorator = is_token(token, TOKEN_SYMBOL, "@"); token->kind != TOKEN_END; token++) {
    depth += (token->kind == TOKEN_INDENT) - (token->kind == TOKEN_DEDENT);
    if (depth > 0 || (token->kind != TOKEN_NEWLINE && token->kind != TOKEN_DEDENT) || token[1].kind == TOKEN_INDENT)
      continue;
    if (!decorator) return token + 1;
    decorator = is_token(token + 1, TOKEN_SYMBOL, "@");
  }
  return token;
}

// NAME = VALUE or NAME: TYPE = VALUE, on one line and with no second target.
static bool is_plain_assignment(const Token *first, const Token *end) {
  int signs = 0;
  for (const Token *token = first; token < end; token++) {
    if (token->kind == TOKEN_INDENT) return false;
    signs += is_token(token, TOKEN_SYMBOL, "=");
  }
  return signs == 1 && (is_token(first + 1, TOKEN_SYMBOL, "=") || is_token(first + 1, TOKEN_SYMBOL, ":"));
}

// A function or a class defines its name, a plain assignment its target, and anything else may define any name in it.
static void note_definitions(Outline *outline, Block block) {
  const Token *first = block.first, *end = block.end;
  for (bool decorator = false; first < end && (decorator || is_token(first, TOKEN_SYMBOL, "@")); first++)
    decorator = first->kind != TOKEN_NEWLINE;
  if (end - first > 1 && (is_token(first, TOKEN_NAME, "def") || is_token(first, TOKEN_NAME, "class")))
    end = ++first + 1;
  else if (is_plain_assignment(first, end))
    end = first + 1;
  for (const Token *token = first; token < end; token++)
    if (token->kind == TOKEN_NAME)
      PUSH(outline->arena, outline->definers, (Definer){hash_text(HASH_START, token->text), outline->blocks.count});
}

static void reach(Outline *outline, const char *name) {
  uint64_t wanted = hash_text(HASH_START, name);
  FOR_EACH (definer, outline->definers) {
    if (definer->name != wanted || outline->blocks.items[definer->block].reached) continue;
    outline->blocks.items[definer->block].reached = true;
    PUSH(outline->arena, outline->reached, definer->block);
  }
}

static uint64_t hash_block(uint64_t hash, const Block *block) {
  for (const Token *token = block->first; token < block->end; token++) {
    bool docstring = token > block->first && token[-1].kind == TOKEN_INDENT && token->kind == TOKEN_STRING &&
                     token[1].kind == TOKEN_NEWLINE;
    if (docstring)
      token++;
    else
      hash = hash_text(hash + token->kind, token->kind < TOKEN_NEWLINE ? token->text : "");
  }
  return hash;
}

uint64_t fingerprint_kernel(Job *job, const CompiledKernel *kernel, const char *function) {
  Outline outline = {job->arena};
  FOR_EACH (source, kernel->sources) {
    // The language's own library is part of the compiler, whose changes leave a tuning standing.
    if (same_text(path_name(path_folder(job->arena, (*source)->path)), "language")) continue;
    for (const Token *token = tokenize(job, (*source)->text, (*source)->size, (Location){*source, 1, 1});
         token->kind != TOKEN_END;) {
      Block block = {token, end_of_block(token)};
      note_definitions(&outline, block);
      PUSH(job->arena, outline.blocks, block);
      token = block.end;
    }
  }
  reach(&outline, function);
  for (size_t i = 0; i < outline.reached.count; i++) {
    Block block = outline.blocks.items[outline.reached.items[i]];
    for (const Token *token = block.first; token < block.end; token++)
      if (token->kind == TOKEN_NAME) reach(&outline, token->text);
  }
  uint64_t hash = HASH_START;
  FOR_EACH (block, outline.blocks)
    if (block->reached) hash = hash_block(hash, block);
  return hash;
}
