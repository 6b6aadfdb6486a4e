// Each of the simulator's checks, on a kernel with a planted fault and on the same kernel mended, under many schedules.
#include "kernel.h"

#include <string.h>

enum { SEEDS = 12, WORDS = 256 };

// `body` has a `#`, which becomes `fault` in one kernel and `mend` in the other.
typedef struct {
  const char *name, *body, *fault, *mend;
  SimStatus status;
  const char *message; // A part of it.
  uint32_t cluster;
  SimStatus or_status; // What some schedules show first instead.
  uint32_t blocks;     // By default one cluster.
} Plant;

#define SYNC "bar.sync 0;"
#define PROXY "fence.proxy.async.shared::cta;"
#define CLUSTER_SYNC "barrier.cluster.arrive; barrier.cluster.wait;"
#define FILL "st.shared.u32 [%slot], %t;"
#define CLEAR "st.shared.u32 [%slot], 0;" SYNC
#define OTHER(bits) "xor.b32 %r1, %slot, " #bits ";"
#define PEER "xor.b32 %r2, %block, 1; mapa.shared::cluster.u32 %r1, %slot, %r2;"
#define FIRST "setp.eq.u32 %p0, %t, 0;"
#define MBARRIER(count) FIRST "@%p0 mbarrier.init.shared.b64 [%smem+512], " #count ";"
#define WAIT_AS(order) "wait: mbarrier.try_wait.parity" order ".shared.b64 %p1, [%smem+512], 0; @!%p1 bra wait;"
#define WAIT WAIT_AS("")
#define CLUSTER_WAIT WAIT_AS(".acquire.cluster")
// Of the block whose rank differs in these bits: the thread's slot in %r1, and the start of shared memory in %r3.
#define RANK(bits) \
  "xor.b32 %r2, %block, " bits "; mapa.shared::cluster.u32 %r1, %slot, %r2; mapa.shared::cluster.u32 %r3, %smem, %r2;"
#define ADD "red.async.relaxed.cluster.shared::cluster.mbarrier::complete_tx::bytes.add.u32 [%r1], %t, [%r3+512];"
#define BULK_SEND \
  "@%p0 cp.async.bulk.shared::cluster.shared::cta.mbarrier::complete_tx::bytes [%r3+256], [%smem], 256, [%r3+512];"
#define READ_PEER "ld.shared::cluster.u32 %r4, [%r1];"
#define FLAG(release, acquire)                                        \
  CLEAR CLUSTER_SYNC FIRST RANK(                                      \
      "1") "@%p0 st.shared::cluster.u32 [%r3+4], 1;"                  \
           "@%p0 st.release" release ".shared::cluster.u32 [%r3], 1;" \
           "spin: ld.acquire" acquire ".shared.u32 %r4, [%smem];"     \
           "setp.eq.u32 %p1, %r4, 0; @%p1 bra spin; ld.shared.u32 %r4, [%smem+4];" CLUSTER_SYNC
#define EXPECT(bytes) "@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%smem+512], " bytes ";"
#define SEND "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r1], %t, [%r3+512];"
#define BULK_LOAD \
  "@%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%in], 256, [%smem+512];"
#define BULK_STORE "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem], 256; cp.async.bulk.commit_group;"
// The second half of `in` holds a map of `out`, as 8 x 30 words in rows of 32, in boxes of 4 x 16.
#define TENSOR_LOAD(to, corner)                                                                 \
  "@%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%smem+" to \
  "], [%in+512, {" corner "}], [%smem+512];"
#define TENSOR_STORE(corner)                                                      \
  "@%p0 cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%in+512, {" corner \
  "}], [%smem]; cp.async.bulk.commit_group;"
// The first warp writes a map of 8 words of `in` to `out`. The others leave.
#define REPLACE(field, rest) "@%p0 tensormap.replace.tile.shared::cta.b1024." field " [%smem], " rest ";"
#define WRITE_MAP(swizzle)                                                                                           \
  CLEAR FIRST "setp.ge.u32 %p1, %t, 32; @%p1 exit;" REPLACE("global_address.b64", "%in") REPLACE(                    \
      "elemtype.b32", "2") REPLACE("global_dim.b32", "0, 8") REPLACE("box_dim.b32", "0, 8") REPLACE("rank.b32", "0") \
      REPLACE("element_stride.b32", "0, 1") REPLACE(                                                                 \
          "swizzle_mode.b32",                                                                                        \
          swizzle) "bar.warp.sync -1; "                                                                              \
                   "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [%out], " \
                   "[%smem], 128;"
