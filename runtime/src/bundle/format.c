// The schema of a bundle, and its checksum.
//
// A field's place in its table is its tag. So add fields at the end, and never remove or reorder any. Mark a field
// SKIPPABLE if an older runtime may ignore it. A new opcode or value of an enumeration comes with a field that is not
// skippable, so that an older runtime asks for an upgrade and does not call the bundle malformed.
#include "bundle/format.h"

#include <string.h>

// Each table is written with TYPE defined as the structure that it describes.
#define FIELD(kind, name, record, skippable) {kind, offsetof(TYPE, name), sizeof(((TYPE *)0)->name), record, skippable}
#define NUMBER(name) FIELD(FIELD_NUMBER, name, NULL, false)
#define FLAG(name) FIELD(FIELD_FLAG, name, NULL, false)
#define STRING(name) FIELD(FIELD_STRING, name, NULL, false)
#define BLOB(name) FIELD(FIELD_BLOB, name, NULL, false)
#define CODE(name) FIELD(FIELD_RECORD, name, &PROGRAM, false)
#define MANY(name, record) FIELD(FIELD_ARRAY, name, &(record), false)
#define SKIPPABLE(kind, name, record) FIELD(kind, name, record, true)
#define RECORD(format_1_fields, ...)                                                                             \
  {(const RecordField[]){__VA_ARGS__}, sizeof((RecordField[]){__VA_ARGS__}) / sizeof(RecordField), sizeof(TYPE), \
   format_1_fields}

#define TYPE Bytecode
static const Record INSTRUCTION =
    RECORD(5, NUMBER(opcode), FLAG(from_slot), NUMBER(argument), NUMBER(item), NUMBER(operand));
#undef TYPE

#define TYPE Program
static const Record PROGRAM = RECORD(2, MANY(code, INSTRUCTION), STRING(text));
#undef TYPE

#define TYPE BundleTarget
static const Record TARGET = RECORD(4, STRING(name), NUMBER(capability), FLAG(exact), NUMBER(ptx_version));
#undef TYPE

#define TYPE BundleModule
static const Record MODULE =
    RECORD(6, NUMBER(target), STRING(entry), BLOB(ptx), BLOB(cubin), NUMBER(registers), NUMBER(spill_bytes));
#undef TYPE

#define TYPE BundleAxis
static const Record AXIS = RECORD(3, NUMBER(kind), NUMBER(dimension), CODE(size));
#undef TYPE

#define TYPE BundleArgument
static const Record ARGUMENT =
    RECORD(14, STRING(name), NUMBER(kind), NUMBER(role), NUMBER(presence), NUMBER(dtype_rule), NUMBER(dtype),
           NUMBER(dtype_of), NUMBER(strides), MANY(axes, AXIS), FLAG(any_rank), CODE(rank), CODE(size),
           NUMBER(default_integer), NUMBER(default_real));
#undef TYPE

#define TYPE BundleDimension
static const Record DIMENSION = RECORD(3, STRING(name), CODE(default_value), CODE(minimum));
#undef TYPE

#define TYPE BundleRequirement
static const Record REQUIREMENT = RECORD(3, CODE(condition), STRING(message), MANY(values, PROGRAM));
#undef TYPE

#define TYPE BundleConstant
static const Record CONSTANT = RECORD(2, STRING(name), STRING(value));
#undef TYPE

#define TYPE BundleMapAxis
static const Record MAP_AXIS = RECORD(0, CODE(size), CODE(stride), NUMBER(box));
#undef TYPE

#define TYPE BundleParameter
static const Record PARAMETER = RECORD(6, STRING(name), NUMBER(kind), NUMBER(index), NUMBER(dtype), CODE(value),
                                       NUMBER(width), MANY(axes, MAP_AXIS));
#undef TYPE

#define TYPE BundlePass
static const Record PASS = RECORD(0, NUMBER(kind), NUMBER(index), NUMBER(dtype), MANY(shape, PROGRAM),
                                  MANY(strides, PROGRAM), CODE(value), NUMBER(real));
#undef TYPE

#define TYPE BundleLaunch
static const Record LAUNCH = RECORD(
    12, NUMBER(module), CODE(condition), CODE(grid[0]), CODE(grid[1]), CODE(grid[2]), NUMBER(threads), NUMBER(cluster),
    NUMBER(shared_bytes), FLAG(dependent), MANY(parameters, PARAMETER), NUMBER(list), NUMBER(list_capacity),
    SKIPPABLE(FIELD_ARRAY, constants, &CONSTANT), FLAG(is_call), NUMBER(callee), MANY(passes, PASS));
#undef TYPE

#define TYPE BundlePiece
static const Record PIECE = RECORD(2, STRING(name), CODE(bytes));
#undef TYPE

#define TYPE BundleVariant
static const Record VARIANT = RECORD(11, STRING(name), NUMBER(target), STRING(guard), MANY(conditions, PROGRAM),
                                     STRING(settings), STRING(note), FLAG(reference), FLAG(forced_only), STRING(gpu),
                                     MANY(workspace, PIECE), MANY(launches, LAUNCH), FLAG(stands_in));
#undef TYPE

#define TYPE BundleSpecialisation
static const Record SPECIALISATION =
    RECORD(7, STRING(label), MANY(constants, CONSTANT), MANY(arguments, ARGUMENT), MANY(dimensions, DIMENSION),
           MANY(requirements, REQUIREMENT), MANY(variants, VARIANT), BLOB(metadata));
#undef TYPE

#define TYPE BundleKernel
static const Record KERNEL =
    RECORD(5, STRING(name), STRING(operator_name), FLAG(hidden), MANY(specialisations, SPECIALISATION), BLOB(metadata));
#undef TYPE

// The fields of this record are the file's sections.
#define TYPE BundleModel
const Record MODEL_RECORD = RECORD(6, STRING(model), STRING(generator), MANY(targets, TARGET), MANY(modules, MODULE),
                                   MANY(kernels, KERNEL), BLOB(metadata));
#undef TYPE

Encoding field_encoding(const RecordField *field) {
  switch (field->kind) {
  case FIELD_STRING: return ENCODING_STRING;
  case FIELD_BLOB: return ENCODING_BLOB;
  case FIELD_RECORD:
  case FIELD_ARRAY: return ENCODING_RECORDS;
  default: return ENCODING_NUMBER;
  }
}

enum { CHECKSUM_LANES = 4 };

// One-to-one in either argument while the other is fixed, which is why a change to one word cannot cancel out.
static uint64_t absorb(uint64_t state, uint64_t word) {
  uint64_t mixed = (state ^ word) * UINT64_C(0x9E3779B97F4A7C15);
  return mixed ^ (mixed >> 29);
}

uint64_t bundle_checksum(const void *data, size_t size) {
  uint64_t lanes[CHECKSUM_LANES] = {1, 2, 3, 4}, words[CHECKSUM_LANES];
  size_t done = 0;
  for (; size - done >= sizeof words; done += sizeof words) {
    memcpy(words, (const char *)data + done, sizeof words);
    for (int i = 0; i < CHECKSUM_LANES; i++)
      lanes[i] = absorb(lanes[i], words[i]);
  }
  memset(words, 0, sizeof words);
  memcpy(words, (const char *)data + done, size - done);
  uint64_t sum = size;
  for (int i = 0; i < CHECKSUM_LANES; i++)
    sum = absorb(sum, absorb(lanes[i], words[i]));
  return sum;
}
