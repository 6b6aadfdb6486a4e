"""The group level: what it becomes on each target, and what it refuses."""

from lib import pipeline

@triton.jit
def produce(a, ring, tiles, n):
    for step in tl.range(n, loop_unroll_factor=1):
        stage, full = pipeline.acquire(ring, step)
        tc.async_load(tiles.index(stage), a, [step * 64, 0], full)
        full.arrive()

@triton.jit
def consume(c, ring, tiles, n):
    staging = tc.shared_tile(c.dtype, c.block_shape)
    total = tl.zeros((64, 64), tl.float32)
    for step in tl.range(n, loop_unroll_factor=1):
        tile = tiles.index(pipeline.wait(ring, step))
        total += tc.wait_dot(tc.async_dot(tile, tile.T))
        pipeline.release(ring, step)
    staging.store(total)
    tc.async_store(c, [0, 0], staging)

@triton.jit
def squares(a, c, n, MANY: tl.constexpr = 232, FEW: tl.constexpr = 40):
    ring, tiles = pipeline.make(2), tc.shared_tiles(a.dtype, a.block_shape, 2)
    tc.warp_specialize([tc.partition(consume, (c, ring, tiles, n), 4, MANY), tc.partition(produce, (a, ring, tiles, n), 1, FEW)])

#= squares a=map:bf16:64x128 c=map:bf16:64x64 n=i32 warps=8 min_blocks=2 MANY=216
#  ptx: .maxnreg 128
#  ptx 1: setmaxnreg.inc.sync.aligned.u32 216
#  ptx 1: setmaxnreg.dec.sync.aligned.u32 40
#  ptx 2: .param .align 64
#  ptx 2: prefetch.tensormap
#  ptx 1: mbarrier.expect_tx
#  ptx: , 16384;
#  ptx 2: cp.async.bulk.tensor.2d.shared::cluster.global
#  ptx 1: cp.async.bulk.tensor.2d.global.shared::cta
#  ptx 1: cp.async.bulk.wait_group.read 0
#  ptx 8: wgmma.mma_async
#  ptx 1: , 0, 1, 1, 0, 0;
#  ptx 0: ldmatrix
#  ptx 1: bar.sync 0;
#  ir 1: partition of squares, 32 threads
#  shared: 41984
#= squares a=map:bf16:64x128 c=map:bf16:64x64 n=i32 warps=5 target=sm_80
#  ptx: cp.async.cg.shared.global
#  ptx 1: cp.async.mbarrier.arrive.noinc
#  ptx: mma.sync
#  ptx 0: setmaxnreg
#  ptx 0: bulk
#= squares a=map:bf16:64x128 c=map:bf16:64x64 n=i32 warps=8 min_blocks=2
#  error: the partitions ask for 34816 registers in all, but the block has 32768
#= squares a=map:bf16:64x128 c=map:bf16:64x64 n=i32 warps=5
#  error: need num_warps to be a multiple of 4
#= squares a=map:bf16:64x128 c=map:bf16:64x64 n=i32 warps=12
#  error: the partitions have 5 warps, but num_warps is 12
#= squares a=map:bf16:64x128 c=map:bf16:64x64 n=i32 warps=8 FEW=44
#  error: a multiple of 8, not 44

@triton.jit
def streamed(a, p, KNOWN: tl.constexpr):
    POLICY: tl.constexpr = "evict_first" if KNOWN else "no_allocate"
    full = tc.mbarrier()
    tc.async_load(tc.shared_tile(a.dtype, a.block_shape), a, [0, 0], full, eviction_policy=POLICY)
    tc.async_bulk(tc.shared_tile(tl.float32, [64]), tl.multiple_of(p, 16), full, eviction_policy=POLICY)
    full.arrive()
    full.wait(0)

#= streamed a=map:bf16:64x64 p=*f32 KNOWN=1
#  ptx 2: createpolicy.fractional.L2::evict_first
#  ptx 2: complete_tx::bytes.L2::cache_hint
#  ir 2: evict_first
#= streamed a=map:bf16:64x64 p=*f32 KNOWN=0
#  error: eviction_policy must be one of: evict_first evict_last

@triton.jit
def gathered(p, y):
    tile, full = tc.shared_tile(tl.float32, [512]), tc.mbarrier()
    tc.async_gather(tile, p + tl.arange(0, 512), full)
    full.arrive()
    full.wait(0)
    tl.store(y + tl.arange(0, 512), tile.load())

# Without the copy engine's loads, a read needs no fence. This one is the barrier's.
#= gathered p=*f32:16 y=*f32:16
#  ptx 1: fence.proxy.async
#  ptx 1: cp.async.mbarrier.arrive.noinc
#  ptx 1: ], 2048;
#  ptx 1: ], 15;

@triton.jit
def gathered_for_others(p):
    full, other = tc.mbarrier(), tc.mbarrier()
    tc.async_gather(tc.shared_tile(tl.float32, [512]), p + tl.arange(0, 512), full)
    other.arrive()

#= gathered_for_others p=*f32:16
#  error: the group that starts this copy must then arrive at its barrier

@triton.jit
def permuted(p):
    x = tl.load(p + tl.arange(0, 32)[:, None] * 128 + tl.arange(0, 128))
    tc.shared_tile(tl.bfloat16, [32, 128]).store(x.reshape(32, 4, 4, 2, 4).permute(0, 2, 4, 1, 3).reshape(32, 128))

# The store takes the layout that suits the load.
#= permuted p=*bf16:16
#  ptx 4: ld.global.v4
#  shared: 8192

