// Reads one instruction: picks the row whose signature fits its operands, and lays those out as slots.
#include "sim/ptx/reader.h"

#include <string.h>

enum { MAX_TERMS = 12, MAX_ITEMS = 160, MAX_TABLE = 60000 };

typedef struct {
  Token token; // A name or a number.
  bool negated;
  int64_t offset;
} Item;

typedef enum { TERM_PLAIN, TERM_LIST, TERM_ADDRESS, TERM_COORDINATES, TERM_SECOND } TermKind;

typedef struct {
  TermKind kind;
  const Item *items;
  int count;
} Term;

typedef struct {
  Reader *reader;
  Token opcode;
  Op op;
  Term terms[MAX_TERMS];
  Item items[MAX_ITEMS];
  int term_count, item_count, list_count;
} Decoder;

static _Noreturn void refuse(const Decoder *decoder, const char *problem, Token about) {
  Reader *reader = decoder->reader;
  sim_refuse(reader, decoder->opcode.line, "%s '%.*s'", problem, SHOW(about));
}

// item = "!"? (name | number) ("+" number | negative-number)?
static void read_item(Decoder *decoder) {
  Reader *reader = decoder->reader;
  if (decoder->item_count == MAX_ITEMS) refuse(decoder, "too many operands for", decoder->opcode);
  Item item = {.negated = sim_accept(reader, "!")};
  item.token = reader->token.kind == TOKEN_WORD ? sim_take(reader) : sim_expect_number(reader);
  if (sim_accept(reader, "+") || sim_token_is(reader->token, "-"))
    item.offset = (int64_t)sim_expect_number(reader).bits;
  decoder->items[decoder->item_count++] = item;
}

// Takes an opening bracket, if one comes next, and gives the one that closes it.
static const char *accept_bracket(Reader *reader) {
  if (sim_accept(reader, "[")) return "]";
  if (sim_accept(reader, "{")) return "}";
  return sim_accept(reader, "(") ? ")" : NULL;
}

// term = item | "[" item ("," term)? "]" | "{" item ("," item)* "}" | "(" item ("," item)* ")"
static void read_term(Decoder *decoder, TermKind kind) {
  Reader *reader = decoder->reader;
  if (decoder->term_count == MAX_TERMS) refuse(decoder, "too many operands for", decoder->opcode);
  const char *close = accept_bracket(reader);
  if (close) kind = *close == ']' ? TERM_ADDRESS : TERM_LIST;
  int first = decoder->item_count;
  do
    read_item(decoder);
  while (kind == TERM_LIST && sim_accept(reader, ","));
  decoder->terms[decoder->term_count++] = (Term){kind, &decoder->items[first], decoder->item_count - first};
  if (kind == TERM_ADDRESS && sim_accept(reader, ",")) {
    if (!sim_token_is(reader->token, "{")) sim_expected(reader, "a list of coordinates");
    read_term(decoder, TERM_PLAIN);
    decoder->terms[decoder->term_count - 1].kind = TERM_COORDINATES;
  }
  if (close) sim_expect(reader, close);
}

static void read_terms(Decoder *decoder) {
  Reader *reader = decoder->reader;
  if (sim_accept(reader, ";")) return;
  do {
    read_term(decoder, TERM_PLAIN);
    if (sim_accept(reader, "|")) read_term(decoder, TERM_SECOND);
  } while (sim_accept(reader, ","));
  sim_expect(reader, ";");
}

static bool is_predicate(const Decoder *decoder, Token name) {
  uint32_t number = 0;
  return name.kind == TOKEN_WORD && sim_find_register(decoder->reader, name, &number) &&
         decoder->reader->body.registers.items[number].bits == 1;
}

