// Tensor maps as parameters, on a Hopper GPU or the simulator. The kernel is written in PTX, so that a failure here is
// never the compiler's.
#include "draft.h"

// A block copies one box of 8 x 32 floats, if `skip` is not its number. The scalars stand between the maps, which moves
// these off their natural places.
static const char PTX[] =
    ".version 8.1\n.target sm_90a\n.address_size 64\n"
    ".visible .entry copy(.param .u32 first, .param .align 64 .b8 from[128], .param .u32 skip,\n"
    "                     .param .align 64 .b8 to[128]) {\n"
    "  .reg .pred %p; .reg .b32 %row, %column, %r; .reg .b64 %from, %to;\n"
    "  .shared .align 1024 .b8 tile[1024]; .shared .align 8 .b64 full;\n"
    "  mov.u32 %r, %tid.x; setp.ne.u32 %p, %r, 0; @%p ret;\n"
    "  mov.u32 %row, %ctaid.x; ld.param.u32 %r, [skip]; setp.eq.u32 %p, %row, %r; @%p ret;\n"
    "  shl.b32 %row, %row, 3; ld.param.u32 %column, [first];\n"
    "  mov.b64 %from, from; cvta.param.u64 %from, %from; mov.b64 %to, to; cvta.param.u64 %to, %to;\n"
    "  mbarrier.init.shared.b64 [full], 1; fence.proxy.async;\n"
    "  mbarrier.arrive.expect_tx.shared.b64 _, [full], 1024;\n"
    "  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes\n"
    "      [tile], [%from, {%column, %row}], [full];\n"
    "wait:\n"
    "  mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra wait;\n"
    "  cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%to, {%column, %row}], [tile];\n"
    "  cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;\n"
    "  ret;\n}\n";

enum { ROWS = 21, COLUMNS = 44, FIRST_COLUMN = 16, SKIPPED_BLOCK = 1 };

static void add_copy(Draft *draft, const char *from, const char *from_stride, const char *skip, const char *to,
                     const char *to_stride) {
  static const uint32_t BOX[] = {8, 32};
  BundleLaunch *launch = draft_launch(draft, "cdiv(rows, 8)");
  draft->model.modules.items[launch->module] = (BundleModule){0, "copy", {PTX, sizeof PTX - 1}};
  draft_parameter(draft, "16", DTYPE_I32);
  draft_map(draft, from, "rows", "columns", from_stride, BOX);
  draft_parameter(draft, skip, DTYPE_I32);
  draft_map(draft, to, "rows", "columns", to_stride, BOX);
}

// From x through the workspace to y.
static tilecast_bundle *open_copier(Rig *rig) {
  if (!same_text(rig->target, "sm_90a")) skip();
  void *state;
  draft_setup(&state);
  Draft *draft = state;
  draft_tensor(draft, "x", TILECAST_IN, DTYPE_F32, "rows; columns");
  draft_tensor(draft, "y", TILECAST_OUT, DTYPE_F32, "rows; columns");
  draft_variant(draft, "mapped", "true");
  draft_piece(draft, "16");
  draft_piece(draft, "rows * columns * 4");
  add_copy(draft, "x", "x_stride0", "-1", "#1", "columns");
  add_copy(draft, "#1", "columns", "1", "y", "y_stride0");
  Blob bytes = serialise_bundle(&draft->job, &draft->model);
  tilecast_options options = {sizeof options, device_info(rig->device)->simulator, rig->target};
  tilecast_bundle *bundle;
  ASSERT_OK(tilecast_open_memory(bytes.data, bytes.size, &options, &bundle));
  draft_teardown(&state);
  return bundle;
}

static Tensor *counting(Rig *rig) {
  Tensor *x = rig_tensor(rig, (TensorLayout){DTYPE_F32, 2, {ROWS, COLUMNS}, {COLUMNS + 8, 1}, 4});
  for (int64_t i = 0; i < x->count; i++)
    tensor_set(x, i, (double)i);
  return x;
}

static void expect_copy(const Tensor *y) {
  for (int64_t i = 0; i < y->count; i++) {
    bool is_copied = i % COLUMNS >= FIRST_COLUMN && i / COLUMNS / 8 != SKIPPED_BLOCK;
    assert_true(is_copied ? tensor_get(y, i) == (double)i : tensor_is_poison(y, i));
  }
}

static void maps_of_arguments_and_of_workspace_copy(void **state) {
  Rig *rig = *state;
  tilecast_bundle *bundle = open_copier(rig);
  Tensor *y = TENSOR(rig, DTYPE_F32, ROWS, COLUMNS);
  ASSERT_OK(rig_launch(rig, rig_kernel(bundle, "k"), NULL, ARGS(ARG("x", counting(rig)), ARG("y", y))));
  expect_copy(y);
  tilecast_close(bundle);
}

static void a_graph_holds_the_maps_and_nothing_else(void **state) {
  Rig *rig = *state;
  rig_need_gpu(rig);
  tilecast_bundle *bundle = open_copier(rig);
  const tilecast_kernel *kernel = rig_kernel(bundle, "k");
  Tensor *x = counting(rig), *y = TENSOR(rig, DTYPE_F32, ROWS, COLUMNS);
  tensor_upload(rig, x);
  tensor_upload(rig, y);
  tilecast_call call = rig_call(rig, kernel, NULL, ARGS(ARG("x", x), ARG("y", y)));
  call.workspace_bytes = 1 << 16;
  DeviceGraph *graph;
  ASSERT_OK(device_allocate(rig->device, call.workspace_bytes, &call.workspace));
  ASSERT_OK(device_stream_create(rig->device, &call.stream));
  ASSERT_OK(tilecast_prepare(bundle));
  ASSERT_OK(device_capture_begin(rig->device, call.stream));
  ASSERT_OK(tilecast_launch(kernel, &call));
  ASSERT_OK(device_capture_end(rig->device, call.stream, &graph));
  size_t kernels, others;
  device_graph_nodes(graph, &kernels, &others);
  assert_true(kernels == 2 && others == 0);
  ASSERT_OK(device_graph_launch(rig->device, graph, call.stream));
  tensor_download(rig, y, true, "y");
  expect_copy(y);
  device_graph_destroy(rig->device, graph);
  device_stream_destroy(rig->device, call.stream);
  device_free(rig->device, call.workspace);
  tilecast_close(bundle);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(maps_of_arguments_and_of_workspace_copy),
      cmocka_unit_test(a_graph_holds_the_maps_and_nothing_else),
  };
  return cmocka_run_group_tests(tests, rig_setup, rig_teardown);
}
