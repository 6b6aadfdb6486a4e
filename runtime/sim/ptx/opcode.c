// Matches an opcode against the instruction tables, and turns its modifiers into an op's fields.
#include "sim/ptx/reader.h"

#include <string.h>

#define TYPE_INFO(name, spelling, bits, kind, element) {spelling, bits, kind, TYPE_##element},
const TypeInfo sim_types[TYPE_COUNT] = {TYPES(TYPE_INFO)};

static const Instruction *const tables[] = {
    sim_integer_instructions, sim_bit_instructions,         sim_float_instructions,    sim_compare_instructions,
    sim_convert_instructions, sim_memory_instructions,      sim_atomic_instructions,   sim_collective_instructions,
    sim_barrier_instructions, sim_mbarrier_instructions,    sim_copy_instructions,     sim_matrix_instructions,
    sim_control_instructions, sim_tensor_copy_instructions, sim_register_instructions,
};

static const struct {
  const char *name, *words;
} classes[] = {
    {"$narrow", "u16|s16|u32|s32"},
    {"$integer", "u16|s16|u32|s32|u64|s64"},
    {"$whole", "u8|s8|u16|s16|u32|s32|u64|s64"},
    {"$word", "b16|u16|s16|b32|u32|s32|f32"},
    {"$long", "b64|u64|s64|f64"},
    {"$data", "b8|u8|s8|$word|$long"},
    {"$half", "f16|bf16|f16x2|bf16x2"},
    {"$real", "f16|bf16|f32|f64"},
    {"$round", "rn|rz|rm|rp"},
    {"$compare", "eq|ne|lt|le|gt|ge|lo|ls|hi|hs|equ|neu|ltu|leu|gtu|geu|num|nan"},
    {"$logic", "and|or|xor"},
    {"$shared", "shared|shared::cta|shared::cluster"},
    {"$space", "global|$shared|local|const|param|param::entry|param::func"},
    {"$order", "relaxed|acquire|release|acq_rel"},
    {"$scope", "cta|cluster|gpu|sys"},
    {"$policy", "ca|cg|cs|lu|cv|wb|wt"},
    {"$evict", "L1::evict_normal|L1::evict_unchanged|L1::evict_first|L1::evict_last|L1::no_allocate"},
    {"$evict2", "L2::evict_normal|L2::evict_unchanged|L2::evict_first|L2::evict_last"},
    {"$prefetch", "L2::64B|L2::128B|L2::256B"},
    {"$vector", "v2|v4|v8"},
    {"$rank", "1d|2d|3d|4d|5d"},
};

