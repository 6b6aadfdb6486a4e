// Encodes a bundle's model by the schema that the runtime reads it with.
#include "build/bundle/bundle.h"

#include "bundle/format.h"
#include "bundle/tensor.h"
#include "support/text.h"

static void write_record(Text *out, const Record *record, const char *object);

static void write_number(Text *out, uint64_t number) {
  for (; number >= 0x80; number >>= 7) text_write(out, &(uint8_t){(uint8_t)(number | 0x80)}, 1);
  text_write(out, &(uint8_t){(uint8_t)number}, 1);
}

static void write_string(Text *out, const char *string) {
  write_number(out, string ? strlen(string) + 1 : 0);
  if (string) text_write(out, string, strlen(string) + 1);
}

static void write_blob(Text *out, Blob blob) {
  write_number(out, blob.size);
  if (!blob.size) return;
  while (out->size % BLOB_ALIGNMENT) text_write(out, "", 1);
  text_write(out, blob.data, blob.size);
  text_write(out, "", 1);
}

static void write_array(Text *out, const Record *record, const void *place) {
  AnyArray array;
  memcpy(&array, place, sizeof array);
  write_number(out, array.count);
  for (size_t i = 0; i < array.count; i++) write_record(out, record, array.items + i * record->size);
}

static void write_field(Text *out, const RecordField *field, const void *place) {
  uint64_t number = 0;
  switch (field->kind) {
  case FIELD_NUMBER:
  case FIELD_FLAG:
    memcpy(&number, place, field->size);
    write_number(out, number);
    break;
  case FIELD_STRING: write_string(out, *(const char *const *)place); break;
  case FIELD_BLOB: write_blob(out, *(const Blob *)place); break;
  case FIELD_RECORD: write_record(out, field->record, place); break;
  case FIELD_ARRAY: write_array(out, field->record, place); break;
  }
}

static void write_record(Text *out, const Record *record, const char *object) {
  for (size_t i = 0; i < record->field_count; i++)
    write_field(out, &record->fields[i], object + record->fields[i].offset);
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

tilecast_dtype runtime_dtype(DType dtype) {
  return DTYPE_TABLE[dtype].dlpack;
}

bool generator_dtype(tilecast_dtype dtype, DType *result) {
  for (*result = 0; *result < DTYPE_COUNT; ++*result)
    if (same_dtype(runtime_dtype(*result), dtype)) return true;
  return false;
}
