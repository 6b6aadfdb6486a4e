// Decodes a bundle's bytes into its model, checking every bound.
#include "bundle/format.h"
#include "bundle/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_BLOCK_BYTES = 1 << 15, MOST_SKIPPED_DEPTH = 32 };

struct PoolBlock {
  PoolBlock *next;
  size_t used, capacity;
  uint64_t data[];
};

void *pool_allocate(Pool *pool, size_t count, size_t size) {
  size_t words = (count * size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
  PoolBlock *block = pool->blocks;
  if (!block || words > block->capacity - block->used) {
    size_t capacity = words + POOL_BLOCK_BYTES / sizeof(uint64_t);
    block = calloc(1, sizeof *block + capacity * sizeof(uint64_t));
    if (!block) return NULL;
    *block = (PoolBlock){pool->blocks, 0, capacity};
    pool->blocks = block;
  }
  block->used += words;
  return block->data + block->used - words;
}

void pool_release(Pool *pool) {
  while (pool->blocks) {
    PoolBlock *next = pool->blocks->next;
    free(pool->blocks);
    pool->blocks = next;
  }
}

typedef struct {
  const uint8_t *data;
  size_t size, at;
  Pool *pool;
  bool is_format_1;
  bool out_of_memory;
  uint64_t unknown_tag; // Of a required field that stopped the reading.
} Reader;

static bool read_record(Reader *reader, const Record *record, char *object);

// Seven bits a byte, lowest first, with the top bit set where more follow: 300 is AC 02.
static bool read_number(Reader *reader, uint64_t *number) {
  *number = 0;
  for (int shift = 0; shift < 64 && reader->at < reader->size; shift += 7) {
    uint8_t byte = reader->data[reader->at++];
    *number |= (uint64_t)(byte & 0x7F) << shift;
    if (byte < 0x80) return shift < 63 || byte <= 1;
  }
  return false;
}

// Null unless `size` bytes and a zero follow.
static const void *read_bytes(Reader *reader, uint64_t size) {
  if (reader->at >= reader->size || size >= reader->size - reader->at || reader->data[reader->at + size]) return NULL;
  reader->at += size + 1;
  return reader->data + reader->at - size - 1;
}

static bool read_array(Reader *reader, const Record *record, uint64_t count, void *place) {
  // A record takes at least a byte, so memory stays in proportion to the file.
  if (count > reader->size - reader->at) return false;
  AnyArray array = {pool_allocate(reader->pool, count, record->size), count, count};
  reader->out_of_memory = !array.items;
  if (!array.items) return false;
  memcpy(place, &array, sizeof array);
  for (size_t i = 0; i < count; i++)
    if (!read_record(reader, record, array.items + i * record->size)) return false;
  return true;
}

static const void *read_blob(Reader *reader, uint64_t size) {
  reader->at += -reader->at % BLOB_ALIGNMENT;
  return read_bytes(reader, size);
}

// Every payload begins with a number. If that is 0, the field is zero and nothing follows.
static bool read_field(Reader *reader, const RecordField *field, void *place) {
  if (field->kind == FIELD_RECORD && reader->is_format_1) return read_record(reader, field->record, place);
  uint64_t number;
  if (!read_number(reader, &number)) return false;
  if (number == 0) return true;
  switch (field->kind) {
  case FIELD_STRING: *(const char **)place = read_bytes(reader, number - 1); return *(const char **)place != NULL;
  case FIELD_BLOB: *(Blob *)place = (Blob){read_blob(reader, number), number}; return ((Blob *)place)->data != NULL;
  case FIELD_RECORD: return number == 1 && read_record(reader, field->record, place);
  case FIELD_ARRAY: return read_array(reader, field->record, number, place);
  case FIELD_FLAG: *(bool *)place = true; return number == 1;
  default: memcpy(place, &number, field->size); return field->size == sizeof number || number >> (8 * field->size) == 0;
  }
}

static Encoding key_encoding(uint64_t key) {
  return (Encoding)(key >> KEY_ENCODING_SHIFT & KEY_ENCODING_MASK);
}

// What lies inside a skipped field is skipped with it, required or not.
static bool skip_field(Reader *reader, Encoding encoding, int depth) {
  uint64_t number;
  if (depth > MOST_SKIPPED_DEPTH || !read_number(reader, &number)) return false;
  if (encoding == ENCODING_NUMBER || number == 0) return true;
  if (encoding == ENCODING_STRING) return read_bytes(reader, number - 1) != NULL;
  if (encoding == ENCODING_BLOB) return read_blob(reader, number) != NULL;
  for (uint64_t records_left = number; records_left;) {
    uint64_t key;
    if (!read_number(reader, &key)) return false;
    if (key == 0)
      records_left--;
    else if (!skip_field(reader, key_encoding(key), depth + 1))
      return false;
  }
  return true;
}

static bool read_keyed_field(Reader *reader, const Record *record, char *object, uint64_t key) {
  uint64_t tag = key >> KEY_TAG_SHIFT;
  if (tag <= record->field_count) {
    const RecordField *field = &record->fields[tag - 1];
    return key_encoding(key) == field_encoding(field) && read_field(reader, field, object + field->offset);
  }
  if (!(key & KEY_REQUIRED)) return skip_field(reader, key_encoding(key), 0);
  reader->unknown_tag = tag;
  return false;
}

static bool read_format_1_record(Reader *reader, const Record *record, char *object) {
  for (size_t i = 0; i < record->format_1_fields; i++)
    if (!read_field(reader, &record->fields[i], object + record->fields[i].offset)) return false;
  return true;
}

static bool read_record(Reader *reader, const Record *record, char *object) {
  if (reader->is_format_1) return read_format_1_record(reader, record, object);
  uint64_t previous_tag = 0;
  uint64_t key;
  while (read_number(reader, &key)) {
    if (key == 0) return true;
    uint64_t tag = key >> KEY_TAG_SHIFT;
    if (tag <= previous_tag || !read_keyed_field(reader, record, object, key)) return false;
    previous_tag = tag;
  }
  return false;
}

tilecast_status check_header(const void *data, size_t size) {
  BundleHeader header = {0};
  memcpy(&header, data, size < sizeof header ? size : sizeof header);
  if (size == 0 || memcmp(header.magic, BUNDLE_MAGIC, size < sizeof header.magic ? size : sizeof header.magic) != 0)
    return REFUSE(TILECAST_ERROR_BUNDLE, "not a tilecast bundle; make one with `tilecast build SPEC -o BUNDLE`");
  if (header.version > BUNDLE_FORMAT)
    return REFUSE(TILECAST_ERROR_VERSION,
                  "the bundle has format %" PRIu64
                  ", newer than the format %d that tilecast %s reads; upgrade tilecast",
                  header.version, BUNDLE_FORMAT, TILECAST_VERSION);
  if (size < sizeof header || size < header.size)
    return REFUSE(TILECAST_ERROR_BUNDLE, "the bundle is cut short after %zu bytes; copy or build it again", size);
  if (size != header.size || header.version == 0)
    return REFUSE(TILECAST_ERROR_BUNDLE, "the bundle is damaged: it does not match its header; copy or build it again");
  if (size > MOST_BUNDLE_BYTES) return REFUSE(TILECAST_ERROR_BUNDLE, "the bundle is larger than the limit of 2 GiB");
  return TILECAST_OK;
}

tilecast_status read_model(const void *data, size_t size, Pool *pool, BundleModel *model) {
  TRY(check_header(data, size));
  const BundleHeader *header = data;
  if (bundle_checksum(header + 1, size - sizeof *header) != header->checksum)
    return REFUSE(TILECAST_ERROR_BUNDLE, "the bundle is damaged: its checksum is wrong; copy or build it again");
  Reader reader = {data, size, sizeof *header, pool, .is_format_1 = header->version == 1};
  if (read_record(&reader, &MODEL_RECORD, (char *)model) && reader.at == size) return verify_model(model);
  if (reader.out_of_memory) return REFUSE_NO_MEMORY();
  if (reader.unknown_tag)
    return REFUSE(TILECAST_ERROR_VERSION,
                  "the bundle needs a feature that tilecast %s lacks (field %" PRIu64 " at byte %zu); upgrade tilecast",
                  TILECAST_VERSION, reader.unknown_tag, reader.at);
  return REFUSE(TILECAST_ERROR_BUNDLE, "the bundle is malformed at byte %zu", reader.at);
}
