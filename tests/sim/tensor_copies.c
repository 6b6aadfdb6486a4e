// Copies through tensor maps against plain loops. The same PTX runs on the simulator, and on a Hopper GPU if there is
// one.
#include "kernel.h"

#include "device/driver.h"

#include <stdlib.h>
#include <string.h>

// `out` holds the tensor, and then what each block finds in its tile. `in` holds the map, and then a tile to store.
enum { TENSOR_BYTES = 1 << 15, TILE_BYTES = 4096, BLOCKS = 2, THREADS = 128, LINE = 128 };
enum { OUT_BYTES = TENSOR_BYTES + BLOCKS * TILE_BYTES, IN_BYTES = TENSOR_MAP_BYTES + TILE_BYTES };

typedef enum { LOAD, MULTICAST, STORE, ADD } Action;

typedef struct {
  const char *name;
  Action action;
  TensorMap map; // Without its address.
  int corner[TENSOR_MAP_MAX_RANK];
  int tile_start; // In shared memory.
} Case;

#define U8 {TILECAST_UINT, 8, 1}
#define BF16 {TILECAST_BFLOAT, 16, 1}
#define U32 {TILECAST_UINT, 32, 1}
#define F64 {TILECAST_FLOAT, 64, 1}

static const Case CASES[] = {
    {"rows of 128 bytes", LOAD, {0, {200, 40}, {400}, {64, 16}, 2, BF16}, {64, 8}},
    {"rows of 64 bytes", LOAD, {0, {200, 40}, {208}, {64, 32}, 2, U8}, {16, 3}},
    {"rows of 32 bytes", LOAD, {0, {50, 40}, {208}, {8, 24}, 2, U32}, {4, 1}},
    {"rows of 16 bytes", LOAD, {0, {50, 40}, {400}, {2, 32}, 2, F64}, {6, 2}},
    {"a tile off the swizzle's period", LOAD, {0, {200, 40}, {400}, {64, 16}, 2, BF16}, {0, 0}, 384},
    {"past the last row and column", LOAD, {0, {77, 21}, {160}, {64, 16}, 2, BF16}, {64, 16}},
    {"before the first row and column", LOAD, {0, {77, 21}, {160}, {64, 16}, 2, BF16}, {-8, -3}},
    {"wholly outside", LOAD, {0, {77, 21}, {160}, {64, 16}, 2, BF16}, {128, 0}},
    {"a box larger than the tensor", LOAD, {0, {5, 3}, {16}, {64, 16}, 2, BF16}},
    {"one dimension", LOAD, {0, {100}, {0}, {32}, 1, U32}, {80}, 128},
    {"three dimensions out of order", LOAD, {0, {32, 6, 5}, {640, 128}, {32, 4, 4}, 3, U32}, {0, 3, 2}},
    {"a broadcast axis", LOAD, {0, {32, 6, 5}, {128, 0}, {32, 4, 2}, 3, U32}, {0, 1, 2}},
    {"four dimensions", LOAD, {0, {40, 3, 4, 5}, {80, 240, 960}, {32, 2, 4, 2}, 4, BF16}, {16, 2, 1, 3}},
    {"five dimensions", LOAD, {0, {48, 3, 2, 4, 3}, {48, 144, 288, 1152}, {32, 2, 2, 3, 2}, 5, U8}, {32, 1, 0, 2, 1}},
    {"multicast", MULTICAST, {0, {200, 40}, {400}, {64, 16}, 2, BF16}, {192, 30}},
    {"store", STORE, {0, {200, 40}, {400}, {64, 16}, 2, BF16}, {64, 8}},
    {"store past the last row and column", STORE, {0, {72, 21}, {160}, {32, 16}, 2, BF16}, {64, 16}},
    {"store in three dimensions", STORE, {0, {32, 6, 5}, {640, 128}, {8, 4, 4}, 3, U32}, {8, 3, 2}, 256},
    {"add", ADD, {0, {48, 40}, {208}, {32, 8}, 2, U32}, {32, 36}},
};

static int panel_bytes(const TensorMap *map) {
  uint32_t bytes = map->dtype.bits / 8;
  for (uint32_t axis = 0; axis < map->rank; axis++)
    bytes *= map->panel[axis];
  return (int)bytes;
}