static bool term_fits(const Decoder *decoder, char letter, const Term *term) {
  bool values = term->kind == TERM_PLAIN || term->kind == TERM_LIST;
  switch (letter | ' ') {
  case 'a': return term->kind == TERM_ADDRESS;
  case 'e': return values && term->count == decoder->op.vector;
  case 'g': return term->kind == TERM_COORDINATES && term->count == decoder->op.vector;
  case 'k': return term->kind == TERM_LIST && (term->count == 2 || term->count == 4);
  case 'f':
  case 'r':
  case 'x': return term->kind == TERM_LIST;
  case 'c': return term->kind == TERM_PLAIN && sim_token_is(term->items->token, "vprintf");
  case 'n': return term->kind == TERM_PLAIN && term->items->token.kind == TOKEN_INTEGER;
  case 'q': return term->kind == TERM_PLAIN && is_predicate(decoder, term->items->token);
  default: return values && term->count == 1;
  }
}

static bool signature_fits(const Decoder *decoder, const char *signature) {
  int next = 0;
  for (bool optional = false; *signature; signature++) {
    const Term *term = next < decoder->term_count ? &decoder->terms[next] : NULL;
    if (*signature == '?')
      optional = true;
    else if (*signature == '|')
      next += term && term->kind == TERM_SECOND;
    else if (term ? !term_fits(decoder, *signature, term) : !optional)
      return false;
    else
      next += term != NULL;
  }
  return next == decoder->term_count;
}

static void add_slot(Decoder *decoder, Operand value) {
  PUSH(&decoder->reader->scratch, decoder->reader->body.slots, value);
  decoder->op.slots++;
}

static void add_use(Decoder *decoder, uint32_t number, int slot, bool writes) {
  Body *body = &decoder->reader->body;
  PUSH(&decoder->reader->scratch, body->uses,
       (Use){body->ops.count, number, slot, writes, writes && !decoder->op.guarded});
}

static void add_register(Decoder *decoder, uint32_t number, bool writes, bool marked) {
  add_use(decoder, number, decoder->op.slots, writes);
  add_slot(decoder, marked ? OPERAND_MARKED : 0);
}

static const Symbol *find_variable(const Decoder *decoder, Token name) {
  const Symbol *symbol = sim_look_up(decoder->reader, decoder->reader->scope, name.text, name.length);
  if (!symbol || symbol->kind != SYMBOL_VARIABLE) refuse(decoder, "undeclared name", name);
  return symbol;
}

static uint64_t address_of(const Decoder *decoder, const Symbol *variable) {
  Reader *reader = decoder->reader;
  SimEntry *entry = reader->body.entry;
  if (!variable->dynamic) return variable->value;
  return entry->dynamic_start = round_up(reader->body.shared_end, reader->dynamic_alignment);
}

static uint64_t constant_value(Decoder *decoder, Token token, Type type) {
  if (token.kind != TOKEN_WORD) return sim_number_as(token, type);
  return sim_token_is(token, "WARP_SZ") ? LANES : address_of(decoder, find_variable(decoder, token));
}

static void add_constant(Decoder *decoder, const Item *item, Type type) {
  uint64_t value = constant_value(decoder, item->token, type);
  Operand constant = sim_constant(decoder->reader, value + item->offset, sim_types[type].bits == 64);
  add_slot(decoder, constant | (type == TYPE_PRED && item->negated ? OPERAND_MARKED : 0));
}

static void add_value(Decoder *decoder, const Item *item, Type type, char letter) {
  Reader *reader = decoder->reader;
  Op *op = &decoder->op;
  bool writes = letter < 'a' || letter == '|', predicate = type == TYPE_PRED;
  if (op->slots < 8) op->written |= writes << op->slots;
  if (op->slots < 8) op->predicates |= predicate << op->slots;
  uint32_t number = 0;
  if (sim_token_is(item->token, "_")) {
    add_register(decoder, 0, false, false);
  } else if (item->token.kind == TOKEN_WORD && sim_find_register(reader, item->token, &number)) {
    int bits = reader->body.registers.items[number].bits;
    if ((bits == 1) != predicate || bits < sim_types[type].bits || item->offset ||
        (writes && reader->body.registers.items[number].special) || (item->negated && (writes || !predicate)))
      refuse(decoder, "wrong type or use of register", item->token);
    if (writes && bits == 64 && sim_types[type].bits < 64 && op->slots < 8) op->widened |= 1 << op->slots;
    add_register(decoder, number, writes && letter != 'X', item->negated);
  } else if (writes) {
    refuse(decoder, "expected a declared register, not", item->token);
  } else {
    add_constant(decoder, item, type);
  }
}

