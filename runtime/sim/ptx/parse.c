// Reads a module's directives, declarations and entries. Instructions go to the decoder.
#include "sim/ptx/reader.h"

#include <string.h>

enum { MAX_ALIGNMENT = 1 << 16 };

typedef struct {
  Token name;
  Type type;
  uint32_t alignment;
  uint64_t size; // 0 for `name[]`.
} Variable;

static bool accept_any(Reader *reader, const char *const *words) {
  for (; *words; words++)
    if (sim_accept(reader, *words)) return true;
  return false;
}
#define ACCEPT_ANY(reader, ...) accept_any(reader, (const char *const[]){__VA_ARGS__, NULL})

static void skip_past(Reader *reader, const char *mark) {
  while (!sim_accept(reader, mark))
    if (sim_take(reader).kind == TOKEN_END) sim_expected(reader, mark);
}

static void skip_line(Reader *reader, uint32_t line) {
  while (reader->token.kind != TOKEN_END && reader->token.line == line)
    sim_take(reader);
}

static Type read_type(Reader *reader) {
  Token word = reader->token;
  Type type = word.kind == TOKEN_WORD && word.text[0] == '.' ? sim_find_type(word.text + 1, word.length - 1) : 0;
  if (!type) sim_expected(reader, "a type that the simulator knows");
  sim_take(reader);
  return type;
}

static uint32_t read_alignment(Reader *reader) {
  uint32_t line = reader->token.line;
  uint32_t alignment = sim_expect_count(reader, MAX_ALIGNMENT);
  if (!alignment || alignment & (alignment - 1)) sim_refuse(reader, line, "an alignment must be a power of two");
  return alignment;
}

// variable = (".align" integer)? type pointee-attribute* name ("[" integer? "]")*
static Variable read_variable(Reader *reader) {
  uint32_t alignment = sim_accept(reader, ".align") ? read_alignment(reader) : 1;
  Type type = read_type(reader);
  uint32_t size = (sim_types[type].bits + 7) / 8;
  while (reader->token.kind == TOKEN_WORD && reader->token.text[0] == '.') {
    sim_take(reader);
    if (reader->token.kind == TOKEN_INTEGER) sim_take(reader);
  }
  Variable variable = {sim_expect_word(reader), type, alignment > size ? alignment : size, size};
  while (sim_accept(reader, "[")) {
    variable.size *= sim_token_is(reader->token, "]") ? 0 : sim_expect_count(reader, MAX_MODULE_DATA);
    if (variable.size > MAX_MODULE_DATA)
      sim_refuse(reader, variable.name.line, "'%.*s' is too large", SHOW(variable.name));
    sim_expect(reader, "]");
  }
  return variable;
}

// Gives the variable the next address of its space, of which `end` is the first free one.
static uint32_t place(Reader *reader, const Variable *variable, Space space, uint32_t *end, uint32_t limit) {
  uint64_t address = round_up(*end, variable->alignment);
  if (address + variable->size > limit)
    sim_refuse(reader, variable->name.line, "'%.*s' does not fit in its state space", SHOW(variable->name));
  *end = address + variable->size;
  uint64_t window = space == SPACE_MODULE ? window_of(space) : 0;
  sim_define(reader, reader->scope, variable->name,
             (Symbol){.kind = SYMBOL_VARIABLE, .space = space, .value = window + address});
  return address;
}

static void read_shared(Reader *reader, bool external) {
  Variable variable = read_variable(reader);
  if (!external) {
    uint32_t *end = reader->scope ? &reader->body.shared_end : &reader->shared_end;
    if (reader->scope && reader->body.entry->dynamic_start)
      sim_refuse(reader, variable.name.line, "static shared memory is declared after dynamic shared memory was used");
    place(reader, &variable, SPACE_SHARED, end, SHARED_START + TARGET_MAX_SHARED_BYTES);
  } else {
    if (variable.alignment > reader->dynamic_alignment) reader->dynamic_alignment = variable.alignment;
    sim_define(reader, reader->scope, variable.name,
               (Symbol){.kind = SYMBOL_VARIABLE, .space = SPACE_SHARED, .dynamic = true});
  }
  sim_expect(reader, ";");
}