// What a modifier sets. One that is missing here, such as a cache hint, changes no result.
static const struct {
  const char *word;
  uint32_t flags;
  uint8_t space, rounding, compare, combine, vector;
} modifiers[] = {
    {"ftz", FTZ},
    {"sat", SAT},
    {"satfinite", SATFINITE},
    {"relu", RELU},
    {"NaN", KEEP_NAN},
    {"xorsign", XORSIGN},
    {"cc", CARRY_OUT},
    {"clamp", CLAMP},
    {"shiftamt", SHIFT_AMOUNT},
    {"trans", TRANSPOSE},
    {"acquire", ACQUIRE},
    {"release", RELEASE},
    {"acq_rel", ACQUIRE | RELEASE},
    {"relaxed", RELAXED},
    {"volatile", RELAXED},
    {"cta", BLOCK_SCOPE},
    {"cluster", CLUSTER_SCOPE},
    {"aligned", ALIGNED},
    {"parity", PARITY},
    {"expect_tx", EXPECT_BYTES},
    {"noinc", NO_INCREMENT},
    {"rz", .rounding = ROUND_ZERO},
    {"rm", .rounding = ROUND_DOWN},
    {"rp", .rounding = ROUND_UP},
    {"rna", .rounding = ROUND_AWAY},
    {"rni", INTEGRAL},
    {"rzi", INTEGRAL, .rounding = ROUND_ZERO},
    {"rmi", INTEGRAL, .rounding = ROUND_DOWN},
    {"rpi", INTEGRAL, .rounding = ROUND_UP},
    {"global", .space = SPACE_GLOBAL},
    {"const", .space = SPACE_GLOBAL},
    {"shared", .space = SPACE_SHARED},
    {"shared::cta", .space = SPACE_SHARED},
    {"shared::cluster", CLUSTER_WIDE, .space = SPACE_SHARED},
    {"local", .space = SPACE_LOCAL},
    {"param", .space = SPACE_PARAM},
    {"param::entry", .space = SPACE_PARAM},
    {"param::func", .space = SPACE_PARAM},
    {"eq", .compare = EQUAL},
    {"ne", .compare = LESS | GREATER},
    {"lt", .compare = LESS},
    {"le", .compare = LESS | EQUAL},
    {"gt", .compare = GREATER},
    {"ge", .compare = GREATER | EQUAL},
    {"lo", .compare = LESS},
    {"ls", .compare = LESS | EQUAL},
    {"hi", HIGH, .compare = GREATER},
    {"hs", .compare = GREATER | EQUAL},
    {"equ", .compare = UNORDERED | EQUAL},
    {"neu", .compare = UNORDERED | LESS | GREATER},
    {"ltu", .compare = UNORDERED | LESS},
    {"leu", .compare = UNORDERED | LESS | EQUAL},
    {"gtu", .compare = UNORDERED | GREATER},
    {"geu", .compare = UNORDERED | GREATER | EQUAL},
    {"num", .compare = LESS | EQUAL | GREATER},
    {"nan", .compare = UNORDERED},
    {"and", .combine = COMBINE_AND},
    {"or", .combine = COMBINE_OR},
    {"xor", .combine = COMBINE_XOR},
    {"add", .combine = COMBINE_ADD},
    {"min", .combine = COMBINE_MIN},
    {"max", .combine = COMBINE_MAX},
    {"inc", .combine = COMBINE_INC},
    {"dec", .combine = COMBINE_DEC},
    {"exch", .combine = COMBINE_EXCHANGE},
    {"cas", .combine = COMBINE_SWAP_IF},
    {"popc", .combine = COMBINE_COUNT},
    {"v2", .vector = 2},
    {"v4", .vector = 4},
    {"v8", .vector = 8},
    {"x2", .vector = 2},
    {"x4", .vector = 4},
    {"2d", .vector = 2},
    {"3d", .vector = 3},
    {"4d", .vector = 4},
    {"5d", .vector = 5},
};

enum { MAX_WORDS = 16 };

typedef struct {
  const char *text;
  size_t length;
  Type type;
} Word;

typedef struct {
  Word words[MAX_WORDS];
  int count;
} Opcode;

static bool spells(const char *name, const char *text, size_t length) {
  return !strncmp(name, text, length) && !name[length];
}

Type sim_find_type(const char *spelling, size_t length) {
  for (Type type = TYPE_PRED; type < TYPE_COUNT; type++)
    if (spells(sim_types[type].spelling, spelling, length)) return type;
  return TYPE_NONE;
}

// "m64n128k16" gives n and k. The patterns that take any such shape spell it "$m64".
static bool read_shape(Word word, Op *op) {
  unsigned sizes[3] = {0};
  size_t at = 0;
  for (int i = 0; i < 3; i++) {
    if (at == word.length || word.text[at] != "mnk"[i]) return false;
    for (at++; at < word.length && word.text[at] >= '0' && word.text[at] <= '9' && sizes[i] < 1000; at++)
      sizes[i] = 10 * sizes[i] + (word.text[at] - '0');
  }
  op->n = sizes[1];
  op->k = sizes[2];
  return at == word.length;
}

static bool in_choice(Word word, const char *choice);