static void add_address(Decoder *decoder, const Item *item) {
  Reader *reader = decoder->reader;
  if (item->offset != (int32_t)item->offset) refuse(decoder, "too large an offset from", item->token);
  uint32_t number = 0;
  if (item->token.kind != TOKEN_WORD) {
    add_slot(decoder, sim_constant(reader, item->token.bits, true));
  } else if (sim_find_register(reader, item->token, &number)) {
    int bits = reader->body.registers.items[number].bits;
    if (bits < 32) refuse(decoder, "an address cannot be in", item->token);
    add_register(decoder, number, false, bits == 32);
  } else {
    const Symbol *variable = find_variable(decoder, item->token);
    if (decoder->op.space == SPACE_PARAM && variable->space == SPACE_LOCAL) decoder->op.space = SPACE_LOCAL;
    uint64_t window = decoder->op.space == SPACE_GENERIC ? window_of(variable->space) : 0;
    add_slot(decoder, sim_constant(reader, window | address_of(decoder, variable), true));
  }
  add_slot(decoder, (uint32_t)item->offset);
}

static void add_jump(Decoder *decoder, Token label) {
  Reader *reader = decoder->reader;
  PUSH(&reader->scratch, reader->body.jumps, (Jump){label, reader->scope, reader->body.ops.count, decoder->op.slots});
  add_slot(decoder, 0);
}

static void add_targets(Decoder *decoder, Token name) {
  Reader *reader = decoder->reader;
  if (decoder->op.flow != FLOW_TABLE) {
    add_jump(decoder, name);
    return;
  }
  const Symbol *table = sim_look_up(reader, reader->scope, name.text, name.length);
  if (!table || table->kind != SYMBOL_TARGETS || table->count > MAX_TABLE || reader->body.jumps.count > MAX_OPS)
    refuse(decoder, "missing or too large list of branch targets", name);
  for (uint32_t i = 0; i < table->count; i++)
    add_jump(decoder, reader->body.targets.items[table->value + i]);
}

static Type bits_type(int bits) {
  if (bits > 32) return TYPE_B64;
  if (bits > 16) return TYPE_B32;
  return bits > 8 ? TYPE_B16 : TYPE_B8;
}

static Type type_for(const Op *op, char letter, int count) {
  switch (letter | ' ') {
  case 't':
  case 'e': return op->types[0];
  case 'u': return op->types[1];
  case 'v': return op->types[2];
  case 'w': return bits_type(2 * sim_types[op->types[0]].bits);
  case 'k': return bits_type(sim_types[op->types[0]].bits / count);
  case 'h': return TYPE_B16;
  case 'l': return TYPE_B64;
  case 'p':
  case 'q':
  case '|': return TYPE_PRED;
  default: return TYPE_B32;
  }
}

static void add_term(Decoder *decoder, char letter, const Term *term) {
  Op *op = &decoder->op;
  if (term->kind == TERM_LIST && decoder->list_count < (int)COUNT_OF(op->lists))
    op->lists[decoder->list_count++] = term->count;
  for (const Item *item = term->items; item < term->items + term->count; item++) {
    if (letter == 'a')
      add_address(decoder, item);
    else if (letter == 'n')
      add_slot(decoder, (uint32_t)item->token.bits);
    else if (letter == 'b')
      add_targets(decoder, item->token);
    else if (letter == 'f')
      add_slot(decoder, find_variable(decoder, item->token)->value);
    else if (letter != 'c')
      add_value(decoder, item, type_for(op, letter, term->count), letter);
  }
}