#define ACQUIRE_MAP "fence.proxy.tensormap::generic.acquire.gpu [%out], 128;"
#define PREFETCH_WRITTEN "cp.async.bulk.prefetch.tensor.1d.L2.global [%out, {0}];"
#define REGISTERS(fewer, more)                                             \
  "setp.eq.u32 %p1, %warp, 0; @%p1 setmaxnreg.dec.sync.aligned.u32 " fewer \
  "; @!%p1 setmaxnreg.inc.sync.aligned.u32 " more ";" SYNC
#define COPY "cp.async.ca.shared.global [%slot], [%in], 4; cp.async.commit_group;"
#define WGMMA                                                                                            \
  "shr.u32 %r1, %smem, 4; cvt.u64.u32 %d1, %r1; or.b64 %d1, %d1, 0x80000; wgmma.fence.sync.aligned;"     \
  "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4,%r5,%r6,%r7}, {%t,%t,%t,%t}, %d1, 0, 1, 1, 0;" \
  "wgmma.commit_group.sync.aligned;"

// An operand in shared memory, described by %d1, and a product of it into %r4 to %r7.
#define OPERAND FILL PROXY SYNC "shr.u32 %r1, %smem, 4; cvt.u64.u32 %d1, %r1; or.b64 %d1, %d1, 0x80000;"
#define FENCE "wgmma.fence.sync.aligned;"
#define PRODUCT \
  "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r4,%r5,%r6,%r7}, {%r8,%r9,%r9,%r9}, %d1, 1, 1, 1, 0;"
#define COMMIT "wgmma.commit_group.sync.aligned;"
#define FINISH(left) "wgmma.wait_group.sync.aligned " left ";"
// Of two blocks, %p2 holds in the first. %d2 is the thread's word of the other's part of `out`.
#define TWO_BLOCKS \
  "setp.eq.u32 %p2, %block, 0; xor.b32 %r1, %r0, 64; mad.wide.u32 %d2, %r1, 4, %out; add.u32 %r2, %r0, 1;"
// Each block leaves a word for each thread and takes a ticket. The last to do so reads the other's words.
#define LAST_BLOCK(before, order, after)                                                                               \
  TWO_BLOCKS FIRST "st.global.u32 [%mine], %r2;" before "@%p0 atom" order ".global.add.u32 %r3, [%out+1020], 1;" after \
                   "@%p0 st.shared.u32 [%smem], %r3;" SYNC "ld.shared.u32 %r3, [%smem]; setp.eq.u32 %p1, %r3, 1;"      \
                   "@%p1 ld.global.u32 %r4, [%d2]; @%p1 st.global.u32 [%out+1020], 0;"

