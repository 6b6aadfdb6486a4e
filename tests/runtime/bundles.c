// The bundle format: what is written is read back, and whatever is damaged, newer or inconsistent is refused.
#include "build/bundle/embed.h"
#include "bundle/format.h"
#include "draft.h"
#include "support/file.h"

static Rig *rig; // For its folder and the source tree.

static tilecast_status try_opening(const void *data, size_t size) {
  tilecast_bundle *bundle;
  tilecast_status status = tilecast_open_memory(data, size, NULL, &bundle);
  assert_true((bundle != NULL) == (status == TILECAST_OK));
  tilecast_close(bundle);
  return status;
}

static Blob everything(Draft *draft) {
  draft_everything(draft);
  return serialise_bundle(&draft->job, &draft->model);
}

static void what_is_read_writes_the_same_bytes(void **state) {
  Draft *draft = *state;
  Blob bytes = everything(draft);
  const BundleModel *model = model_of_bundle(draft_open(draft, NULL));
  Blob again = encode_bundle(draft->job.arena, model);
  assert_int_equal(again.size, bytes.size);
  assert_memory_equal(again.data, bytes.data, bytes.size);
  assert_memory_equal(model->modules.items->cubin.data, "\177ELF\0\1", 7);
  assert_int_equal((uintptr_t)model->modules.items->cubin.data % 8, 0);
  const BundleLaunch *launch = model->kernels.items->specialisations.items->variants.items->launches.items;
  static const uint32_t OFFSETS[] = {0, 32, 52, 56, 64};
  for (size_t i = 0; i < COUNT_OF(OFFSETS); i++)
    assert_int_equal(launch->parameters.items[i].offset, OFFSETS[i]);
  assert_int_equal(launch->parameter_bytes, 72);
  assert_true(launch->dependent && launch->cluster == 2 && launch->shared_bytes == 1024);
}

// The fixtures are never made again: every later release must read them, and run their bytecode to the same result.
static void assert_meaning_kept(Draft *draft, const char *fixture) {
  tilecast_bundle *bundle = rig_open(rig, rig_source_path(rig, fixture));
  const tilecast_kernel *kernel = rig_kernel(bundle, "k");
  tilecast_tensor inputs[] = {MADE_UP(draft, 4096, DTYPE_F16, 5, 8), MADE_UP(draft, 8192, DTYPE_F16, 6, 8)};
  tilecast_call call = CALL(tilecast_list_value(inputs, 2), NO_VALUE, tilecast_integer_value(4));
  tilecast_shape shapes[5];
  ASSERT_OK(tilecast_output_shapes(kernel, &call, shapes));
  assert_memory_equal(shapes[3].shape, ((int64_t[]){11, 8}), 16);
  assert_memory_equal(shapes[4].shape, ((int64_t[]){3, 3}), 16);
  assert_string_equal(tilecast_dtype_name(shapes[3].dtype), "f16");
  assert_string_equal(tilecast_bundle_model(bundle), "draft");
}

static void each_format_keeps_its_meaning(void **state) {
  assert_meaning_kept(*state, "tests/runtime/format1.tcb");
  assert_meaning_kept(*state, "tests/runtime/format2.tcb");
}

// Opens the bundle with a further section: these bytes, before the 0 that ends the file.
static tilecast_status open_with_section(Draft *draft, Blob bytes, const uint8_t *section, size_t size) {
  size_t total = bytes.size + size;
  char *grown = arena_allocate(draft->job.arena, total, 1);
  memcpy(grown, bytes.data, bytes.size - 1);
  memcpy(grown + bytes.size - 1, section, size);
  BundleHeader header;
  memcpy(&header, grown, sizeof header);
  header.size = total;
  header.checksum = bundle_checksum(grown + sizeof header, total - sizeof header);
  memcpy(grown, &header, sizeof header);
  return try_opening(grown, total);
}
#define WITH_SECTION(...) open_with_section(draft, bytes, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))
#define KEY(tag, encoding, required) ((tag) << KEY_TAG_SHIFT | (encoding) << KEY_ENCODING_SHIFT | (required))