@triton.jit
def misused(a, p, n, HOW: tl.constexpr):
    tile, full = tc.shared_tile(tl.bfloat16, [64, 128]), tc.mbarrier()
    square = p + tl.arange(0, 64)[:, None] * 128 + tl.arange(0, 128)[None, :]
    if HOW == 0:
        tl.store(p, tl.max(tc.async_dot(tile, tile.T)))
    if HOW == 1:
        tc.async_dot(tile, tile.load().T)
    if HOW == 2:
        tc.async_dot(tile.slice(0, 16), tile.T)
    if HOW == 3:
        tile.slice(0, 32, 1)
    if HOW == 4:
        tile.slice(n, 8)
    if HOW == 5:
        tc.async_load(tile.slice(0, 32), a, [0, 0], full)
    if HOW == 6:
        tc.async_load(tile, a, [0, 4], full)
    if HOW == 7:
        tc.async_gather(tile, square + 1, None)
    if HOW == 8:
        tc.async_gather(tile, square.to(tl.pointer_type(tl.float16)), full)
    if HOW == 9:
        tc.async_bulk(tc.shared_tile(tl.bfloat16, [64]), p + n, full)
    if HOW == 10:
        tc.mbarriers(2).index(2)
    if HOW == 11:
        for _ in range(n):
            tc.mbarrier().arrive()
    if HOW == 12:
        tc.async_load(tile, a, [0, 0], tile)
    if HOW == 13:
        wide = tc.shared_tile(tl.float8e4nv, [64, 64])
        tc.async_dot(wide, wide)
    if HOW == 14:
        tc.async_load(tile, p, [0, 0], full)
    if HOW == 15:
        tc.shared_tile(tl.bfloat16, [80, 128]).slice(0, 64).load()
    if HOW == 16:
        tile.slice(0, 24).load()
    if HOW == 17:
        tc.shared_tile(tl.bfloat16, [12, 128])

#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=15
#  error: only the copy engine takes a shared tile of 80 rows
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=16
#  error: sizes must be powers of two
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=17
#  error: a power of two or a multiple of 8, not 12
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=0
#  error: a sum that tc.async_dot may still be computing
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=0 target=sm_80
#  error: a sum that tc.async_dot may still be computing
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=1
#  error: must be a shared tile
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=2
#  error: tc.async_dot needs 64 rows
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=3
#  error: must be multiples of 64
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=4
#  error: known at compile time
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=5
#  error: shape (64, 128)
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=6
#  error: a multiple of 16 bytes
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=7
#  error: at least 4 bytes of a row
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=8
#  error: cannot convert between float16
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=9
#  error: known to be a multiple of 16 bytes
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=10
#  error: the index is 2, but there are only 2
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=11
#  error: cannot be made in a loop
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=12
#  error: this needs a barrier
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=13
#  error: cannot read this right operand in place
#= misused a=map:bf16:64x128 p=*bf16:16 n=i32 HOW=14
#  error: needs a tensor map

@triton.jit
def put(p, value):
    tl.store(p + tl.arange(0, 1024), value)

@triton.jit
def nesting(p):
    tc.warp_specialize([tc.partition(put, (p, 0))])

@triton.jit
def allocating(p):
    put(p, tc.shared_tile(tl.float32, [1024]).load())

@tc.thread
def calling(p):
    tc.call_tile(allocating, p)

@triton.jit
def split(p, n, HOW: tl.constexpr):
    if HOW == 0:
        tc.warp_specialize([tc.partition(put, (p + 1024 * n, 1), 2), tc.partition(put, (p, 2), 2)])
    if HOW == 1:
        tc.warp_specialize([tc.partition(put, (p, tl.arange(0, 1024)))])
    if HOW == 2:
        nesting(p)
        put(p, 1)
    if HOW == 3:
        for _ in range(n):
            nesting(p)
    if HOW == 4:
        tc.warp_specialize([tc.partition(nesting, (p,))])
    if HOW == 5:
        tc.warp_specialize([tc.partition(put, (p, 1), 1), tc.partition(put, (p, 2), 2)])
    if HOW == 6:
        tc.warp_specialize([tc.partition(put, (p, 1), 2, 40), tc.partition(put, (p, 2), 2, 80)])
    if HOW == 7:
        calling(p)

# A partition keeps what is known of the scalars that it captures.
#= split p=*f32:16 n=i32 HOW=0
#  ptx 8: st.global.v4
#= split p=*f32:16 n=i32 HOW=1
#  error: made outside its partition
#= split p=*f32:16 n=i32 HOW=2
#  error: a kernel ends with its partitions
#= split p=*f32:16 n=i32 HOW=3
#  error: a kernel ends with its partitions
#= split p=*f32:16 n=i32 HOW=4
#  error: cannot have partitions of its own
#= split p=*f32:16 n=i32 HOW=5
#  error: cannot start at warp 1
#= split p=*f32:16 n=i32 HOW=6
#  error: must ask for the same registers
#= split p=*f32:16 n=i32 HOW=7
#  error: would share this memory

@triton.jit
def halves(a, y):
    tile, full, empty = tc.shared_tile(a.dtype, a.block_shape), tc.mbarrier(), tc.mbarrier()
    tc.async_load(tile, a, [0, 0], full)
    full.arrive()
    full.wait(0)
    for first in tl.static_range(0, 64, 32):
        tl.store(y + (first + tl.arange(0, 32)[:, None]) * 64 + tl.arange(0, 64), tile.slice(first, 32).load())
    empty.arrive()

# The barriers have one fence, and the two reads share another.
#= halves a=map:bf16:64x64 y=*bf16:16
#  ptx 2: fence.proxy.async
