// Reading safetensors files, above all damaged ones. tests/python exchanges files with the format's own library.
#include "support/text.h"
#include "tensors/safetensors.h"

#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

typedef struct {
  Source source;
  TensorFile file;
} Reading;

static void parse(Job *job, void *data) {
  Reading *reading = data;
  reading->file = parse_safetensors(job, &reading->source);
}

static Source make_file(Arena *arena, const char *header) {
  uint64_t length = strlen(header);
  Text text = {arena};
  text_write(&text, &length, sizeof length);
  text_format(&text, "%s01234567", header);
  return (Source){"file", text.data, text.size};
}

static const char GOOD[] =
    "{\"__metadata__\":{\"scale\":\"2\"},\"x\":{\"dtype\":\"BF16\",\"shape\":[1,3],\"data_offsets\":[2,8]},"
    "\"none\":{\"dtype\":\"F32\",\"shape\":[0,5],\"data_offsets\":[0,0]}}";

static void reads_tensors_and_notes(void **state) {
  (void)state;
  Job job = {arena_create()};
  Reading reading = {make_file(job.arena, GOOD)};
  assert_true(job_try(&job, parse, &reading));
  const StoredTensor *tensor = FIND_NAMED(reading.file.tensors, "x");
  assert_true(tensor->dtype.code == TILECAST_BFLOAT && tensor->rank == 2 && tensor->shape[1] == 3 && tensor->size == 6);
  assert_memory_equal(tensor->data, "234567", 6);
  assert_int_equal(FIND_NAMED(reading.file.tensors, "none")->size, 0);
  assert_string_equal(reading.file.notes.items[0].value, "2");
  arena_destroy(job.arena);
}

static void counts_elements_of_less_than_a_byte(void **state) {
  (void)state;
  Job job = {arena_create()};
  Reading reading = {make_file(job.arena, "{\"pairs\":{\"dtype\":\"F4\",\"shape\":[1,4],\"data_offsets\":[0,2]},"
                                          "\"odd\":{\"dtype\":\"F4\",\"shape\":[2,3],\"data_offsets\":[2,5]},"
                                          "\"six\":{\"dtype\":\"F6_E3M2\",\"shape\":[4],\"data_offsets\":[5,8]}}")};
  assert_true(job_try(&job, parse, &reading));
  const StoredTensor *pairs = FIND_NAMED(reading.file.tensors, "pairs");
  const StoredTensor *odd = FIND_NAMED(reading.file.tensors, "odd");
  assert_true(pairs->dtype.lanes == 2 && pairs->shape[1] == 2 && odd->dtype.lanes == 1 && odd->shape[1] == 3);
  assert_int_equal(FIND_NAMED(reading.file.tensors, "six")->dtype.code, TILECAST_FLOAT6_E3M2);
  arena_destroy(job.arena);
}

static void refuses_every_truncation(void **state) {
  (void)state;
  Job job = {arena_create()};
  for (Reading reading = {make_file(job.arena, GOOD)}; reading.source.size--;)
    assert_false(job_try(&job, parse, &reading));
  arena_destroy(job.arena);
}

static void names_what_is_wrong(void **state) {
  (void)state;
  static const char *const CASES[][2] = {
      {"\"dtype\":\"F4\",\"shape\":[1],\"data_offsets\":[0,1]", "dtype 'F4' ends within a byte"},
      {"\"dtype\":\"F5\",\"shape\":[1],\"data_offsets\":[0,1]", "dtype 'F5'"},
      {"\"dtype\":\"U8\",\"shape\":[-1],\"data_offsets\":[0,1]", "not a possible size"},
      {"\"dtype\":\"U8\",\"shape\":[0,4294967296,4294967296],\"data_offsets\":[0,0]", "not a possible size"},
      {"\"dtype\":\"U8\",\"shape\":[1,1,1,1,1,1,1,1,1],\"data_offsets\":[0,1]", "at most 8 dimensions"},
      {"\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[0,1]", "takes 2 bytes"},
      {"\"dtype\":\"U8\",\"shape\":[2],\"data_offsets\":[4,2]", "takes 2 bytes"},
      {"\"dtype\":\"U8\",\"shape\":[9],\"data_offsets\":[0,9]", "cut short"},
      {"\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[-1,0]", "two data_offsets"},
      {"\"dtype\":\"U8\",\"dtype\":\"U8\"", "duplicate"},
  };
  Job job = {arena_create()};
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    Reading reading = {make_file(job.arena, arena_format(job.arena, "{\"x\":{%s}}", CASES[i][0]))};
    assert_false(job_try(&job, parse, &reading));
    assert_non_null(strstr(job.error, CASES[i][1]));
  }
  arena_destroy(job.arena);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(reads_tensors_and_notes),
      cmocka_unit_test(counts_elements_of_less_than_a_byte),
      cmocka_unit_test(refuses_every_truncation),
      cmocka_unit_test(names_what_is_wrong),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