static void an_unknown_field_is_skipped_unless_it_is_required(void **state) {
  Draft *draft = *state;
  Blob bytes = everything(draft);
  ASSERT_OK(WITH_SECTION(KEY(14, ENCODING_NUMBER, 0), 0xAC, 2, KEY(15, ENCODING_STRING, 0), 3, 'h', 'i', 0));
  ASSERT_OK(WITH_SECTION(KEY(15, ENCODING_RECORDS, 0), 2, KEY(1, ENCODING_RECORDS, 1), 1, 0, 0, 0));
  uint8_t blob[2 + BLOB_ALIGNMENT + 2] = {KEY(15, ENCODING_BLOB, 0), 1};
  size_t padding = -(bytes.size + 1) % BLOB_ALIGNMENT;
  blob[2 + padding] = 'x';
  ASSERT_OK(open_with_section(draft, bytes, blob, 2 + padding + 2));

  ASSERT_REFUSED(WITH_SECTION(KEY(15, ENCODING_NUMBER, 1), 1), TILECAST_ERROR_VERSION, "needs a feature");
  ASSERT_REFUSED(WITH_SECTION(KEY(15, ENCODING_RECORDS, 0), 2, 0), TILECAST_ERROR_BUNDLE, "malformed");
  // A tag out of order, and a known one with another encoding.
  ASSERT_REFUSED(WITH_SECTION(KEY(1, ENCODING_STRING, 1), 1, 0), TILECAST_ERROR_BUNDLE, "malformed");
  ASSERT_REFUSED(WITH_SECTION(KEY(6, ENCODING_NUMBER, 1), 0), TILECAST_ERROR_BUNDLE, "malformed");
}

static void signatures_can_be_read(void **state) {
  draft_everything(*state);
  tilecast_bundle *bundle = draft_open(*state, NULL);
  assert_int_equal(tilecast_kernel_count(bundle), 1);
  assert_null(tilecast_kernel_at(bundle, 1));
  assert_true(model_of_kernel(rig_kernel(bundle, "helper"))->hidden);
  const tilecast_kernel *kernel = tilecast_kernel_at(bundle, 0), *missing;
  ASSERT_REFUSED(tilecast_find_kernel(bundle, "route", &missing), TILECAST_ERROR_NOT_FOUND,
                 "no kernel 'route'; it has k");
  assert_int_equal(tilecast_describe_kernel(kernel)->argument_count, 5);
  assert_int_equal(tilecast_argument_index(kernel, "block"), 2);
  assert_int_equal(tilecast_argument_index(kernel, "rows"), -1);
  const tilecast_argument_info *list = tilecast_describe_argument(kernel, 0, 0);
  assert_true(list->kind == TILECAST_LIST && list->dtype.bits == 0 &&
              tilecast_describe_argument(kernel, 0, 1)->default_real == 2.5);
  assert_string_equal(list->shape[0], "_");
  assert_string_equal(list->shape[1], "width");
  const tilecast_argument_info *output = tilecast_describe_argument(kernel, 0, 3);
  assert_true(output->role == TILECAST_OUT && output->ndim == -1 && output->dtype_of == 0);
  assert_string_equal(tilecast_describe_argument(kernel, 0, 4)->shape[0], "cdiv(rows, block)");
  assert_string_equal(tilecast_describe_dimension(kernel, 0, 1)->minimum, "1");
  assert_null(tilecast_describe_argument(kernel, 1, 0));
  assert_null(tilecast_describe_dimension(kernel, 0, 2));
}

static void every_truncation_and_changed_byte_is_refused(void **state) {
  Blob bytes = everything(*state);
  uint8_t *data = (uint8_t *)bytes.data;
  ASSERT_REFUSED(try_opening(data, 0), TILECAST_ERROR_BUNDLE, "not a tilecast bundle");
  for (size_t size = 1; size < bytes.size; size++)
    ASSERT_REFUSED(try_opening(data, size), TILECAST_ERROR_BUNDLE, "cut short");
  ASSERT_REFUSED(try_opening(data, bytes.size + 1), TILECAST_ERROR_BUNDLE, "damaged");
  for (size_t at = 0; at < bytes.size; at++)
    for (int change = 1; change < 256; change++) {
      data[at] ^= change;
      if (try_opening(data, bytes.size) == TILECAST_OK) FAIL("byte %zu was changed by %d unnoticed", at, change);
      data[at] ^= change;
    }
  ASSERT_OK(try_opening(data, bytes.size));
}