static bool in_class(Word word, const char *name, size_t length) {
  if (spells("$m64", name, length)) return read_shape(word, &(Op){0}) && !strncmp(word.text, "m64n", 4);
  for (size_t i = 0; i < COUNT_OF(classes); i++)
    if (spells(classes[i].name, name, length)) return in_choice(word, classes[i].words);
  return false;
}

static bool in_choice(Word word, const char *choice) {
  for (;; choice++) {
    size_t length = strcspn(choice, "|.?");
    if (*choice == '$' ? in_class(word, choice, length) : length == word.length && !memcmp(choice, word.text, length))
      return true;
    choice += length;
    if (*choice != '|') return false;
  }
}

// The first word not yet taken that fits, or 0. Of the types, only the next in order may be taken.
static int find_word(const Opcode *opcode, uint32_t taken, const char *choice) {
  bool passed_type = false;
  for (int i = 1; i < opcode->count; i++) {
    Word word = opcode->words[i];
    if (taken >> i & 1 || (word.type && passed_type)) continue;
    if (in_choice(word, choice)) return i;
    passed_type |= word.type != TYPE_NONE;
  }
  return 0;
}

static bool matches(const Opcode *opcode, const char *pattern) {
  if (!in_choice(opcode->words[0], pattern)) return false;
  uint32_t taken = 1;
  for (const char *choice = strchr(pattern, '.'); choice; choice = strchr(choice, '.')) {
    int found = find_word(opcode, taken, ++choice);
    if (!found && choice[strcspn(choice, ".?")] != '?') return false;
    taken |= 1U << found;
  }
  return taken == (1U << opcode->count) - 1;
}

static void apply_modifier(Op *op, Word word) {
  for (size_t i = 0; i < COUNT_OF(modifiers); i++) {
    if (!spells(modifiers[i].word, word.text, word.length)) continue;
    op->flags |= modifiers[i].flags;
    op->rounding |= modifiers[i].rounding;
    op->compare |= modifiers[i].compare;
    op->combine |= modifiers[i].combine;
    if (!op->space) op->space = modifiers[i].space; // A copy names its destination first.
    if (modifiers[i].vector) op->vector = modifiers[i].vector;
  }
}

static Op read_modifiers(const Opcode *opcode) {
  Op op = {.vector = 1};
  size_t types = 0;
  for (int i = 1; i < opcode->count; i++) {
    Word word = opcode->words[i];
    if (word.type && types < COUNT_OF(op.types))
      op.types[types++] = word.type;
    else if (!read_shape(word, &op))
      apply_modifier(&op, word);
  }
  return op;
}

static bool split(Token token, Opcode *opcode) {
  for (const char *text = token.text, *end = text + token.length; opcode->count < MAX_WORDS;) {
    const char *dot = memchr(text, '.', end - text);
    size_t length = (dot ? dot : end) - text;
    opcode->words[opcode->count++] = (Word){text, length, sim_find_type(text, length)};
    if (!dot) return true;
    text = dot + 1;
  }
  return false;
}

static Form make_form(Token token) {
  Opcode opcode = {0};
  if (!split(token, &opcode)) return (Form){0};
  Form form = {.op = read_modifiers(&opcode)};
  for (size_t i = 0; i < COUNT_OF(tables); i++)
    for (const Instruction *row = tables[i]; row->pattern && form.row_count < COUNT_OF(form.rows); row++)
      if (matches(&opcode, row->pattern)) form.rows[form.row_count++] = row;
  return form;
}

const Form *sim_find_form(Reader *reader, Token opcode) {
  const Symbol *known = sim_look_up(reader, OPCODE_SCOPE, opcode.text, opcode.length);
  if (known) return &reader->forms.items[known->value];
  Form form = make_form(opcode);
  if (!form.row_count) return NULL;
  PUSH(&reader->scratch, reader->forms, form);
  sim_define(reader, OPCODE_SCOPE, opcode, (Symbol){.value = reader->forms.count - 1});
  return &reader->forms.items[reader->forms.count - 1];
}