// The manual's patterns: with rows of 128, 64 or 32 bytes, the lowest 3, 2 or 1 of an address's bits 7 to 9 flip its
// bits from 4 up.
static int tile_byte(const Case *test, int byte) {
  int address = test->tile_start + byte;
  for (int bit = 0; 32U << bit <= tensor_map_row_bytes(&test->map); bit++)
    if (address >> (7 + bit) & 1) address ^= 16 << bit;
  return address - test->tile_start;
}

// Negative outside the tensor.
static int64_t tensor_byte(const Case *test, int byte) {
  const TensorMap *map = &test->map;
  int size = map->dtype.bits / 8;
  int64_t offset = byte % size, rest = byte / size;
  for (uint32_t axis = 0; axis < map->rank; axis++) {
    int64_t index = test->corner[axis] + rest % map->panel[axis];
    if (index < 0 || index >= (int64_t)map->sizes[axis]) return -1;
    offset += index * (axis ? (int64_t)map->strides[axis - 1] : size);
    rest /= map->panel[axis];
  }
  return offset;
}

static void copy_plainly(const Case *test, const uint8_t *tile, uint8_t *out) {
  for (int byte = 0; byte < panel_bytes(&test->map); byte++) {
    int64_t far = tensor_byte(test, byte);
    int near = tile_byte(test, byte);
    if (test->action <= MULTICAST) out[TENSOR_BYTES + near] = far < 0 ? 0 : out[far];
    if (test->action == MULTICAST) out[TENSOR_BYTES + TILE_BYTES + near] = far < 0 ? 0 : out[far];
    if (test->action == STORE && far >= 0) out[far] = tile[near];
    if (test->action == ADD && far >= 0) out[far] += tile[near]; // The bytes are too small to carry.
  }
}

// Runs `step` for each word of the tile, with its shared address in %r2 and its offset in %d1.
static void write_loop(Text *body, const Case *test, const char *step) {
  text_format(body,
              "shl.b32 %%r1, %%t, 2; next: setp.ge.u32 %%p1, %%r1, %d; @%%p1 bra done;"
              "add.u32 %%r2, %%r1, %%r9; cvt.u64.u32 %%d1, %%r1; %s add.u32 %%r1, %%r1, %d; bra next; done:\n",
              panel_bytes(&test->map), step, 4 * THREADS);
}

static void write_load(Text *body, const Case *test, const char *source) {
  bool multicasts = test->action == MULTICAST;
  const char *barrier = multicasts ? "barrier.cluster.arrive; barrier.cluster.wait;" : "bar.sync 0;";
  text_format(
      body,
      "@%%p0 mbarrier.init.shared.b64 [%%r8], 1; fence.proxy.async; %s"
      "@%%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%%r8], %d; mov.b16 %%h1, 3;\n"
      "@%%p2 cp.async.bulk.tensor.%ud.shared::cluster.global.mbarrier::complete_tx::bytes%s [%%r9], %s, [%%r8]%s;"
      "wait: mbarrier.try_wait.parity.shared.b64 %%p1, [%%r8], 0; @!%%p1 bra wait; %s\n",
      barrier, panel_bytes(&test->map), test->map.rank, multicasts ? ".multicast::cluster" : "", source,
      multicasts ? ", %h1" : "", barrier);
  text_format(body, "mad.wide.u32 %%d2, %%block, %d, %%out; add.u64 %%d2, %%d2, %d;", TILE_BYTES, TENSOR_BYTES);
  write_loop(body, test, "ld.shared.u32 %r3, [%r2]; add.u64 %d1, %d1, %d2; st.global.u32 [%d1], %r3;");
}

static void write_store(Text *body, const Case *test, const char *destination) {
  write_loop(body, test, "add.u64 %d1, %d1, %in; ld.global.u32 %r3, [%d1+128]; st.shared.u32 [%r2], %r3;");
  text_format(body,
              "fence.proxy.async.shared::cta; bar.sync 0;"
              "@%%p0 cp%s.async.bulk.tensor.%ud.global.shared::cta%s.bulk_group %s, [%%r9];"
              "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
              test->action == ADD ? ".reduce" : "", test->map.rank, test->action == ADD ? ".add" : "", destination);
}