static void a_newer_format_says_so(void **state) {
  Blob bytes = everything(*state);
  ((BundleHeader *)bytes.data)->version++;
  ASSERT_REFUSED(try_opening(bytes.data, bytes.size), TILECAST_ERROR_VERSION, "format 3, newer than the format 2");
}

#define REFUSES(place, value, part)                                                       \
  do {                                                                                    \
    typeof(place) kept = (place);                                                         \
    (place) = (value);                                                                    \
    Blob changed = encode_bundle(draft->job.arena, &draft->model);                        \
    ASSERT_REFUSED(try_opening(changed.data, changed.size), TILECAST_ERROR_BUNDLE, part); \
    (place) = kept;                                                                       \
  } while (0)

static void an_inconsistent_model_is_refused(void **state) {
  Draft *draft = *state;
  draft_everything(draft);
  BundleSpecialisation *specialisation = draft->model.kernels.items->specialisations.items;
  BundleLaunch *launch = specialisation->variants.items->launches.items;
  Bytecode *code = launch->condition.code.items;
  REFUSES(code->opcode, CODE_COUNT, "code is invalid");
  REFUSES(code->operand, SLOT_DIMENSIONS + 2, "code is invalid");
  REFUSES(*code, ((Bytecode){CODE_JUMP, .operand = 2}), "code is invalid");
  REFUSES(*code, ((Bytecode){CODE_JUMP, .operand = -1}), "code is invalid");
  REFUSES(*code, ((Bytecode){CODE_STORE, .operand = SLOT_ARGUMENTS}), "code is invalid");
  REFUSES(*code, ((Bytecode){CODE_RANK, .argument = 1}), "code is invalid");
  REFUSES(launch->module, draft->model.modules.count, "no module of its target");
  REFUSES(specialisation->variants.items->target, 1, "no module of its target");
  REFUSES(specialisation->variants.items->stands_in, true, "stands in for none");
  REFUSES(launch->threads, 2048, "impossible size");
  REFUSES(launch->list, 1, "over no list");
  REFUSES(launch->list_capacity, 4096, "more than 32764 bytes");
  REFUSES(launch->parameters.items[3].index, 1, "no workspace piece");
  REFUSES(specialisation->arguments.items[3].dtype_of, 4, "required input");
  REFUSES(specialisation->arguments.items[0].axes.items[1].dimension, 9, "has no size");
  // Even in a program that nothing runs.
  Program stray = {{&(Bytecode){CODE_LOAD, true, .operand = 1000}, 1}, "stray"};
  REFUSES(specialisation->arguments.items[1].size, stray, "code is invalid");
  REFUSES(launch->parameters.items[3].value, stray, "code is invalid");
  REFUSES(specialisation->variants.items->target, 2, "kernel 'k' is malformed");
}

static void an_inconsistent_call_is_refused(void **state) {
  Draft *draft = *state;
  draft_caller(draft);
  BundleLaunch *call = draft->model.kernels.items->specialisations.items->variants.items->launches.items;
  BundleLaunch *inner = draft->model.kernels.items[1].specialisations.items->variants.items->launches.items;
  BundlePass *piece = &call->passes.items[1];
  REFUSES(call->callee, 2, "names no kernel");
  REFUSES(call->passes.count, 1, "does not match its callee");
  REFUSES(call->passes.items->index, 9, "passes no tensor, list or float");
  REFUSES(piece->index, 1, "passes no workspace piece");
  REFUSES(piece->kind, PASS_REAL + 1, "unknown kind");
  REFUSES(piece->kind, PASS_INTEGER, "an expression is missing");
  REFUSES(piece->shape.items->code.items->opcode, CODE_COUNT, "code is invalid");
  BundleLaunch itself = {.is_call = true, .callee = 1};
  for (int i = 0; i < 2; i++)
    PUSH(draft->job.arena, itself.passes, (BundlePass){PASS_NOTHING});
  REFUSES(*inner, itself, "call one another without end");
}

