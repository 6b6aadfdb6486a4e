// Reads and writes safetensors files. Every number in a header is checked before it is used.
#include "tensors/safetensors.h"

#include "common/dtypes.h"
#include "support/file.h"
#include "support/json.h"
#include "support/text.h"

#include <stdlib.h>

enum { LENGTH_BYTES = 8, LARGEST_HEADER = 16 << 20 };
#define LARGEST_FILE ((size_t)64 << 30)
#define NOTES_KEY "__metadata__"

typedef struct {
  Job *job;
  Location file;
  const char *bytes; // What follows the header.
  size_t size;
} Reader;

static tilecast_dtype read_dtype(const Reader *reader, const char *name, const json_t *entry) {
  const char *text = json_text_at(entry, "dtype");
  for (const DTypeInfo *info = DTYPE_TABLE; info < DTYPE_TABLE + DTYPE_ROWS; info++)
    if (info->safetensors && same_text(text, info->safetensors)) return info->dlpack;
  fail(reader->job, reader->file, "tensor '%s' has dtype '%s', which tilecast does not read", name, text);
}

static const char *stored_name(tilecast_dtype dtype) {
  const DTypeInfo *info = find_dtype_info(dtype);
  return info && info->safetensors ? info->safetensors : "unknown";
}

// F4 of the shape [3, 8] becomes [3, 4] bytes of two lanes each.
static void pair_up_nibbles(StoredTensor *tensor) {
  if (tensor->dtype.bits != 4 || !tensor->rank || tensor->shape[tensor->rank - 1] % 2) return;
  tensor->dtype.lanes = 2;
  tensor->shape[tensor->rank - 1] /= 2;
}

// Sets the shape and the size in bytes. Strides must not overflow either, even where a zero makes the tensor empty.
static void read_shape(const Reader *reader, const json_t *entry, StoredTensor *tensor) {
  const json_t *shape = json_object_get(entry, "shape");
  if (!json_is_array(shape) || json_array_size(shape) > TILECAST_MAX_RANK)
    fail(reader->job, reader->file, "tensor '%s' needs a shape of at most %d dimensions", tensor->name,
         TILECAST_MAX_RANK);
  tensor->rank = (int)json_array_size(shape);
  int64_t bits = tensor->dtype.bits;
  bool empty = false;
  for (int i = 0; i < tensor->rank; i++) {
    const json_t *extent = json_array_get(shape, i);
    tensor->shape[i] = json_integer_value(extent);
    empty |= tensor->shape[i] == 0;
    bool is_size = json_is_integer(extent) && tensor->shape[i] >= 0;
    if (!is_size || (tensor->shape[i] && __builtin_mul_overflow(bits, tensor->shape[i], &bits)))
      fail(reader->job, reader->file, "dimension %d of tensor '%s' is not a possible size", i, tensor->name);
  }
  if (!empty && bits % 8)
    fail(reader->job, reader->file, "tensor '%s' of dtype '%s' ends within a byte", tensor->name,
         stored_name(tensor->dtype));
  tensor->size = empty ? 0 : (size_t)bits / 8;
  pair_up_nibbles(tensor);
}

static StoredTensor read_tensor(const Reader *reader, const char *name, const json_t *entry) {
  StoredTensor tensor = {arena_string(reader->job->arena, name), read_dtype(reader, name, entry)};
  read_shape(reader, entry, &tensor);
  json_int_t first = 0, last = 0;
  if (json_unpack(json_object_get(entry, "data_offsets"), "[II!]", &first, &last) || first < 0 || last < 0)
    fail(reader->job, reader->file, "tensor '%s' needs two data_offsets", name);
  size_t begin = first, end = last;
  if (end > reader->size)
    fail(reader->job, reader->file, "the file is cut short: tensor '%s' ends at byte %zu of %zu", name, end,
         reader->size);
  if (begin > end || end - begin != tensor.size)
    fail(reader->job, reader->file, "the shape of tensor '%s' takes %zu bytes, but its offsets are %zu to %zu", name,
         tensor.size, begin, end);
  tensor.data = reader->bytes + begin;
  return tensor;
}

