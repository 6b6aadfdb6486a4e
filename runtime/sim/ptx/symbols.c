// The reader's tables: names in nested scopes, registers, and an entry's constants.
#include "sim/ptx/reader.h"

#include <string.h>

static size_t mix(uint64_t value) {
  return (value ^ value >> 32) * 0x9e3779b97f4a7c15U >> 32;
}

// The symbol's place in the table, or the empty place where it would go.
static Symbol *probe(const Reader *reader, uint32_t scope, const char *name, int length) {
  uint64_t hash = scope;
  for (int i = 0; i < length; i++)
    hash = hash * 1000003 + (unsigned char)name[i];
  for (size_t i = mix(hash);; i++) {
    Symbol *symbol = &reader->symbols[i & (reader->symbol_capacity - 1)];
    if (!symbol->name) return symbol;
    if (symbol->scope == scope && symbol->length == length && !memcmp(symbol->name, name, length)) return symbol;
  }
}

static void grow_symbols(Reader *reader) {
  const Symbol *old = reader->symbols;
  size_t count = reader->symbol_capacity;
  reader->symbol_capacity = count ? 2 * count : 256;
  reader->symbols = sim_allocate(&reader->scratch, reader->symbol_capacity, sizeof(Symbol));
  for (size_t i = 0; i < count; i++)
    if (old[i].name) *probe(reader, old[i].scope, old[i].name, old[i].length) = old[i];
}

void sim_define(Reader *reader, uint32_t scope, Token name, Symbol symbol) {
  if (2 * reader->symbol_count++ >= reader->symbol_capacity) grow_symbols(reader);
  Symbol *place = probe(reader, scope, name.text, name.length);
  if (place->name) sim_refuse(reader, name.line, "'%.*s' is declared twice", SHOW(name));
  symbol.name = name.text;
  symbol.length = name.length;
  symbol.scope = scope;
  *place = symbol;
}

const Symbol *sim_look_up(const Reader *reader, uint32_t scope, const char *name, int length) {
  for (; reader->symbols; scope = reader->parents.items[scope]) {
    const Symbol *symbol = probe(reader, scope, name, length);
    if (symbol->name) return symbol;
    if (!scope || scope == OPCODE_SCOPE) break;
  }
  return NULL;
}

uint32_t sim_new_registers(Reader *reader, uint32_t count, int bits) {
  uint32_t first = reader->body.registers.count;
  if (count > MAX_REGISTERS - first) sim_refuse(reader, reader->line, "more than %d registers", MAX_REGISTERS);
  for (uint32_t i = 0; i < count; i++)
    PUSH(&reader->scratch, reader->body.registers, (Register){.bits = bits});
  return first;
}

// `%r12` is register 12 of the range `%r<n>`.
static bool find_in_range(const Reader *reader, Token name, uint32_t *number) {
  uint32_t index = 0, weight = 1;
  for (int length = name.length - 1; length > 0 && weight < MAX_REGISTERS; length--, weight *= 10) {
    if (name.text[length] < '0' || name.text[length] > '9') break;
    index += weight * (name.text[length] - '0');
    const Symbol *range = sim_look_up(reader, reader->scope, name.text, length);
    if (range && range->kind == SYMBOL_RANGE && index < range->count) {
      *number = range->value + index;
      return true;
    }
  }
  return false;
}

// A special register is an ordinary one that is filled when its warp starts.
static bool find_special(Reader *reader, Token name, uint32_t *number) {
  Body *body = &reader->body;
  int index = sim_find_special(name.text, name.length);
  if (index < 0) return false;
  for (size_t i = 0; i < body->specials.count; i++) {
    *number = body->specials.items[i].operand;
    if (body->specials.items[i].index == index) return true;
  }
  *number = sim_new_registers(reader, 1, 64);
  body->registers.items[*number].lasting = body->registers.items[*number].special = true;
  body->entry->reads_time |=
      sim_token_is(name, "%clock") || sim_token_is(name, "%clock64") || sim_token_is(name, "%globaltimer");
  PUSH(&reader->scratch, body->specials, (SpecialUse){*number, index});
  return true;
}

bool sim_find_register(Reader *reader, Token name, uint32_t *number) {
  const Symbol *symbol = sim_look_up(reader, reader->scope, name.text, name.length);
  if (!symbol) return find_in_range(reader, name, number) || find_special(reader, name, number);
  *number = symbol->value;
  return symbol->kind == SYMBOL_REGISTER;
}

static Constant *probe_constant(const Body *body, uint64_t value, bool wide) {
  for (size_t i = mix(value);; i++) {
    Constant *constant = &body->constants[i & (body->constant_capacity - 1)];
    if (!constant->used || (constant->value == value && constant->wide == wide)) return constant;
  }
}

static void grow_constants(Reader *reader) {
  Body *body = &reader->body;
  const Constant *old = body->constants;
  size_t count = body->constant_capacity;
  if (count >= MAX_REGISTERS) sim_refuse(reader, reader->line, "too many different constants");
  body->constant_capacity = count ? 2 * count : 64;
  body->constants = sim_allocate(&reader->scratch, body->constant_capacity, sizeof(Constant));
  for (size_t i = 0; i < count; i++)
    if (old[i].used) *probe_constant(body, old[i].value, old[i].wide) = old[i];
}

Operand sim_constant(Reader *reader, uint64_t value, bool wide) {
  Body *body = &reader->body;
  if (2 * body->constant_count >= body->constant_capacity) grow_constants(reader);
  if (!wide) value = (uint32_t)value;
  Constant *constant = probe_constant(body, value, wide);
  if (!constant->used) {
    *constant = (Constant){value, wide, true, body->constant_bytes | OPERAND_CONSTANT};
    body->constant_bytes += wide ? 2 * ROW_BYTES : ROW_BYTES;
    body->constant_count++;
  }
  return constant->operand;
}
