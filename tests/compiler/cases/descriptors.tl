@triton.jit
def multiply(left, right, result, n, SPECIALIZE, FLATTEN, STEP):
    rows: tl.constexpr = left.block_shape[0]
    for tile in tl.range(tl.program_id(0), n, 4, flatten=FLATTEN, warp_specialize=SPECIALIZE):
        total = tl.zeros(result.block_shape, tl.float32)
        for depth in range(0, n, STEP):
            total = tl.dot(left.load([tile * rows, depth]), right.load([0, depth]).T, total)
        result.store([tile * rows, 0], total)

@triton.jit
def given(a, b, c, n, SPECIALIZE: tl.constexpr = 0, FLATTEN: tl.constexpr = 0, STEP: tl.constexpr = 64):
    multiply(a, b, c, n, SPECIALIZE, FLATTEN, STEP)

# Two copies of each operand before the loop, and one in it. The product runs on into the next iteration.
#= given a=map:bf16:64x64 b=map:bf16:32x64 c=map:bf16:64x32 n=i32
#  ir 6: load_box
#  ir 1: store_box
#  ptx 0: cp.async.cg
#  ptx: wgmma.wait_group.sync.aligned 1
#  ptx: .reqntid 128
# The upper word of a wgmma's descriptor is hidden from LLVM, since ptxas can lose it in a 64-bit sum.
#  ptx: , 1073741888};
# A flattened loop gets a fourth stage, unless its stages are large.
#= given a=map:bf16:64x64 b=map:bf16:32x64 c=map:bf16:64x32 n=i32 FLATTEN=1
#  ir 14: load_box
#= given a=map:bf16:256x64 b=map:bf16:32x64 c=map:bf16:256x32 n=i32 FLATTEN=1
#  ir 10: load_box
#= given a=map:bf16:128x64 b=map:bf16:32x64 c=map:bf16:128x32 n=i32 SPECIALIZE=1 warps=8
#  ir 2: load_box
#  ir 1: store_box
#  ptx: .reqntid 384
#  ptx: setmaxnreg.inc.sync.aligned.u32 232
#  ptx: wgmma.wait_group.sync.aligned 1
#= given a=map:bf16:64x64 b=map:bf16:32x64 c=map:bf16:64x32 n=i32 SPECIALIZE=1 target=sm_80
#  ir 0: box
#  ir 6: copy
#  ptx: .reqntid 128
#= given a=map:bf16:64x64 b=map:bf16:32x64 c=map:bf16:64x32 n=i32 FLATTEN=1 target=sm_80
#  ir 10: copy
# The engine cannot start at a column that is no multiple of 16 bytes.
#= given a=map:bf16:64x16 b=map:bf16:32x16 c=map:bf16:64x32 n=i32 SPECIALIZE=1 STEP=6
#  ir 0: load_box

@triton.jit
def made(a, b, c, n, SPECIALIZE: tl.constexpr = 0, LAST: tl.constexpr = 1):
    left = tl.make_tensor_descriptor(a, [n, n], [n, LAST], [64, 64])
    right = tl.make_tensor_descriptor(b, [32, n], [n, 1], [32, 64])
    result = tl.make_tensor_descriptor(c, [n, 32], [32, 1], [64, 32])
    tl.static_assert(isinstance(left, tl.tensor_descriptor) and not isinstance(a, tl.tensor_descriptor))
    multiply(left, right, result, n, SPECIALIZE, False, 64)

# Each partition makes the maps that it uses.
#= made a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32:16 SPECIALIZE=1
#  ir 3: make_map
#  ir 2: load_box
#  ptx 2: atom.acquire
#  ptx: .version 8.6
#= made a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32:16 LAST=2
#  ir 2: make_map
#= made a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32:16 target=sm_90
#  ir 0: make_map
#  ptx: .version 8.1

@triton.jit
def resident(q, k, out, n, BIASED: tl.constexpr):
    queries = q.load([0, 0])
    total = tl.zeros([128, 128], tl.float32)
    for row in range(0, n, 256):
        total += tl.sum(tl.dot(queries, k.load([row, 0]).T), 1)[:, None]
        if BIASED:
            total += tl.dot(queries, (queries * total.to(tl.bfloat16)).T)
    out.store([0, 0], total)

#= resident q=map:bf16:128x128 k=map:bf16:256x128 out=map:bf16:128x128 n=i32 BIASED=0 warps=8
#  ir 4: load_box
# With a buffer for another product, the queries no longer fit.
#= resident q=map:bf16:128x128 k=map:bf16:256x128 out=map:bf16:128x128 n=i32 BIASED=1 warps=8
#  ir 3: load_box

@triton.jit
def waiting(a, flag, out, n):
    total = tl.zeros([16, 64], tl.float32)
    tl.atomic_add(flag, 0)
    for row in tl.range(0, n, 16, warp_specialize=True):
        total += a.load([row, 0])
    out.store([0, 0], total)
    tl.atomic_add(flag, 1)

# No producer may run ahead of an acquire, and no store may lag behind a release.
#= waiting a=map:f32:16x64 flag=*i32 out=map:f32:16x64 n=i32
#  ir 0: specialize
#  ir 1: fence_engine
#  ir 3: load_box
#  ir 0: store_box

@triton.jit
def rescaled(q, k, v, out, n):
    queries = q.load([0, 0])
    total = tl.zeros(out.block_shape, tl.float32)
    for row in range(0, n, 64):
        weights = tl.dot(queries, k.load([row, 0]).T)
        total = tl.dot(weights.to(tl.bfloat16), v.load([row, 0]), total * tl.max(weights, 1)[:, None])
    out.store([0, 0], total)

# The second product is awaited in the next iteration and after the loop, and its start before the loop.
#= rescaled q=map:bf16:64x64 k=map:bf16:64x64 v=map:bf16:64x64 out=map:bf16:64x64 n=i32
#  ir 4: await
# Here the registers would not hold both products.
#= rescaled q=map:bf16:128x64 k=map:bf16:64x64 v=map:bf16:64x128 out=map:bf16:128x128 n=i32
#  ir 2: await

@triton.jit
def shallow(a, c, n, DEPTH: tl.constexpr):
    rows, total = tl.arange(0, 64)[:, None], tl.zeros([64, 64], tl.float32)
    for step in tl.range(n, num_stages=2):
        tile = a + step * 4096 + rows * DEPTH + tl.arange(0, DEPTH)
        total = tl.dot(tl.load(tile), tl.load(tile + 2048).T, total)
    tl.store(c + rows * 64 + tl.arange(0, 64), total)

# Two stages of one small wgmma each become three.
#= shallow a=*bf16:16 c=*f32:16 n=i32 DEPTH=16
#  ptx 1: cp.async.wait_group 1
#= shallow a=*bf16:16 c=*f32:16 n=i32 DEPTH=32
#  ptx 0: cp.async.wait_group 1