static const Plant plants[] = {
    {"read past a buffer", "ld.global.u32 %r1, [%in+#];", "1024", "1020", SIM_OUT_OF_BOUNDS,
     "read of 4 bytes at byte 1024 of in, which has 1024"},
    {"one lane writes before a buffer", "st.global.u32 [%mine+#], 1;", "-4", "0", SIM_OUT_OF_BOUNDS, "byte -4 of out"},
    {"last lane writes past a buffer", "st.u32 [%mine+#], 1;", "772", "768", SIM_OUT_OF_BOUNDS, "thread 63"},
    {"null pointer", "mov.b64 %d1, #; ld.u8 %h1, [%d1];", "0", "%in", SIM_OUT_OF_BOUNDS, "at address 0x0"},
    {"guard lets a bad lane through", "setp.lt.u32 %p1, %t, #; @%p1 ld.global.u32 %r1, [%mine+1000];", "7", "6",
     SIM_OUT_OF_BOUNDS, "thread 6"},
    {"past shared memory", "st.shared.u32 [%slot+#], 1;", "772", "768", SIM_OUT_OF_BOUNDS,
     "offset 1024 of shared memory"},
    {"before shared memory", "st.shared.u32 [%slot+#], 1;", "-4", "0", SIM_OUT_OF_BOUNDS, "offset -4 of shared memory"},
    {"past local memory", ".local .align 4 .b8 frame[16]; st.local.u32 [frame+#], 1;", "16", "12", SIM_OUT_OF_BOUNDS,
     "local memory"},
    {"past the parameters", "mov.b64 %d1, in; ld.param.u32 %r1, [%d1+#];", "16", "12", SIM_OUT_OF_BOUNDS,
     "the parameters"},
    {"past a constant", "ld.const.u32 %r1, [table+#];", "8", "4", SIM_OUT_OF_BOUNDS, "module's variables"},
    {"past the cluster",
     CLUSTER_SYNC "mapa.shared::cluster.u32 %r1, %slot, #; st.shared::cluster.u32 [%r1], 1;" CLUSTER_SYNC, "2", "1",
     SIM_OUT_OF_BOUNDS, "rank 2 in a cluster of 2", 2},
    {"misaligned vector", "ld.global.v4.u32 {%r1,%r2,%r3,%r4}, [%in+#];", "8", "16", SIM_MISALIGNED,
     "8 past a multiple of 16"},
    {"misaligned shared store", "st.shared.u16 [%slot+#], 1;", "1", "2", SIM_MISALIGNED, "misaligned write"},
    {"misaligned atomic", "red.global.add.u64 [%out+#], 1;", "4", "8", SIM_MISALIGNED, "multiple of 8"},
    {"write to an input", "st.global.u32 [#], 1;", "%in", "%out", SIM_READ_ONLY, "write to in"},
    {"atomic on an input", "atom.global.max.s32 %r1, [#], 1;", "%in", "%out", SIM_READ_ONLY, "write to in"},
    {"write to a constant", "#.u32 [table], 1;", "st", "prefetch.L2 [%in]; //", SIM_READ_ONLY, "constant memory"},

    {"unwritten word", FILL SYNC "ld.shared.u32 %r1, [%smem+#];", "256", "252", SIM_UNWRITTEN, "offset 256"},
    {"half-written word", "st.shared.u16 [%slot], 1; # ld.shared.u32 %r1, [%slot];", "", "st.shared.u16 [%slot+2], 1;",
     SIM_UNWRITTEN, "unwritten"},
    {"atomic on unwritten memory", "# red.shared.add.u32 [%smem], 1;", "", CLEAR, SIM_UNWRITTEN, "unwritten"},

    {"read after write", CLEAR FILL OTHER(128) "# ld.shared.u32 %r2, [%r1];", "", SYNC, SIM_RACE, "at planted.tl:7:3"},
    {"write after read", FILL SYNC OTHER(128) "ld.shared.u32 %r2, [%r1]; #" FILL, "", SYNC, SIM_RACE,
     "no barrier orders"},
    {"writes of different values", "st.shared.u32 [%smem], #;", "%warp", "5", SIM_RACE, "this write after the write"},
    {"same value, then read", "st.shared.u32 [%smem], #; ld.shared.u32 %r1, [%smem];", "%lane", "5", SIM_RACE, "race"},
    {"lanes of one warp", FILL OTHER(4) "# ld.shared.u32 %r2, [%r1];", "shfl.sync.bfly.b32 %r3, %t, 1, 31, -1;",
     "bar.warp.sync -1;", SIM_RACE, "this read after the write"},
    {"broadcast read, then write", FILL SYNC "and.b32 %r1, %slot, -128; ld.shared.u32 %r2, [%r1]; #" FILL, "",
     "bar.warp.sync -1;", SIM_RACE, "others of its warp"},
    {"half-warp barrier",
     FILL "and.b32 %r2, %lane, 16; shl.b32 %r2, 0xffff, %r2; bar.warp.sync %r2; xor.b32 %r1, %slot, #; ld.shared.u32 "
          "%r2, [%r1];",
     "64", "32", SIM_RACE, "race"},
    {"warp barrier between warps", CLEAR FILL OTHER(128) "# ld.shared.u32 %r2, [%r1];", "bar.warp.sync -1;", SYNC,
     SIM_RACE, "race"},
    {"named barrier of one warp", CLEAR FILL OTHER(128) "# ld.shared.u32 %r2, [%r1];",
     "add.u32 %r3, %warp, 1; bar.sync %r3, 32;", "bar.sync 1, 64;", SIM_RACE, "race"},
    {"bytes of one word", "shr.u32 %r1, %t, #; add.u32 %r1, %r1, %smem; st.shared.u8 [%r1], %t;", "1", "0", SIM_RACE,
     "race"},
    {"atomic and plain read", CLEAR "red.shared.add.u32 [%smem], 1; # ld.shared.u32 %r1, [%smem];", "", SYNC, SIM_RACE,
     "race"},
    {"generic addresses",
     CLEAR "cvt.u64.u32 %d1, %slot; cvta.shared.u64 %d1, %d1; st.u32 [%d1], 1; # ld.u32 %r1, [%d1+4];", "",
     "st.u32 [%d1+256], 0;" SYNC, SIM_RACE, "race", .or_status = SIM_UNWRITTEN},
    {"flag without release",
     CLEAR FIRST "@%p0 st.shared.u32 [%smem+4], 1; @%p0 st.#.cta.shared.u32 [%smem], 1;"
                 "spin: ld.acquire.cta.shared.u32 %r1, [%smem]; setp.eq.u32 %p1, %r1, 0; @%p1 bra spin; ld.shared.u32 "
                 "%r1, [%smem+4];",
     "relaxed", "release", SIM_RACE, "race"},
    {"across a cluster", CLEAR CLUSTER_SYNC FILL PEER "# ld.shared::cluster.u32 %r2, [%r1];" CLUSTER_SYNC, SYNC,
     CLUSTER_SYNC, SIM_RACE, "of block", 2},
    {"relaxed cluster arrival",
     FILL PEER "barrier.cluster.arrive#; barrier.cluster.wait; ld.shared::cluster.u32 %r2, [%r1];" CLUSTER_SYNC,
     ".relaxed", ".release", SIM_RACE, "race", 2},

    {"block that has exited", FILL CLUSTER_SYNC PEER "ld.shared::cluster.u32 %r2, [%r1]; #", "", CLUSTER_SYNC,
     SIM_EXITED_BLOCK, "exited", 2},
    {"block that has not started", PEER "# st.shared::cluster.u32 [%r1], 1;" CLUSTER_SYNC, "", CLUSTER_SYNC,
     SIM_EXITED_BLOCK, "has started", 2},

    {"warps at different barriers", "bar.sync #;", "%warp", "1", SIM_DEADLOCK, "every warp waits"},
    {"barrier for too many", "bar.sync 1, #;", "96", "64", SIM_DEADLOCK, "every warp waits"},
    {"barrier in a divergent branch", "setp.lt.u32 %p1, %lane, #; @%p1 bra other;" SYNC "ret; other:" SYNC, "16", "32",
     SIM_DEADLOCK, "waits for lanes"},
    {"mask that never assembles", "setp.lt.u32 %p1, %lane, 16; @%p1 vote.sync.any.pred %p2, %p1, #;" SYNC, "-1",
     "0xffff", SIM_DEADLOCK, "waits for lanes"},
    {"cluster barrier against block barrier", "setp.eq.u32 %p1, %warp, #; @%p1 bar.sync 0;" CLUSTER_SYNC, "0", "2",
     SIM_DEADLOCK, "waits at", 2},
    {"cluster wait without arrival", "# barrier.cluster.wait;", "", "barrier.cluster.arrive;", SIM_DEADLOCK,
     "without an arrival", 2},
    {"two cluster arrivals", "barrier.cluster.arrive; #" CLUSTER_SYNC, "", "barrier.cluster.wait;", SIM_ILLEGAL,
     "second arrival", 2},
    {"lane outside its mask", "redux.sync.add.u32 %r1, %t, #;", "0x7fffffff", "-1", SIM_ILLEGAL,
     "lane 31 is not in its own"},
    {"branch table too short", "list: .branchtargets next, next; and.b32 %r1, %t, #; brx.idx %r1, list; next:", "2",
     "1", SIM_ILLEGAL, "index 2"},

    {"copy without a wait", COPY "# ld.shared.u32 %r1, [%slot];", "", "cp.async.wait_group 0;", SIM_UNWRITTEN,
     "without a wait"},
    {"wait that leaves the group", COPY "cp.async.commit_group; cp.async.wait_group #; ld.shared.u32 %r1, [%slot];",
     "2", "1", SIM_UNWRITTEN, "without a wait"},
    {"another thread's copy", COPY "cp.async.wait_all;" OTHER(4) "# ld.shared.u32 %r2, [%r1];", "", SYNC, SIM_RACE,
     "race"},
    {"bulk copy without a wait", MBARRIER(1) SYNC EXPECT("256") BULK_LOAD SYNC "# ld.shared.u32 %r1, [%slot];", "",
     WAIT, SIM_UNWRITTEN, "without a wait"},
    {"too many bytes expected", MBARRIER(1) SYNC EXPECT("#") BULK_LOAD WAIT, "272", "256", SIM_DEADLOCK,
     "expects 16 more bytes than copies bring"},
    {"too few bytes expected", MBARRIER(1) SYNC EXPECT("#") BULK_LOAD WAIT, "240", "256", SIM_ILLEGAL,
     "copies bring 16 more bytes than the mbarrier at offset 512 expects"},
    {"bytes of one copy of two expected",
     MBARRIER(1) SYNC EXPECT("#") TENSOR_LOAD("0", "0, 0") TENSOR_LOAD("256", "0, 4") WAIT, "256", "512", SIM_ILLEGAL,
     "copies bring 256 more bytes"},
    {"bytes out of bounds not expected", MBARRIER(1) SYNC EXPECT("#") TENSOR_LOAD("0", "0, 6") WAIT, "128", "256",
     SIM_ILLEGAL, "wrong byte count"},
    {"tensor load without a wait",
     MBARRIER(1) SYNC EXPECT("256") TENSOR_LOAD("0", "0, 0") SYNC "# ld.shared.u32 %r1, [%slot];", "", WAIT,
     SIM_UNWRITTEN, "without a wait"},
    {"stage refilled before its readers are done",
     MBARRIER(1) SYNC EXPECT("256") TENSOR_LOAD("0", "0, 0") WAIT SYNC "ld.shared.u32 %r1, [%slot];" PROXY
                                                                       "#" EXPECT("256") TENSOR_LOAD("0", "0, 4"),
     "", SYNC, SIM_RACE, "after the read", .or_status = SIM_UNWRITTEN},
    {"stage refilled while wgmma reads it",
     MBARRIER(1) SYNC EXPECT("256") TENSOR_LOAD("0", "0, 0") WAIT WGMMA
     "wgmma.wait_group.sync.aligned #;" SYNC EXPECT("256") TENSOR_LOAD("0", "0, 4") SYNC,
     "1", "0", SIM_RACE, "without a wait for the asynchronous read"},
    {"source of a tensor store reused", FILL PROXY SYNC FIRST TENSOR_STORE("0, 0") "#" SYNC FILL, "",
     "cp.async.bulk.wait_group.read 0;", SIM_RACE, "asynchronous read"},
    {"tensor store without a proxy fence", FILL "#" SYNC FIRST TENSOR_STORE("0, 0"), "", PROXY, SIM_RACE,
     "no fence.proxy.async"},
    {"tensor store from before the tensor", FILL PROXY SYNC FIRST TENSOR_STORE("0, #"), "-1", "7", SIM_ILLEGAL,
     "negative coordinate -1"},
    {"tensor store over the ragged end of a row", FILL PROXY SYNC FIRST TENSOR_STORE("#, 0"), "16", "12",
     SIM_OUT_OF_BOUNDS, "8 bytes past the end of a row"},
    {"tensor load to a misaligned tile", MBARRIER(1) SYNC EXPECT("256") TENSOR_LOAD("#", "0, 0") WAIT, "64", "128",
     SIM_MISALIGNED, "multiple of 128"},
    {"tensor load from a misaligned column", MBARRIER(1) SYNC EXPECT("256") TENSOR_LOAD("0", "#, 0") WAIT, "2", "4",
     SIM_MISALIGNED, "byte 8 of a row"},
    {"written tensor map without an acquire", WRITE_MAP("1") "#" PREFETCH_WRITTEN, "", ACQUIRE_MAP, SIM_RACE,
     "no fence.proxy.tensormap"},
    {"written tensor map with the wrong swizzle", WRITE_MAP("#") ACQUIRE_MAP PREFETCH_WRITTEN, "3", "1", SIM_ILLEGAL,
     "the swizzle of its box's row"},
    {"no tensor map", "cp.async.bulk.prefetch.tensor.2d.L2.global [%in+#, {0, 0}];", "0", "512", SIM_ILLEGAL,
     "no tensor map"},
    {"tensor map of another rank", "cp.async.bulk.prefetch.tensor.L2.global.#}];", "1d [%in+512, {0",
     "2d [%in+512, {0, 0", SIM_ILLEGAL, "has 2 dimensions, but the copy has 1"},
    {"more registers than were given up", REGISTERS("#", "232"), "112", "104", SIM_DEADLOCK, "setmaxnreg waits"},
    {"registers lowered to more", REGISTERS("#", "168"), "176", "168", SIM_ILLEGAL,
     "lower a thread's 168 registers to 176"},
    {"mbarrier used too early", MBARRIER(64) "# mbarrier.arrive.shared.b64 _, [%smem+512];" WAIT, "", SYNC, SIM_RACE,
     "", .or_status = SIM_UNWRITTEN},
    {"write after an arrival",
     CLEAR MBARRIER(64) SYNC "mbarrier.arrive.shared.b64 _, [%smem+#];" WAIT OTHER(128) "ld.shared.u32 %r2, [%r1];",
     "512]; st.shared.u32 [%slot], 1; prefetch.L2 [%in", "512", SIM_RACE, "race"},
    {"remote store without a wait",
     MBARRIER(1) CLUSTER_SYNC EXPECT("256") PEER "mapa.shared::cluster.u32 %r3, %smem, %r2;"
                                                 "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 "
                                                 "[%r1], %t, [%r3+512]; # ld.shared.u32 %r1, [%slot];" CLUSTER_SYNC,
     "", CLUSTER_WAIT, SIM_UNWRITTEN, "shared memory", 2},
    {"write after a remote store",
     MBARRIER(1) CLUSTER_SYNC EXPECT("256") PEER "mapa.shared::cluster.u32 %r3, %smem, %r2; #" CLUSTER_WAIT
                                                 "ld.shared::cluster.u32 %r2, [%r1+256];" CLUSTER_SYNC,
     SEND "st.shared.u32 [%slot+256], 1;", "st.shared.u32 [%slot+256], 1;" SEND, SIM_RACE, "race", 2,
     .or_status = SIM_UNWRITTEN},
    {"red.async to the own block", CLEAR MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("#") ADD CLUSTER_WAIT, "0", "1",
     SIM_ILLEGAL, "red.async is undefined for the block's own", 2},
    {"bulk copy to the own block",
     FILL PROXY MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("#") BULK_SEND CLUSTER_WAIT CLUSTER_SYNC, "0", "1",
     SIM_ILLEGAL, "undefined for the block's own", 2},
    {"st.async without a cluster", MBARRIER(1) SYNC "mov.u32 %r1, %slot; mov.u32 %r3, %smem; #", SEND, "", SIM_ILLEGAL,
     "a cluster of one block"},
    {"only a block's own st.async needs no cluster scope", MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("#") SEND WAIT,
     "1", "0", SIM_RACE, "needs the scope .cluster", 2},
    {"block-scope wait for st.async", MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("1") SEND WAIT_AS(".acquire#"),
     ".cta", ".cluster", SIM_RACE, "needs the scope .cluster", 2},
    {"block-scope wait for red.async", CLEAR MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("1") ADD "#", WAIT,
     CLUSTER_WAIT, SIM_RACE, "needs the scope .cluster", 2},
    {"block-scope wait for another block's bulk copy",
     FILL PROXY MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("1") BULK_SEND "#" CLUSTER_SYNC, WAIT, CLUSTER_WAIT,
     SIM_RACE, "needs the scope .cluster", 2},
    {"relaxed wait with too narrow a fence",
     MBARRIER(1) CLUSTER_SYNC EXPECT("256") RANK("1")
         SEND WAIT_AS(".relaxed.cluster") "fence.#; ld.shared.u32 %r4, [%slot];",
     "acq_rel.cta", "acquire.sync_restrict::shared::cluster.cluster", SIM_UNWRITTEN, "without a wait", 2},
    {"block-scope arrival at another block",
     MBARRIER(64) CLUSTER_SYNC FILL RANK(
         "1") "mbarrier.arrive.release#.shared::cluster.b64 _, [%r3+512];" CLUSTER_WAIT READ_PEER CLUSTER_SYNC,
     ".cta", ".cluster", SIM_RACE, "of block", 2},
    {"block-scope wait for another block's arrival",
     MBARRIER(64) CLUSTER_SYNC FILL RANK(
         "1") "mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r3+512]; #" READ_PEER CLUSTER_SYNC,
     WAIT, CLUSTER_WAIT, SIM_RACE, "of block", 2},
    {"block-scope release to another block", FLAG("#", ".cluster"), ".cta", ".cluster", SIM_RACE, "of block", 2},
    {"block-scope acquire from another block", FLAG(".gpu", "#"), ".cta", ".cluster", SIM_RACE, "of block", 2},
    {"block-scope fence before a relaxed cluster arrival",
     FILL RANK("1") "fence.acq_rel#; barrier.cluster.arrive.relaxed; barrier.cluster.wait;" READ_PEER CLUSTER_SYNC,
     ".cta", ".cluster", SIM_RACE, "of block", 2},
    {"source of a bulk store reused", FILL PROXY SYNC FIRST BULK_STORE "#" SYNC FILL, "",
     "cp.async.bulk.wait_group.read 0;", SIM_RACE, "asynchronous read"},
    {"operand of wgmma reused", FILL PROXY SYNC WGMMA "#" SYNC FILL, "", "wgmma.wait_group.sync.aligned 0;", SIM_RACE,
     "asynchronous read"},
    {"stores for wgmma without a proxy fence", FILL "#" SYNC WGMMA, "", PROXY, SIM_RACE, "no fence.proxy.async"},
    {"proxy fence before the stores", "#" SYNC WGMMA, PROXY FILL, FILL PROXY, SIM_RACE, "after the write"},
    {"proxy fence for global memory", FILL "fence.proxy.async#;" SYNC WGMMA, ".global", "", SIM_RACE, "no fence.proxy"},
    {"one thread's proxy fence before the barrier", FIRST FILL "#" BULK_STORE, "@%p0 " PROXY SYNC, SYNC "@%p0 " PROXY,
     SIM_RACE, "no fence.proxy.async"},
    {"bulk copy over what was read",
     MBARRIER(1) FILL PROXY SYNC "ld.shared.u32 %r1, [%slot]; #" SYNC EXPECT("256") BULK_LOAD WAIT, "", PROXY, SIM_RACE,
     "no fence.proxy.async orders this after the read"},

    {"first wgmma without a fence", OPERAND "#" PRODUCT, "", FENCE, SIM_RACE, "no wgmma.fence comes before"},
    {"accumulator written after the fence", OPERAND FENCE "add.f32 %r5, %r5, %r5; #" PRODUCT PRODUCT, "", FENCE,
     SIM_RACE, "no wgmma.fence lies between"},
    {"operand written after the fence, and moved", OPERAND FENCE "add.u32 %r2, %t, 1; # mov.b32 %r8, %r2;" PRODUCT, "",
     FENCE, SIM_RACE, "no wgmma.fence lies between"},
    {"accumulator read and used again without a fence",
     OPERAND FENCE PRODUCT COMMIT FINISH("0") "st.global.u32 [%mine], %r4; #" PRODUCT, "", FENCE, SIM_RACE,
     "no wgmma.fence lies between"},
    {"accumulator read in flight", OPERAND FENCE PRODUCT COMMIT "# st.global.u32 [%mine], %r7;", "", FINISH("0"),
     SIM_RACE, "accumulator in flight"},
    {"wait that leaves the product", OPERAND FENCE PRODUCT COMMIT COMMIT FINISH("#") "add.f32 %r2, %r4, %r4;", "2", "1",
     SIM_RACE, "accumulator in flight"},
    {"wait without a commit", OPERAND FENCE PRODUCT "#" FINISH("0") "add.f32 %r2, %r4, %r4;", "", COMMIT, SIM_RACE,
     "accumulator in flight"},
    {"copy of an accumulator read in flight",
     OPERAND FENCE PRODUCT COMMIT "mov.b32 %r2, %r6; mov.b32 %r3, %r2; # add.f32 %r3, %r3, %r3;", "", FINISH("0"),
     SIM_RACE, "accumulator in flight"},
    {"operand overwritten in flight", OPERAND FENCE PRODUCT COMMIT "# ld.shared.u32 %r8, [%slot];", "", FINISH("0"),
     SIM_RACE, "operand in flight"},

    {"blocks store different values", "add.u32 %r1, #, 1; st.global.u32 [%out], %r1; ld.global.u32 %r1, [%out];",
     "%block", "7", SIM_RACE, "race between blocks at byte 0 of out", .blocks = 3},
    {"a block reads another's output", TWO_BLOCKS "st.global.u32 [%mine], %r2; ld.global.u32 %r3, [#];", "%d2", "%mine",
     SIM_RACE, "race between blocks", .blocks = 2},
    {"a block reads what another overwrites",
     TWO_BLOCKS "@%p2 ld.global.u32 %r3, [%d2]; @!%p2 st.global.u32 [%mine], #;", "%r2", "0", SIM_RACE,
     "race between blocks", .blocks = 2},
    {"blocks share a byte, not only a word",
     "shr.u32 %r1, %block, #; cvt.u64.u32 %d1, %r1; add.u64 %d1, %d1, %out; add.u32 %r1, %block, 1; st.global.u8 "
     "[%d1], %r1;",
     "1", "0", SIM_RACE, "race between blocks", .blocks = 4},
    {"a byte within another block's vector",
     TWO_BLOCKS "@%p2 st.global.v4.u32 [%out], {-1, -1, -1, -1}; @!%p2 st.global.u8 [%out+#], 5;", "15", "16", SIM_RACE,
     "race between blocks", .blocks = 2},
    {"blocks add without atomics", FIRST "#",
     "@%p0 ld.global.u32 %r1, [%out]; add.u32 %r1, %r1, 1; @%p0 st.global.u32 [%out], %r1;",
     "red.relaxed.gpu.global.add.u32 [%out], 1;", SIM_RACE, "this read after the write by thread 0 of block",
     .blocks = 3},
    {"one block sets the sum that all add to",
     TWO_BLOCKS "@%p2 st.global.u32 [%out+#], 1000;" SYNC "red.global.add.u32 [%out], 1;", "0", "4", SIM_RACE,
     "this write after the write", .blocks = 2},
    {"ticket without release", LAST_BLOCK(SYNC, "#.gpu", ""), ".acquire", ".acq_rel", SIM_RACE, "race between blocks",
     .blocks = 2},
    {"ticket without acquire", LAST_BLOCK(SYNC, ".release.gpu", "#"), "", "fence.acq_rel.gpu;", SIM_RACE,
     "race between blocks", .blocks = 2},
    {"ticket of block scope", LAST_BLOCK(SYNC, ".acq_rel#", ""), ".cta", ".gpu", SIM_RACE, "race between blocks",
     .blocks = 2},
    {"ticket before the other warps have stored", LAST_BLOCK("#", ".acq_rel.gpu", ""), "", SYNC, SIM_RACE,
     "race between blocks", .blocks = 2},
    {"ticket without a fence before it", LAST_BLOCK("#" SYNC, ".acquire.gpu", ""), "", "membar.gl;", SIM_RACE,
     "race between blocks", .blocks = 2},
    {"global memory across a cluster", TWO_BLOCKS "st.global.u32 [%mine], %r2; # ld.global.u32 %r3, [%d2];", SYNC,
     CLUSTER_SYNC, SIM_RACE, "race between blocks", 2},
    {"blocks' tensor stores overlap",
     "st.shared.u32 [%slot], %r0;" PROXY SYNC FIRST "mul.lo.u32 %r1, %block, #;" TENSOR_STORE("0, %r1"), "3", "4",
     SIM_RACE, "race between blocks", .blocks = 2},
    {"asynchronous copy of another block's output",
     TWO_BLOCKS "st.global.u32 [%mine], %r2; cp.async.ca.shared.global [%slot], [#], 4;", "%d2", "%mine", SIM_RACE,
     "race between blocks", .blocks = 2},

    {"warps meet from two branches",
     "setp.lt.u32 %p1, %t, 32; @%p1 bra other; barrier.sync 1, 64; bra done; other: #.sync 1, 64; done:", "bar",
     "barrier", SIM_ILLEGAL, "from different branches"},
    {"warps vote from two branches",
     "setp.lt.u32 %p1, %t, 32; @%p1 bra other; barrier.red.popc.u32 %r1, 1, 64, %p1; bra done;"
     "other: #.red.popc.u32 %r1, 1, 64, %p1; done:",
     "bar", "barrier", SIM_ILLEGAL, "from different branches"},
    {"endless loop", "mov.u32 %r1, 0; again: add.u32 %r1, %r1, 2; setp.ne.u32 %p1, %r1, #; @%p1 bra again;", "101",
     "100", SIM_LIMIT, "instruction limit"},
    {"trap", "setp.eq.u32 %p1, %t, #; @%p1 trap;", "40", "64", SIM_TRAP, "thread 40"},
};

