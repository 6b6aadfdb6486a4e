// The YAML tree: the forms in which people write a file, and the limits on it.
#include "fixture.h"

static const Yaml *parse(Job *job, const char *text) {
  return yaml_parse(job, decode_text(job, text_source(job->arena, "f.yaml", text)));
}
static const char *reformat(Job *job, const char *text) {
  return yaml_format(job->arena, parse(job, text));
}

static void try_parsing(Job *job, void *text) {
  parse(job, text);
}
static const char *parsing_error(Job *job, const char *text) {
  return job_try(job, try_parsing, (void *)text) ? "no error" : job->error;
}

static void try_integer(Job *job, void *text) {
  yaml_integer(job, parse(job, text), INT64_MIN, INT64_MAX);
}

static const char *repeat(Job *job, const char *piece, size_t count) {
  Text text = {job->arena};
  while (count--)
    text_append(&text, piece);
  return text_string(&text);
}

TEST(layout_does_not_matter) {
  static const char *const FORMS[] = {
      "a: 1\nb: [x, y]\n",
      "\uFEFFa: 1\r\nb:\r\n  - x\r\n  - y\r\n",
      "---\n# c\na: 1 # c\nb: [x, y,]\n...\n",
      "{a: 1,\tb: [x, y]}",
      "a: 1\rb: [x, y]",
      "a: 1\nb: [x, y]\n---\n",
  };
  for (size_t i = 0; i < COUNT_OF(FORMS); i++)
    assert_string_equal(reformat(job, FORMS[i]), "{a: 1, b: [x, y]}");
}

TEST(utf16_reads_as_utf8) {
  static const char LITTLE[] = "\xFF\xFE"
                               "a\0:\0 \0\xE9\0";
  static const char BIG[] = "\xFE\xFF\0a\0:\0 \0\xE9";
  for (int i = 0; i < 2; i++) {
    const Yaml *root = yaml_parse(job, decode_text(job, &(Source){"f.yaml", i ? BIG : LITTLE, sizeof BIG - 1}));
    assert_string_equal(yaml_find(root, "a")->text, "\xC3\xA9");
  }
}

TEST(json_escapes_of_large_characters) {
  const Yaml *root = parse(job, "{\"a\":\"\\ud83d\\ude00 \\u00e9 \\\\ud83d\\\\ude00\"}");
  assert_string_equal(yaml_find(root, "a")->text, "\xF0\x9F\x98\x80 \xC3\xA9 \\ud83d\\ude00");
}

TEST(own_keys_win_over_merged_ones_and_earlier_over_later) {
  const Yaml *root = parse(job, "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {<<: [*a, *b], x: 3}\n");
  assert_string_equal(yaml_format(job->arena, yaml_find(root, "c")), "{x: 3, y: 1, z: 2}");
}

TEST(keys_match_exactly_before_loosely) {
  const Yaml *root = parse(job, "{N: 1, n: 2, Other: 3, empty: null}");
  assert_string_equal(yaml_find(root, "n")->text, "2");
  assert_string_equal(yaml_find(root, "N")->text, "1");
  assert_string_equal(yaml_find(root, "OTHER")->text, "3");
  assert_null(yaml_find(root, "empty"));
}

TEST(spellings_of_values) {
  static const char *const INTEGERS[] = {"256", "'256'", "\" 256 \"", "256.0", "2.56e2", "0x100", "+256", "2_56"};
  for (size_t i = 0; i < COUNT_OF(INTEGERS); i++)
    assert_int_equal(yaml_integer(job, parse(job, INTEGERS[i]), 0, 999), 256);
  static const char *const NOT_INTEGERS[] = {"256.5", "2,56", "true", "1e300", "9223372036854775808",
                                             ".nan",  "''",   "[1]",  "0x",    "0256"};
  for (size_t i = 0; i < COUNT_OF(NOT_INTEGERS); i++)
    assert_false(job_try(job, try_integer, (void *)NOT_INTEGERS[i]));
  static const char *const TRUTHS[] = {"false", "true", "False", "TRUE", "no", "Yes", "'off'", "\"true\""};
  for (size_t i = 0; i < COUNT_OF(TRUTHS); i++)
    assert_int_equal(yaml_bool(job, parse(job, TRUTHS[i])), i % 2);
  assert_true(yaml_real(job, parse(job, "1e-20")) == 1e-20);
  assert_int_equal(yaml_dtype(job, parse(job, "torch.BFloat16")), DTYPE_BF16);
  assert_int_equal(yaml_dtype(job, parse(job, "tl.float16")), DTYPE_F16);
}