static void read_notes(const Reader *reader, json_t *notes, TensorFile *file) {
  Arena *arena = reader->job->arena;
  const char *key;
  json_t *note;
  json_object_foreach(notes, key, note) {
    const char *value = json_string_value(note);
    if (!value) fail(reader->job, reader->file, "'%s' in %s must be a string", key, NOTES_KEY);
    PUSH(arena, file->notes, (StoredNote){arena_string(arena, key), arena_string(arena, value)});
  }
}

TensorFile parse_safetensors(Job *job, const Source *source) {
  Reader reader = {job, {source}};
  uint64_t length = 0;
  if (source->size >= LENGTH_BYTES) memcpy(&length, source->text, LENGTH_BYTES);
  if (length == 0 || length > source->size - LENGTH_BYTES)
    fail(job, reader.file, "not a safetensors file, or one that is cut short");
  if (length > LARGEST_HEADER) fail(job, reader.file, "the header is over the limit of %d bytes", LARGEST_HEADER);
  reader.bytes = source->text + LENGTH_BYTES + length;
  reader.size = source->size - LENGTH_BYTES - length;

  json_error_t error;
  json_t *header =
      json_keep(job->arena, json_loadb(source->text + LENGTH_BYTES, length, JSON_REJECT_DUPLICATES, &error));
  if (!json_is_object(header))
    fail(job, reader.file, "the safetensors header is no JSON object: %s", header ? "it is a list" : error.text);

  TensorFile file = {source->path};
  const char *name;
  json_t *entry;
  json_object_foreach(header, name, entry) {
    if (same_text(name, NOTES_KEY))
      read_notes(&reader, entry, &file);
    else
      PUSH(job->arena, file.tensors, read_tensor(&reader, name, entry));
  }
  return file;
}

TensorFile read_safetensors(Job *job, const char *path) {
  return parse_safetensors(job, map_source(job, path, LARGEST_FILE, NOWHERE));
}

// Wider elements come first, so that every tensor is aligned in a mapped file although the format allows no gaps.
static int by_falling_width(const void *left, const void *right) {
  const StoredTensor *first = left, *second = right;
  int difference = second->dtype.bits - first->dtype.bits;
  return difference ? difference : strcmp(first->name, second->name);
}

static json_t *describe_tensor(const StoredTensor *tensor, size_t offset) {
  json_t *shape = json_array();
  for (int i = 0; i < tensor->rank; i++)
    json_array_append_new(shape, json_integer(tensor->shape[i] * (i == tensor->rank - 1 ? tensor->dtype.lanes : 1)));
  return json_pack("{ss so s[II]}", "dtype", stored_name(tensor->dtype), "shape", shape, "data_offsets",
                   (json_int_t)offset, (json_int_t)offset + (json_int_t)tensor->size);
}

void write_safetensors(Job *job, const char *path, const TensorFile *file) {
  size_t count = file->tensors.count, offset = 0;
  StoredTensor *tensors = arena_copy(job->arena, file->tensors.items, count * sizeof *tensors);
  qsort(tensors, count, sizeof *tensors, by_falling_width);

  json_t *header = json_keep(job->arena, json_object());
  json_t *notes = json_keep(job->arena, json_object());
  FOR_EACH (note, file->notes)
    json_object_set_new(notes, note->name, json_string(note->value));
  if (file->notes.count) json_object_set(header, NOTES_KEY, notes);
  for (size_t i = 0; i < count; offset += tensors[i++].size)
    json_object_set_new(header, tensors[i].name, describe_tensor(&tensors[i], offset));

  const char *text = json_to_text(job->arena, header, JSON_COMPACT);
  uint64_t length = (strlen(text) + LENGTH_BYTES - 1) / LENGTH_BYTES * LENGTH_BYTES;
  Text bytes = {job->arena};
  text_write(&bytes, &length, LENGTH_BYTES);
  text_format(&bytes, "%-*s", (int)length, text);
  for (size_t i = 0; i < count; i++)
    if (tensors[i].size) text_write(&bytes, tensors[i].data, tensors[i].size);
  write_file(job, path, bytes.data, bytes.size);
}
