// Decodes a bundle's bytes into its model, checking every bound.
#include "bundle/format.h"
#include "bundle/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { POOL_BLOCK_BYTES = 1 << 15 };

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
  bool out_of_memory;
} Reader;

static bool read_record(Reader *reader, const Record *record, char *object);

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
  // A field takes at least a byte, so memory stays in proportion to the file.
  if (count > (reader->size - reader->at) / record->field_count) return false;
  AnyArray array = {pool_allocate(reader->pool, count, record->size), count, count};
  reader->out_of_memory = !array.items;
  if (!array.items) return false;
  memcpy(place, &array, sizeof array);
  for (size_t i = 0; i < count; i++)
    if (!read_record(reader, record, array.items + i * record->size)) return false;
  return true;
}

static bool read_field(Reader *reader, const RecordField *field, void *place) {
  if (field->kind == FIELD_RECORD) return read_record(reader, field->record, place);
  uint64_t number;
  if (!read_number(reader, &number)) return false;
  if (number == 0) return true;
  switch (field->kind) {
  case FIELD_STRING: return (*(const char **)place = read_bytes(reader, number - 1)) != NULL;
  case FIELD_BLOB:
    reader->at += -reader->at % BLOB_ALIGNMENT;
    *(Blob *)place = (Blob){read_bytes(reader, number), number};
    return ((Blob *)place)->data != NULL;
  case FIELD_ARRAY: return read_array(reader, field->record, number, place);
  case FIELD_FLAG: *(bool *)place = true; return number == 1;
  default: memcpy(place, &number, field->size); return field->size == sizeof number || number >> (8 * field->size) == 0;
  }
}

static bool read_record(Reader *reader, const Record *record, char *object) {
  for (size_t i = 0; i < record->field_count; i++)
    if (!read_field(reader, &record->fields[i], object + record->fields[i].offset)) return false;
  return true;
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
  Reader reader = {data, size, sizeof *header, pool};
  if (read_record(&reader, &MODEL_RECORD, (char *)model) && reader.at == size) return verify_model(model);
  if (reader.out_of_memory) return REFUSE_NO_MEMORY();
  return REFUSE(TILECAST_ERROR_BUNDLE, "the bundle is malformed at byte %zu", reader.at);
}
