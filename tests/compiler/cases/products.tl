"""Loads run ahead of matrix products wherever that is safe."""

@triton.jit
def square(base, start):
    return base + (start + tl.arange(0, 64))[:, None] * 64 + tl.arange(0, 64)[None, :]

@triton.jit
def product(a, b, c, n):
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 64):
        total += tl.dot(tl.load(square(a, start)), tl.load(square(b, start)))
    tl.store(square(c, 0), total.to(tl.bfloat16))

#= product a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32
#  ir 6: copy
#  ptx: wgmma.wait_group.sync.aligned 1
#  ptx 4: stmatrix
#= product a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32 target=sm_80
#  ptx: ldmatrix.sync.aligned.m8n8.x4.trans
#  ptx 0: stmatrix
#= product a=*bf16:16 b=*bf16:16 c=*bf16:16 n=128
#  shared: 32768
#= product a=*bf16:16 b=*bf16:16 c=*bf16:16 n=64
#  ir 0: copy
#  shared: 16384

@triton.jit
def storing(a, b, c, n, INTO: tl.constexpr):
    target = c if INTO == 0 else a if INTO == 1 else tl.where(n > 64, c, a) if INTO == 2 else c.to(tl.uint64).to(c.dtype)
    right = tl.load(square(b, 0))
    for start in range(0, n, 64):
        tl.store(square(target, start + 64), tl.dot(tl.load(square(a, start)), right).to(tl.bfloat16))

#= storing a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32 INTO=0
#  ir 3: copy
#  ptx 0: wgmma.wait_group.sync.aligned 1
#= storing a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32 INTO=1
#  ir 0: copy
#= storing a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32 INTO=2
#  ir 0: copy
#= storing a=*bf16:16 b=*bf16:16 c=*bf16:16 n=i32 INTO=3
#  ir 0: copy

@triton.jit
def described(a, b, c, n):
    left = tl.make_tensor_descriptor(a, [2, 64, n], [64 * n, n, 1], [1, 64, 64])
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 64):
        total += tl.dot(left.load([1, 0, start]).reshape(64, 64), tl.load(square(b, start)))
    tl.store(square(c, 0), total)

#= described a=*bf16:16 b=*bf16:16 c=*f32:16 n=i32:16
#  ir 6: copy

@triton.jit
def operand_computed_once(a, b, c):
    tl.store(square(c, 0), tl.dot(tl.load(square(a, 0)), tl.exp2(tl.load(square(b, 0))), input_precision="ieee"))

#= operand_computed_once a=*f32:16 b=*f32:16 c=*f32:16 warps=16
#  ptx 8: ex2.approx

@triton.jit
def in_branch(a, b, c, n):
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 64):
        left, right = tl.load(square(a, start)), tl.load(square(b, start))
        if start != 128:
            total += tl.dot(left, right)
    tl.store(square(c, 0), total)

#= in_branch a=*bf16:16 b=*bf16:16 c=*f32:16 n=i32
#  ir 6: copy
#  ptx: wgmma.mma_async

@triton.jit
def fp8(a, b, c, n, EVERY: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, n, 64):
        left, right = tl.load(square(a, start)), tl.trans(tl.load(square(b, start)))
        if EVERY == -1:
            total += tl.dot(left, right)
        else:
            total = tl.dot(left, right, total, max_num_imprecise_acc=EVERY or None)
    tl.store(square(c, 0), total)

#= fp8 a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 EVERY=0
#  ptx 0: add.rn.f32
#= fp8 a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 EVERY=-1
#  ptx 32: add.rn.f32
#= fp8 a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 EVERY=64
#  ptx 32: add.rn.f32
#= fp8 a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 EVERY=32
#  ptx 64: add.rn.f32
#= fp8 a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 EVERY=128
#  error: max_num_imprecise_acc

@triton.jit
def widened(a, b, c, n, ROWS: tl.constexpr, DEPTH_FIRST: tl.constexpr):
    i, j = tl.arange(0, ROWS)[:, None], tl.arange(0, 128)
    total = tl.zeros((ROWS, 128), tl.float32)
    for start in range(0, n, 128):
        left = tl.load(a + start * ROWS + i * 128 + j)
        right = tl.load(b + start * 128 + j[:, None] * 128 + j)
        total += tl.dot(left, (right if DEPTH_FIRST else right.T).to(left.dtype))
    tl.store(c + i * 128 + j, total)

#= widened a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 ROWS=16 DEPTH_FIRST=0
#  ptx 12: ldmatrix
#  shared: 36864
#  ptx 0: ld.shared
#= widened a=*e4m3:16 b=*e4m3:16 c=*f32:16 n=i32 ROWS=32 DEPTH_FIRST=1
#  ptx 8: ldmatrix.sync.aligned.m8n8.x4.trans
#  ptx 0: ld.shared
#= widened a=*bf16:16 b=*e4m3:16 c=*f32:16 n=i32 ROWS=16 DEPTH_FIRST=0
#  ptx 8: ldmatrix
#  ptx 0: stmatrix
#= widened a=*bf16:16 b=*e4m3:16 c=*f32:16 n=i32 ROWS=64 DEPTH_FIRST=0
#  ptx 0: ld.shared.u8
#  ptx 0: ld.shared.b8
#  ptx 16: st.shared.v4

@triton.jit
def large_and_exact(a, b, c):
    at = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at), input_precision="ieee"))

#= large_and_exact a=*f32:16 b=*f32:16 c=*f32:16 warps=8
#  ptx 512: fma.rn.f32
#  shared: 131072

@triton.jit
def latent(q, kv, out, n):
    rows, keys, j = tl.arange(0, 16)[:, None], tl.arange(0, 32)[:, None], tl.arange(0, 256)
    queries = tl.load(q + rows * 256 + j)
    total = tl.zeros((16, 256), tl.float32)
    for start in range(0, n, 32):
        both = tl.load(kv + (start + keys) * 256 + j)
        total += tl.dot(tl.dot(queries, both.T).to(both.dtype), both)
    tl.store(out + rows * 256 + j, total)

#= latent q=*bf16:16 kv=*bf16:16 out=*f32:16 n=i32
#  ir 2: = read
#  ir 0: convert %both

@triton.jit
def optional(a, b, c, n):
    i, k = tl.arange(0, 32), tl.arange(0, 128)
    right = tl.zeros((128, 32), tl.bfloat16)
    if n:
        right = tl.load(b + k[:, None] + i * 128)
    tl.store(c + i[:, None] * 32 + i, tl.dot(tl.load(a + i[:, None] * 128 + k), right))

#= optional a=*bf16:16 b=*bf16:16 c=*f32:16 n=i32 warps=8
#  ir: bf16[128, 32] <lanes 8,9,10,11,0 warps 1,2,3> = if