static void files_and_options_are_checked(void **state) {
  Draft *draft = *state;
  Blob bytes = everything(draft);
  tilecast_bundle *bundle;
  ASSERT_REFUSED(tilecast_open(path_join(rig->arena, rig->folder, "none.tcb"), NULL, &bundle), TILECAST_ERROR_FILE,
                 "none.tcb: cannot read the file: No such file");
  ASSERT_REFUSED(tilecast_open(rig->folder, NULL, &bundle), TILECAST_ERROR_FILE, "not a regular file");
  ASSERT_REFUSED(tilecast_open(rig_write(rig, "spec.yaml", "model: m"), NULL, &bundle), TILECAST_ERROR_BUNDLE,
                 "spec.yaml: not a tilecast bundle");
  ASSERT_REFUSED(tilecast_open(NULL, NULL, &bundle), TILECAST_ERROR_ARGUMENT, "is null");
  struct {
    tilecast_options known;
    int64_t later;
  } options = {{0, .target = "sm_75"}};
  ASSERT_REFUSED(tilecast_open_memory(bytes.data, bytes.size, &options.known, &bundle), TILECAST_ERROR_ARGUMENT,
                 "set struct_size");
  options.known.struct_size = sizeof options;
  ASSERT_REFUSED(tilecast_open_memory(bytes.data, bytes.size, &options.known, &bundle), TILECAST_ERROR_NOT_FOUND,
                 "it was built for sm_90a, sm_80");
  options.later = 1;
  ASSERT_REFUSED(tilecast_open_memory(bytes.data, bytes.size, &options.known, &bundle), TILECAST_ERROR_VERSION,
                 "upgrade the library");

  // An older caller's structure ends before the target, and borrowed memory may lie anywhere.
  options.known.struct_size = offsetof(tilecast_options, target);
  draft_open(draft, &options.known);
  char *odd = (char *)arena_allocate(draft->job.arena, bytes.size + 1, 1) + 1;
  ASSERT_OK(tilecast_open_memory(memcpy(odd, bytes.data, bytes.size), bytes.size,
                                 &(tilecast_options){sizeof(tilecast_options), .flags = TILECAST_OPEN_BORROW},
                                 &bundle));
  assert_int_equal((uintptr_t)model_of_bundle(bundle)->modules.items->cubin.data % 8, 0);
  tilecast_close(bundle);
}

static void without_a_driver_the_message_says_what_to_do(void **state) {
  if (device_count_cuda() > 0) skip();
  draft_everything(*state);
  ASSERT_REFUSED(tilecast_prepare(draft_open(*state, NULL)), TILECAST_ERROR_NO_DEVICE, "or use the simulator");
}

static void write_header(Job *job, void *draft) {
  embedding_header(job, draft_open(draft, NULL), 1, "m");
}

static void names_stay_text_in_a_typed_header(void **state) {
  Draft *draft = *state;
  draft_kernel(draft, "a\"); evil(\"\n", false);
  draft_scalar(draft, "class", DTYPE_I32);
  const char *header = embedding_header(&draft->job, draft_open(draft, NULL), 1, "minimax-m2");
  ASSERT_CONTAINS(header, "\"a\\042); evil(\\042\\012\", &kernels->a____evil___)");
  ASSERT_CONTAINS(header, "int64_t class_;");
  ASSERT_CONTAINS(header, "minimax_m2_open(");
  draft_kernel(draft, "k-defaults", false);
  assert_false(job_try(&draft->job, write_header, draft));
  ASSERT_CONTAINS(draft->job.error, "two names would both be 'm_k_defaults'");
}

int main(void) {
  const struct CMUnitTest tests[] = {DRAFT_TEST(what_is_read_writes_the_same_bytes),
                                     DRAFT_TEST(each_format_keeps_its_meaning),
                                     DRAFT_TEST(an_unknown_field_is_skipped_unless_it_is_required),
                                     DRAFT_TEST(an_inconsistent_call_is_refused),
                                     DRAFT_TEST(signatures_can_be_read),
                                     DRAFT_TEST(every_truncation_and_changed_byte_is_refused),
                                     DRAFT_TEST(a_newer_format_says_so),
                                     DRAFT_TEST(an_inconsistent_model_is_refused),
                                     DRAFT_TEST(files_and_options_are_checked),
                                     DRAFT_TEST(without_a_driver_the_message_says_what_to_do),
                                     DRAFT_TEST(names_stay_text_in_a_typed_header)};
  void *shared;
  rig_setup_simulator(&shared);
  rig = shared;
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  return rig_teardown(&shared) || failures;
}
