// The bytes of a bundle: a header, then the model, laid out by one schema that the reader and the writer share.
#ifndef TILECAST_FORMAT_H
#define TILECAST_FORMAT_H

#include "bundle/model.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Like CUDA, tilecast needs a little-endian host."
#endif

#define BUNDLE_MAGIC "\x89TCB\r\n\x1a\n"
#define MOST_BUNDLE_BYTES ((size_t)1 << 31)
enum { BUNDLE_FORMAT = 2, BLOB_ALIGNMENT = 8 };

// Every format will begin with the magic and the version.
typedef struct {
  char magic[8];
  uint64_t version;
  uint64_t size;     // Of the whole file.
  uint64_t checksum; // Of what follows the header.
} BundleHeader;

// A record is its fields that are not zero, by rising tag, and then the number 0. A field is a key and a payload, and a
// number is an unsigned LEB128. The key tells any reader how to pass over the payload, and whether it may:
//
//   key = tag << 3 | encoding << 1 | required        0x29 is tag 5, a number, which the reader must know
typedef enum {
  ENCODING_NUMBER,
  ENCODING_STRING,  // Its length plus one, then its bytes and a zero.
  ENCODING_BLOB,    // Its size, zeros up to a multiple of 8 in the file, its bytes and a zero.
  ENCODING_RECORDS, // A count, then that many records.
} Encoding;

enum { KEY_REQUIRED = 1, KEY_ENCODING_SHIFT = 1, KEY_ENCODING_MASK = 3, KEY_TAG_SHIFT = 3 };

typedef enum {
  FIELD_NUMBER, // Of any width: an integer, an enumeration, a dtype or the bits of a double.
  FIELD_FLAG,
  FIELD_STRING,
  FIELD_BLOB,
  FIELD_RECORD, // Encoded as an array of one.
  FIELD_ARRAY,
} FieldKind;

typedef struct Record Record;

typedef struct {
  FieldKind kind;
  uint16_t offset, size;
  const Record *record;
  bool skippable; // A reader that does not know it still runs the bundle correctly.
} RecordField;

// The tag of `fields[i]` is i + 1.
struct Record {
  const RecordField *fields;
  size_t field_count, size;
  size_t format_1_fields; // Format 1 has this many of them, all in order and without keys.
};

Encoding field_encoding(const RecordField *field);

typedef ARRAY(char) AnyArray;

extern const Record MODEL_RECORD;

// A change within any one aligned 8 bytes always changes it. It is no defence against forgery.
uint64_t bundle_checksum(const void *data, size_t size);

// Allocations that are freed together.
typedef struct PoolBlock PoolBlock;
typedef struct {
  PoolBlock *blocks;
} Pool;

// Zeroed; null when memory runs out.
void *pool_allocate(Pool *pool, size_t count, size_t size);
void pool_release(Pool *pool);

// `size` is that of the whole file, of which `data` need only hold a header's worth.
tilecast_status check_header(const void *data, size_t size);
// `data` is aligned to 8 bytes. The model points into it and into the pool.
tilecast_status read_model(const void *data, size_t size, Pool *pool, BundleModel *model);
// Checks all that dispatch takes on trust, and fills the fields that are computed on reading.
tilecast_status verify_model(BundleModel *model);
// Fills in `checked_dimensions` and its neighbours, once the signature's programs are verified.
void classify_defaults(BundleSpecialisation *signature);

#endif