static void pad_data(SimModule *module, size_t size) {
  while (module->data.count < size)
    PUSH(&module->pool, module->data, 0);
}

// initialiser = number | "{" number ("," number)* "}"
static void read_initialiser(Reader *reader, Type type) {
  SimModule *module = reader->module;
  bool list = sim_accept(reader, "{");
  do {
    uint64_t bits = sim_number_as(sim_expect_number(reader), type);
    for (int shift = 0; shift < sim_types[type].bits; shift += 8)
      PUSH(&module->pool, module->data, bits >> shift);
  } while (list && module->data.count <= MAX_MODULE_DATA && sim_accept(reader, ","));
  if (list) sim_expect(reader, "}");
}

static void read_module_variable(Reader *reader, bool writable) {
  SimModule *module = reader->module;
  Variable variable = read_variable(reader);
  uint32_t start = round_up(module->data.count, variable.alignment);
  uint32_t end = start;
  pad_data(module, start);
  if (sim_accept(reader, "=")) read_initialiser(reader, variable.type);
  if (!variable.size) variable.size = module->data.count - start;
  if (module->data.count - start > variable.size)
    sim_refuse(reader, variable.name.line, "'%.*s' has too many initial values", SHOW(variable.name));
  place(reader, &variable, SPACE_MODULE, &end, MAX_MODULE_DATA);
  pad_data(module, end);
  PUSH(&module->pool, module->variables, (ModuleVariable){start, variable.size, writable});
  sim_expect(reader, ";");
}

// registers = ".reg" type name ("<" integer ">")? ("," ...)* ";"
static void read_registers(Reader *reader, Token directive) {
  Type type = directive.length > 4 ? sim_find_type(directive.text + 5, directive.length - 5) : read_type(reader);
  if (!type) sim_refuse(reader, directive.line, "unknown register type in '%.*s'", SHOW(directive));
  do {
    Token name = sim_expect_word(reader);
    Symbol symbol = {.kind = SYMBOL_REGISTER, .count = 1};
    if (sim_accept(reader, "<")) {
      symbol = (Symbol){.kind = SYMBOL_RANGE, .count = sim_expect_count(reader, MAX_REGISTERS)};
      sim_expect(reader, ">");
    }
    symbol.value = sim_new_registers(reader, symbol.count, sim_types[type].bits);
    sim_define(reader, reader->scope, name, symbol);
  } while (sim_accept(reader, ","));
  sim_expect(reader, ";");
}

static SourcePoint read_point(Reader *reader) {
  SourcePoint point = {0};
  point.file = sim_expect_count(reader, UINT32_MAX);
  point.line = sim_expect_count(reader, UINT32_MAX);
  point.column = sim_expect_count(reader, UINT32_MAX);
  return point;
}

// `inlined_at` repeats the point of an earlier .loc, which may itself be inlined.
static SourcePoint outermost_caller(const Body *body, SourcePoint caller) {
  enum { LOOK_BACK = 256 };
  for (size_t back = 1; back <= body->inlined.count && back <= LOOK_BACK; back++) {
    const Origin *earlier = &body->inlined.items[body->inlined.count - back];
    if (!memcmp(&earlier->point, &caller, sizeof caller)) return earlier->caller.line ? earlier->caller : caller;
  }
  return caller;
}

// location = ".loc" point ("," "function_name" label ("+" integer)? "," "inlined_at" point)?
static void read_location(Reader *reader) {
  Body *body = &reader->body;
  Origin origin = {read_point(reader)};
  if (sim_accept(reader, ",")) {
    skip_past(reader, "inlined_at");
    origin.caller = outermost_caller(body, read_point(reader));
  }
  if (!origin.point.line) return; // Code that the optimiser merged: the line before it is the best guess.
  body->origin = origin;
  PUSH(&reader->scratch, body->inlined, origin);
}