static SimResult run_plant(const Plant *plant, const char *filling, uint64_t seed) {
  // Gaps keep an overrun of one buffer out of the other.
  _Alignas(TENSOR_MAP_ALIGNMENT) uint32_t memory[4][WORDS] = {{0}};
  TensorMap map = {(uintptr_t)memory[2], {30, 8}, {128}, {16, 4}, 2, {TILECAST_UINT, 32, 1}};
  assert_true(sim_encode_tensor_map(&map, &memory[0][WORDS / 2]));
  Arena *arena = arena_create();
  const char *gap = strchr(plant->body, '#');
  const char *body = arena_format(arena, "%.*s%s%s", (int)(gap - plant->body), plant->body, filling, gap + 1);
  SimResult result = simulate((Kernel){body, ".const .align 4 .u32 table[2] = {1, 2};", .blocks = plant->blocks,
                                       .cluster = plant->cluster, .in = memory[0], .out = memory[2],
                                       .in_bytes = sizeof memory[0], .out_bytes = sizeof memory[0], .seed = seed,
                                       .instruction_limit = 1000000, .bounds = ".maxnreg 168"});
  arena_destroy(arena);
  return result;
}

static void finds_the_fault_and_accepts_the_mend(void **state) {
  const Plant *plant = *state;
  for (uint64_t seed = 0; seed < SEEDS; seed++) {
    SimResult mended = run_plant(plant, plant->mend, seed);
    SimResult faulty = run_plant(plant, plant->fault, seed);
    if (mended.status != SIM_OK) FAIL("mended: %s", mended.message);
    ASSERT_CONTAINS(faulty.message, "planted.tl:7:3: ");
    if (plant->or_status && faulty.status == plant->or_status) continue;
    if (faulty.status != plant->status) FAIL("status %d: %s", faulty.status, faulty.message);
    ASSERT_CONTAINS(faulty.message, plant->message);
  }
}

int main(void) {
  struct CMUnitTest tests[COUNT_OF(plants)];
  for (size_t i = 0; i < COUNT_OF(plants); i++)
    tests[i] =
        (struct CMUnitTest){plants[i].name, finds_the_fault_and_accepts_the_mend, .initial_state = (void *)&plants[i]};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
