// Encodes a bundle's model by the schema that the runtime reads it with.
#include "build/bundle/bundle.h"

#include "bundle/format.h"
#include "bundle/tensor.h"
#include "support/text.h"

static void write_record(Text *out, const Record *record, const char *object);

static void write_number(Text *out, uint64_t number) {
  for (; number >= 0x80; number >>= 7)
    text_write(out, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
  text_write(out, &(uint8_t){(uint8_t)number}, 1);
}

static void write_blob(Text *out, Blob blob) {
  write_number(out, blob.size);
  while (out->size % BLOB_ALIGNMENT)
    text_write(out, "", 1);
  text_write(out, blob.data, blob.size);
  text_write(out, "", 1);
}

static void write_records(Text *out, const Record *record, const char *items, size_t count) {
  write_number(out, count);
  for (size_t i = 0; i < count; i++)
    write_record(out, record, items + i * record->size);
}

static uint64_t number_at(const RecordField *field, const void *place) {
  uint64_t number = 0;
  memcpy(&number, place, field->size);
  return number;
}

static AnyArray array_at(const void *place) {
  AnyArray array;
  memcpy(&array, place, sizeof array);
  return array;
}

static bool is_zero(const RecordField *field, const char *place) {
  switch (field->kind) {
  case FIELD_BLOB: return ((const Blob *)place)->size == 0;
  case FIELD_ARRAY: return array_at(place).count == 0;
  case FIELD_RECORD:
    for (size_t i = 0; i < field->record->field_count; i++) {
      const RecordField *inner = &field->record->fields[i];
      if (!is_zero(inner, place + inner->offset)) return false;
    }
    return true;
  default: return number_at(field, place) == 0;
  }
}

static void write_payload(Text *out, const RecordField *field, const void *place) {
  switch (field->kind) {
  case FIELD_NUMBER:
  case FIELD_FLAG: write_number(out, number_at(field, place)); break;
  case FIELD_STRING: {
    const char *string = *(const char *const *)place;
    write_number(out, strlen(string) + 1);
    text_write(out, string, strlen(string) + 1);
    break;
  }
  case FIELD_BLOB: write_blob(out, *(const Blob *)place); break;
  case FIELD_RECORD: write_records(out, field->record, place, 1); break;
  case FIELD_ARRAY: write_records(out, field->record, array_at(place).items, array_at(place).count); break;
  }
}

// Leaving out what is zero lets an older runtime open every bundle that uses no newer feature.
static void write_record(Text *out, const Record *record, const char *object) {
  for (size_t i = 0; i < record->field_count; i++) {
    const RecordField *field = &record->fields[i];
    if (is_zero(field, object + field->offset)) continue;
    uint64_t tag = i + 1;
    uint64_t required = field->skippable ? 0 : KEY_REQUIRED;
    write_number(out, tag << KEY_TAG_SHIFT | field_encoding(field) << KEY_ENCODING_SHIFT | required);
    write_payload(out, field, object + field->offset);
  }
  write_number(out, 0);
}

Blob encode_bundle(Arena *arena, const BundleModel *model) {
  Text out = {arena};
  BundleHeader header = {.version = BUNDLE_FORMAT};
  memcpy(header.magic, BUNDLE_MAGIC, sizeof header.magic);
  text_write(&out, &header, sizeof header);
  write_record(&out, &MODEL_RECORD, (const char *)model);
  header.size = out.size;
  header.checksum = bundle_checksum(out.data + sizeof header, out.size - sizeof header);
  memcpy(out.data, &header, sizeof header);
  return (Blob){out.data, out.size};
}

Blob serialise_bundle(Job *job, const BundleModel *model) {
  Blob bytes = encode_bundle(job->arena, model);
  tilecast_options options = {sizeof options, .flags = TILECAST_OPEN_BORROW};
  tilecast_bundle *bundle;
  if (tilecast_open_memory(bytes.data, bytes.size, &options, &bundle) != TILECAST_OK)
    fail(job, NOWHERE, "%s", tilecast_last_error());
  tilecast_close(bundle);
  return bytes;
}

const char *conditions_text(Arena *arena, const BundleVariant *variant) {
  Strings texts = {0};
  FOR_EACH (condition, variant->conditions) {
    const char *text = condition->text ? condition->text : "";
    bool binds_loosely = variant->conditions.count > 1 && (strstr(text, " or ") || strstr(text, " else "));
    PUSH(arena, texts, binds_loosely ? arena_format(arena, "(%s)", text) : text);
  }
  return join_text(arena, texts, " and ");
}

tilecast_dtype runtime_dtype(DType dtype) {
  return DTYPE_TABLE[dtype].dlpack;
}

bool generator_dtype(tilecast_dtype dtype, DType *result) {
  for (*result = 0; *result < DTYPE_COUNT; ++*result)
    if (same_dtype(runtime_dtype(*result), dtype)) return true;
  return false;
}