static void add_operands(Decoder *decoder, const char *signature) {
  const Item sink = {{TOKEN_WORD, "_", 1}}, zero = {{TOKEN_INTEGER}};
  for (int next = 0; *signature; signature++) {
    if (*signature == '?') continue;
    bool second = *signature == '|';
    bool given = next < decoder->term_count && (!second || decoder->terms[next].kind == TERM_SECOND);
    Term left_out = {TERM_PLAIN, second ? &sink : &zero, 1};
    add_term(decoder, *signature, given ? &decoder->terms[next++] : &left_out);
  }
}

static void read_guard(Decoder *decoder) {
  Reader *reader = decoder->reader;
  Operand flags = sim_accept(reader, "!") ? OPERAND_MARKED : 0;
  Token name = sim_expect_word(reader);
  uint32_t number = 0;
  if (!is_predicate(decoder, name) || !sim_find_register(reader, name, &number))
    refuse(decoder, "a guard must be a predicate, not", name);
  add_use(decoder, number, GUARD_SLOT, false);
  decoder->op = (Op){.guard = flags, .guarded = true};
  decoder->opcode = sim_expect_word(reader);
}

static void add_op(Reader *reader, Op op, uint32_t line) {
  Body *body = &reader->body;
  if (body->ops.count == MAX_OPS) sim_refuse(reader, line, "an entry has more than %d instructions", MAX_OPS);
  body->origin.ptx_line = line;
  PUSH(&reader->scratch, body->ops, op);
  PUSH(&reader->scratch, body->origins, body->origin);
}

static bool starts_with(const char *text, const char *start) {
  return !strncmp(text, start, strlen(start));
}

// instruction = ("@" "!"? name)? opcode (term ("|" term)? ("," term)*)? ";"
void sim_read_instruction(Reader *reader, Token first) {
  Decoder decoder; // Its large arrays are filled as they are used.
  decoder.reader = reader;
  decoder.opcode = first;
  decoder.op = (Op){0};
  decoder.term_count = decoder.item_count = decoder.list_count = 0;
  if (sim_token_is(first, "@")) read_guard(&decoder);
  const Form *form = sim_find_form(reader, decoder.opcode);
  if (!form) refuse(&decoder, "the simulator does not know the instruction", decoder.opcode);
  read_terms(&decoder);

  Op guard = decoder.op, *op = &decoder.op;
  *op = form->op;
  op->guard = guard.guard;
  op->guarded = guard.guarded;
  op->given = decoder.term_count;
  const Instruction *const *row = form->rows;
  while (!signature_fits(&decoder, (*row)->signature))
    if (++row == form->rows + form->row_count)
      refuse(&decoder, "the simulator does not know these operands of", decoder.opcode);
  op->run = (*row)->run;
  op->flow = (*row)->flow;
  op->variant = (*row)->variant;
  add_operands(&decoder, (*row)->signature);
  op->operands = op->slots ? reader->body.slots.items + reader->body.slots.count - op->slots : NULL;
  if ((*row)->prepare && !(*row)->prepare(op)) refuse(&decoder, "wrong operands or modifiers for", decoder.opcode);
  reader->body.entry->uses_mbarriers |= starts_with((*row)->pattern, "mbarrier.init");
  reader->body.entry->uses_proxy_fences |= strstr((*row)->pattern, ".proxy.async") != NULL;
  if (starts_with((*row)->pattern, "mov.") && op->slots == 2) op->flags |= IS_MOVE;
  if (starts_with((*row)->pattern, "wgmma.mma_async")) op->flags |= IS_WGMMA;
  reader->body.entry->uses_wgmma |= (op->flags & IS_WGMMA) != 0;
  add_op(reader, *op, decoder.opcode.line);
}

void sim_add_exit(Reader *reader) {
  add_op(reader, (Op){.flow = FLOW_EXIT}, reader->line);
}