// file = ".file" integer directory? name ...
static void read_file(Reader *reader, uint32_t line) {
  SimModule *module = reader->module;
  uint32_t number = sim_expect_count(reader, UINT32_MAX);
  if (reader->token.kind != TOKEN_STRING) sim_expected(reader, "a file name");
  Token name = sim_take(reader);
  if (reader->token.kind == TOKEN_STRING) name = sim_take(reader);
  PUSH(&module->pool, module->files,
       (SourceFile){number, sim_copy_text(&module->pool, name.text + 1, name.length - 2)});
  skip_line(reader, line);
}

// label = name ":" (".branchtargets" name ("," name)* ";")?
static void read_label(Reader *reader, Token name) {
  Body *body = &reader->body;
  Symbol symbol = {.kind = SYMBOL_LABEL, .value = body->ops.count};
  if (sim_accept(reader, ".branchtargets")) {
    symbol = (Symbol){.kind = SYMBOL_TARGETS, .value = body->targets.count};
    do
      PUSH(&reader->scratch, body->targets, sim_expect_word(reader));
    while (sim_accept(reader, ","));
    symbol.count = body->targets.count - symbol.value;
    sim_expect(reader, ";");
  }
  sim_define(reader, reader->scope, name, symbol);
}

static void read_statement(Reader *reader) {
  if (reader->token.kind != TOKEN_WORD && !sim_token_is(reader->token, "@")) sim_expected(reader, "a statement");
  Token first = sim_take(reader);
  if (first.length >= 4 && !memcmp(first.text, ".reg", 4) && (first.length == 4 || first.text[4] == '.')) {
    read_registers(reader, first);
  } else if (sim_token_is(first, ".loc")) {
    read_location(reader);
  } else if (sim_token_is(first, ".local") || sim_token_is(first, ".param")) {
    Variable variable = read_variable(reader); // The arguments of a call live in the thread's frame too.
    place(reader, &variable, SPACE_LOCAL, &reader->body.entry->local_bytes, MAX_LOCAL_BYTES);
    sim_expect(reader, ";");
  } else if (sim_token_is(first, ".shared")) {
    read_shared(reader, false);
  } else if (sim_token_is(first, ".pragma")) {
    skip_past(reader, ";");
  } else if (sim_accept(reader, ":")) {
    read_label(reader, first);
  } else {
    sim_read_instruction(reader, first);
  }
}

static void open_scope(Reader *reader) {
  PUSH(&reader->scratch, reader->parents, reader->scope);
  reader->scope = reader->parents.count - 1;
}

// block = "{" (statement | block)* "}"
static void read_block(Reader *reader, int depth) {
  if (depth > MAX_SCOPE_DEPTH) sim_refuse(reader, reader->line, "scopes nest deeper than %d", MAX_SCOPE_DEPTH);
  sim_expect(reader, "{");
  open_scope(reader);
  while (!sim_accept(reader, "}")) {
    if (sim_token_is(reader->token, "{"))
      read_block(reader, depth + 1);
    else if (!sim_accept(reader, ";"))
      read_statement(reader);
  }
  reader->scope = reader->parents.items[reader->scope];
}

// parameters = "(" (".param" variable ("," ".param" variable)*)? ")"
static void read_parameters(Reader *reader, SimEntry *entry) {
  if (!sim_accept(reader, "(") || sim_accept(reader, ")")) return;
  do {
    sim_expect(reader, ".param");
    Variable variable = read_variable(reader);
    place(reader, &variable, SPACE_PARAM, &entry->parameter_bytes, SIM_MAX_PARAMETER_BYTES);
  } while (sim_accept(reader, ","));
  sim_expect(reader, ")");
}

