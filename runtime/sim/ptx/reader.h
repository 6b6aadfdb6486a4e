// The state of reading one module, shared by the lexer, the parser, the decoder and the passes that follow them.
#ifndef TILECAST_SIM_READER_H
#define TILECAST_SIM_READER_H

#include "sim/program.h"

enum {
  MAX_PTX_BYTES = 1 << 28,
  MAX_REGISTERS = 1 << 20,
  MAX_SCOPE_DEPTH = 64,
  MAX_MODULE_DATA = 1 << 24,
  MAX_LOCAL_BYTES = 1 << 19,
};

typedef enum { TOKEN_END, TOKEN_WORD, TOKEN_INTEGER, TOKEN_SINGLE, TOKEN_DOUBLE, TOKEN_STRING, TOKEN_MARK } TokenKind;

// A word includes its dots, so an opcode with all its modifiers is one token.
typedef struct {
  TokenKind kind;
  const char *text;
  int length;
  uint32_t line;
  uint64_t bits; // Of a number.
} Token;

// For "%.*s". Long tokens are cut so that the rest of a message fits.
#define SHOW(token) ((token).length < 120 ? (token).length : 120), (token).text

typedef enum { SYMBOL_REGISTER, SYMBOL_RANGE, SYMBOL_VARIABLE, SYMBOL_LABEL, SYMBOL_TARGETS } SymbolKind;

typedef struct {
  const char *name;
  int length;
  uint32_t scope;
  SymbolKind kind;
  Space space;
  bool dynamic;   // Extern shared memory, whose address depends on the entry.
  uint64_t value; // The first register, an address, an op or the first of some branch targets.
  uint32_t count;
} Symbol;

typedef struct {
  uint8_t bits;
  bool lasting; // Lives across basic blocks, so it shares its row with nothing.
  bool special, seen, placed;
  uint32_t block, first_op, last_op;
  Operand operand;
} Register;

// Where an op names a register. The slot holds only flags until registers have rows.
typedef struct {
  uint32_t op, number;
  int slot; // GUARD_SLOT for the guard.
  bool writes;
  bool replaces; // Writes it without reading it.
} Use;
enum { GUARD_SLOT = -1 };

typedef struct {
  Token label;
  uint32_t scope, op, slot;
} Jump;

typedef struct {
  uint64_t value;
  bool wide, used;
  Operand operand;
} Constant;

// What is gathered for the entry being read.
typedef struct {
  SimEntry *entry;
  VECTOR(Op) ops;
  VECTOR(Origin) origins;
  VECTOR(Operand) slots;
  VECTOR(Register) registers; // Register 0 is the sink, `_`.
  VECTOR(Use) uses;
  VECTOR(Jump) jumps;
  VECTOR(Token) targets;
  VECTOR(SpecialUse) specials; // `operand` holds the register's number until registers have rows.
  Constant *constants;         // A hash table.
  size_t constant_count, constant_capacity;
  uint32_t constant_bytes, shared_end;
  Origin origin;
  VECTOR(Origin) inlined; // Every .loc so far, to follow `inlined_at` outwards.
} Body;

// An opcode with its modifiers, and the rows that it matches, which differ in their operands.
typedef struct {
  Op op;
  const Instruction *rows[4];
  size_t row_count;
} Form;

// Opcodes are remembered among the symbols, in a scope of their own.
#define OPCODE_SCOPE UINT32_MAX

typedef struct {
  Escape escape;
  Pool scratch;
  SimModule *module;
  const char *cursor, *end;
  uint32_t line;
  Token token;     // The next one, not yet taken.
  Symbol *symbols; // A hash table.
  size_t symbol_count, symbol_capacity;
  VECTOR(uint32_t) parents; // Of each scope. Scope 0 is the module.
  uint32_t scope;
  uint32_t shared_end, dynamic_alignment;
  VECTOR(Form) forms;
  Body body;
} Reader;

// lexer.c
__attribute__((format(printf, 3, 4))) _Noreturn void sim_refuse(Reader *reader, uint32_t line, const char *format, ...);
_Noreturn void sim_expected(Reader *reader, const char *what);
Token sim_take(Reader *reader);
bool sim_token_is(Token token, const char *text);
bool sim_accept(Reader *reader, const char *text);
void sim_expect(Reader *reader, const char *text);
Token sim_expect_word(Reader *reader);
uint32_t sim_expect_count(Reader *reader, uint32_t limit);
Token sim_expect_number(Reader *reader); // With an optional minus sign.
uint64_t sim_number_as(Token number, Type type);

// symbols.c
void sim_define(Reader *reader, uint32_t scope, Token name, Symbol symbol);
const Symbol *sim_look_up(const Reader *reader, uint32_t scope, const char *name, int length);
uint32_t sim_new_registers(Reader *reader, uint32_t count, int bits);
bool sim_find_register(Reader *reader, Token name, uint32_t *number);
Operand sim_constant(Reader *reader, uint64_t value, bool wide);

// opcode.c
Type sim_find_type(const char *spelling, size_t length);
const Form *sim_find_form(Reader *reader, Token opcode); // Null if no instruction matches.

// decode.c
void sim_read_instruction(Reader *reader, Token first);
void sim_add_exit(Reader *reader);

// parse.c
void sim_read_module(Reader *reader);

// link.c
void sim_link_entry(Reader *reader);

// watch.c
void sim_watch_registers(Reader *reader);

// rank.c
void sim_rank_ops(Pool *scratch, SimEntry *entry);

#endif