TEST(formatted_text_parses_back) {
  static const char *const TEXTS[] = {
      "", "null", "a: b", "x\ny\t\"\\", "- 1", "---", "<<", "#", "\xE2\x80\xA8\xC2\x85\x7F", "[a, b]"};
  for (size_t i = 0; i < COUNT_OF(TEXTS); i++) {
    const char *quoted = yaml_quote(job->arena, TEXTS[i]);
    const Yaml *root = parse(job, reformat(job, arena_format(job->arena, "{%s: %s}", quoted, quoted)));
    assert_string_equal(root->entries.items[0].key->text, TEXTS[i]);
    assert_string_equal(yaml_text(job, root->entries.items[0].value), TEXTS[i]);
  }
}

TEST(errors_name_their_place) {
  assert_string_equal(parsing_error(job, "a: 1\nb: 2\na: 3\n"),
                      "f.yaml:3:1: error: duplicate key 'a'; it is also on line 1\n  a: 3\n  ^");
  ASSERT_CONTAINS(parsing_error(job, "a:\n\tb: 1\n"),
                  "f.yaml:2:1: error: found character that cannot start any token (YAML is indented");
  ASSERT_CONTAINS(parsing_error(job, "a: [1, 2\nb: 3\n"), "that begins on line 1");
  ASSERT_CONTAINS(parsing_error(job, "a: 1\nb: caf\xE9s\n"), "f.yaml:2:");
  ASSERT_CONTAINS(parsing_error(job, "a: *b\n"), "f.yaml:1:4: error: no complete value before this has the anchor &b");
  ASSERT_CONTAINS(parsing_error(job, "a: &a [*a]\n"), "anchor &a");
  ASSERT_CONTAINS(parsing_error(job, "a: 1\n---\nb: 2\n"), "f.yaml:3:1: error: a second YAML document");
  ASSERT_CONTAINS(parsing_error(job, "a: \"x\\0y\"\n"), "zero byte");
  ASSERT_CONTAINS(parsing_error(job, "[a]: 1\n"), "a key must be plain text");
  ASSERT_CONTAINS(parsing_error(job, "a:\u00A01\nb: 2\n"), "f.yaml:1:3: error: this is a no-break space");
  ASSERT_CONTAINS(parsing_error(job, "<<: 1\n"), "expected a map");
}

TEST(nesting_is_limited_even_through_aliases) {
  Arena *arena = job->arena;
  assert_string_equal(parsing_error(job, arena_format(arena, "%s%s", repeat(job, "[", 64), repeat(job, "]", 64))),
                      "no error");
  ASSERT_CONTAINS(parsing_error(job, repeat(job, "[", 1000000)), "nested deeper than the limit of 64");
  Text chain = {arena};
  text_append(&chain, "a0: &a0 x\n");
  for (int i = 1; i < 100; i++)
    text_format(&chain, "a%d: &a%d [*a%d]\n", i, i, i - 1);
  ASSERT_CONTAINS(parsing_error(job, chain.data), "nested deeper");
}

TEST(alias_expansion_is_limited) {
  Text lists = {job->arena}, merges = {job->arena};
  text_append(&lists, "a0: &a0 x\n");
  text_append(&merges, "a0: &a0 {x: 1}\n");
  for (int i = 1; i < 25; i++) {
    text_format(&lists, "a%d: &a%d [*a%d, *a%d, *a%d]\n", i, i, i - 1, i - 1, i - 1);
    text_format(&merges, "a%d: &a%d {<<: [*a%d, *a%d, *a%d]}\n", i, i, i - 1, i - 1, i - 1);
  }
  ASSERT_CONTAINS(parsing_error(job, lists.data), "counting what aliases repeat");
  ASSERT_CONTAINS(parsing_error(job, merges.data), "counting what aliases repeat");
  const char *long_text = arena_format(job->arena, "[&a %s, %s]", repeat(job, "x", 100000), repeat(job, "*a,", 1000));
  ASSERT_CONTAINS(parsing_error(job, long_text), "bytes of text");
  assert_in_range(arena_bytes(job->arena), 0, 16 << 20);
}

static void try_reading(Job *job, void *path) {
  yaml_read(job, path, NOWHERE);
}

TEST(file_size_is_limited) {
  put(job, "large.yaml", repeat(job, "# comment\n", YAML_MOST_BYTES / 10 + 1));
  assert_false(job_try(job, try_reading, "large.yaml"));
  ASSERT_CONTAINS(job->error, "large.yaml is over the limit");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      CASE(layout_does_not_matter),
      CASE(utf16_reads_as_utf8),
      CASE(json_escapes_of_large_characters),
      CASE(own_keys_win_over_merged_ones_and_earlier_over_later),
      CASE(keys_match_exactly_before_loosely),
      CASE(spellings_of_values),
      CASE(formatted_text_parses_back),
      CASE(errors_name_their_place),
      CASE(nesting_is_limited_even_through_aliases),
      CASE(alias_expansion_is_limited),
      CASE(file_size_is_limited),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