static uint32_t read_volume(Reader *reader) {
  uint32_t volume = 1, dimensions = 0;
  do
    volume *= sim_expect_count(reader, SIM_MAX_THREADS);
  while (++dimensions < 3 && sim_accept(reader, ","));
  return volume;
}

static void read_launch_bounds(Reader *reader, SimEntry *entry) {
  for (;;) {
    if (sim_accept(reader, ".maxntid"))
      entry->max_threads = read_volume(reader);
    else if (sim_accept(reader, ".reqntid"))
      entry->required_threads = read_volume(reader);
    else if (sim_accept(reader, ".reqnctapercluster"))
      entry->required_cluster = read_volume(reader);
    else if (sim_accept(reader, ".maxnreg"))
      entry->max_registers = sim_expect_count(reader, UINT32_MAX);
    else if (sim_accept(reader, ".minnctapersm"))
      entry->min_blocks = sim_expect_count(reader, UINT32_MAX);
    else if (sim_accept(reader, ".maxclusterrank"))
      sim_expect_count(reader, UINT32_MAX);
    else if (sim_accept(reader, ".pragma"))
      skip_past(reader, ";");
    else if (!ACCEPT_ANY(reader, ".explicitcluster", ".noreturn"))
      return;
  }
}

// entry = ".entry" name parameters? launch-bound* block
static void read_entry(Reader *reader) {
  SimModule *module = reader->module;
  SimEntry *entry = sim_allocate(&module->pool, 1, sizeof *entry);
  Token name = sim_expect_word(reader);
  *entry = (SimEntry){module, module->entries, sim_copy_text(&module->pool, name.text, name.length)};
  Body *body = &reader->body;
  *body = (Body){entry, .registers = body->registers, .shared_end = reader->shared_end};
  body->registers.count = 0;
  sim_new_registers(reader, 1, 64);
  open_scope(reader);
  read_parameters(reader, entry);
  read_launch_bounds(reader, entry);
  read_block(reader, 0);
  reader->scope = 0;
  sim_add_exit(reader);
  sim_link_entry(reader);
  module->entries = entry;
}

// Only a call is refused, since a function that was inlined everywhere may still be in the module.
static void skip_function(Reader *reader) {
  for (int depth = 0;;) {
    if (reader->token.kind == TOKEN_END) sim_expected(reader, "the end of a function");
    Token token = sim_take(reader);
    depth += sim_token_is(token, "{") - sim_token_is(token, "}");
    if (!depth && (sim_token_is(token, ";") || sim_token_is(token, "}"))) return;
  }
}

static void read_directive(Reader *reader) {
  uint32_t line = reader->token.line;
  bool external = sim_accept(reader, ".extern");
  (void)ACCEPT_ANY(reader, ".visible", ".weak", ".common");
  if (sim_accept(reader, ".entry"))
    read_entry(reader);
  else if (sim_accept(reader, ".func"))
    skip_function(reader);
  else if (sim_accept(reader, ".shared"))
    read_shared(reader, external);
  else if (sim_accept(reader, ".global"))
    read_module_variable(reader, true);
  else if (sim_accept(reader, ".const"))
    read_module_variable(reader, false);
  else if (sim_accept(reader, ".file"))
    read_file(reader, line);
  else if (sim_accept(reader, ".section"))
    skip_past(reader, "}");
  else if (sim_accept(reader, ".pragma"))
    skip_past(reader, ";");
  else
    sim_expected(reader, "a directive");
}

// module = ".version" number ".target" name ("," name)* ".address_size" "64" directive*
void sim_read_module(Reader *reader) {
  reader->shared_end = SHARED_START;
  reader->dynamic_alignment = 16;
  sim_take(reader);
  open_scope(reader);
  sim_expect(reader, ".version");
  sim_expect_number(reader);
  sim_expect(reader, ".target");
  do
    sim_expect_word(reader);
  while (sim_accept(reader, ","));
  sim_expect(reader, ".address_size");
  sim_expect(reader, "64");
  while (reader->token.kind != TOKEN_END)
    read_directive(reader);
}