static Kernel write_kernel(Arena *arena, const Case *test) {
  Text body = {arena}, place = {arena};
  text_format(&body,
              "prefetch.tensormap [%%in]; setp.eq.u32 %%p0, %%t, 0; setp.eq.u32 %%p2, %%r0, 0;"
              "add.u32 %%r9, %%smem, %d; add.u32 %%r8, %%r9, %d;\n",
              test->tile_start, TILE_BYTES);
  text_append(&place, "[%in, {");
  for (uint32_t axis = 0; axis < test->map.rank; axis++) {
    text_format(&body, "mov.b32 %%r1%u, %d;", axis, test->corner[axis]);
    text_format(&place, "%s%%r1%u", axis ? ", " : "", axis);
  }
  text_append(&place, "}]");
  if (test->action <= MULTICAST)
    write_load(&body, test, text_string(&place));
  else
    write_store(&body, test, text_string(&place));
  bool multicasts = test->action == MULTICAST;
  return (Kernel){text_string(&body),
                  .threads = THREADS,
                  .cluster = multicasts ? BLOCKS : 1,
                  .shared_bytes = 2 * TILE_BYTES,
                  .in_bytes = IN_BYTES,
                  .out_bytes = OUT_BYTES,
                  .bounds = multicasts ? ".reqnctapercluster 2" : NULL};
}

typedef struct {
  _Alignas(LINE) uint8_t in[IN_BYTES];
  uint8_t out[OUT_BYTES];
} Memory;

static void run_on_simulator(Kernel kernel, TensorMap map, Memory *memory) {
  map.address = (uintptr_t)memory->out;
  assert_true(sim_encode_tensor_map(&map, memory->in));
  kernel.in = memory->in;
  kernel.out = memory->out;
  simulate_cleanly(kernel);
}

static void run_on_gpu(Rig *rig, Kernel kernel, TensorMap map, Memory *memory) {
  Driver *driver = NULL;
  void *copy = NULL;
  ASSERT_OK(cuda_driver_create(&driver));
  ASSERT_OK(device_allocate(rig->device, sizeof *memory, &copy));
  kernel.in = copy;
  kernel.out = (char *)copy + offsetof(Memory, out);
  map.address = (uintptr_t)kernel.out;
  ASSERT_OK(driver->encode_tensor_map(driver, &map, memory->in));
  ASSERT_OK(device_upload(rig->device, copy, memory, sizeof *memory));
  launch_on_gpu(rig, kernel);
  ASSERT_OK(device_download(rig->device, memory, copy, sizeof *memory));
  device_free(rig->device, copy);
  free(driver);
}

static void expect_same(const char *device, const Memory *got, const Memory *wanted) {
  for (int byte = 0; byte < OUT_BYTES; byte++)
    if (got->out[byte] != wanted->out[byte])
      FAIL("on %s, byte %d is %d, not %d", device, byte, got->out[byte], wanted->out[byte]);
}

typedef struct {
  Rig *rig;
  const Case *test;
} State;

static void matches_plain_loops(void **state) {
  Rig *rig = ((State *)*state)->rig;
  const Case *test = ((State *)*state)->test;
  Memory first;
  Random random = {1};
  for (size_t i = 0; i < sizeof first; i++)
    ((uint8_t *)&first)[i] = (uint8_t)random_between(&random, 1, 127);
  Memory wanted = first, got = first;
  copy_plainly(test, first.in + TENSOR_MAP_BYTES, wanted.out);
  Kernel kernel = write_kernel(rig->arena, test);
  run_on_simulator(kernel, test->map, &got);
  expect_same("the simulator", &got, &wanted);
  if (!on_hopper(rig)) return;
  got = first;
  run_on_gpu(rig, kernel, test->map, &got);
  expect_same("the GPU", &got, &wanted);
}

// Shows in the output whether the cases above met a GPU.
static void ran_on_a_gpu(void **state) {
  if (!on_hopper(*state)) skip();
}

int main(void) {
  void *rig = NULL;
  if (rig_setup(&rig)) return 1;
  State states[COUNT_OF(CASES)];
  struct CMUnitTest tests[COUNT_OF(CASES) + 1];
  for (size_t i = 0; i < COUNT_OF(CASES); i++) {
    states[i] = (State){rig, &CASES[i]};
    tests[i] = (struct CMUnitTest){CASES[i].name, matches_plain_loops, .initial_state = &states[i]};
  }
  tests[COUNT_OF(CASES)] = (struct CMUnitTest)cmocka_unit_test_prestate(ran_on_a_gpu, rig);
  int failures = cmocka_run_group_tests(tests, NULL, NULL);
  return rig_teardown(&rig) || failures;
}
