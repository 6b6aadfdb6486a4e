"""A kernel that may spill asks for all registers, and one that waits for memory keeps loads in flight."""

@triton.jit
def moments(x, n, SIZE: tl.constexpr):
    i = tl.arange(0, SIZE)
    first, second = tl.zeros((SIZE,), tl.float32), tl.zeros((SIZE,), tl.float32)
    for turn in range(n):
        values = tl.load(x + turn * SIZE + i)
        first += values
        second += values * values
    tl.store(x + i, first * second)

#= moments x=*f32:16 n=i32 SIZE=16384
#  ptx: .minnctapersm 1
#= moments x=*f32:16 n=i32 SIZE=32768 warps=32
#  ptx: .minnctapersm 1
#= moments x=*f32:16 n=i32 SIZE=4096
#  ptx 0: .minnctapersm
#= moments x=*f32:16 n=i32 SIZE=16384 max_registers=128
#  ptx 0: .minnctapersm

@triton.jit
def strided(x, y, n, stride):
    at = tl.arange(0, 8192) * stride
    for turn in range(n):
        tl.store(y + turn + at, tl.load(x + turn + at))

#= strided x=*f32:16 y=*f32:16 n=i32 stride=i32
#  ptx: .minnctapersm 1
#= strided x=*f32:16 y=*f32:16 n=i32 stride=3
#  ptx 0: .minnctapersm

@triton.jit
def long_sum(x):
    tl.store(x, tl.sum(tl.load(x + tl.arange(0, 32768))))

#= long_sum x=*f32:16
#  ptx 0: .minnctapersm

@triton.jit
def masked_sum(x, n):
    total = tl.zeros((512,), tl.float32)
    for start in range(0, n, 512):
        i = start + tl.arange(0, 512)
        total += tl.load(x + i, mask=i < n, other=0.0)
    tl.store(x, tl.sum(total))

#= masked_sum x=*f32:16 n=i32:16
#  ptx 5: ld.global.v4
#  ptx: .minnctapersm 1

@triton.jit
def centred(x, y, ROWS: tl.constexpr):
    at = tl.arange(0, ROWS)[:, None] * 128 + tl.arange(0, 128)
    values = tl.load(x + at)
    tl.store(y + at, values - tl.sum(values, 1)[:, None])

#= centred x=*f32:16 y=*f32:16 ROWS=64
#  ptx 32: shfl.sync
#= centred x=*f32:16 y=*f32:16 ROWS=256
#  ptx 320: shfl.sync

@triton.jit
def all_but_one(x, y, n, skipped):
    total = 0.0
    for start in range(0, n, 4096):
        i = start + tl.arange(0, 4096)
        total += tl.sum(tl.where(i != skipped, tl.load(x + i, mask=i < n, other=0.0), 0.0))
    tl.store(y, total)

#= all_but_one x=*f32:16 y=*f32:16 n=i32:16 skipped=i64
#  ptx 0: or.b64
#  ptx 0: max.s32

@triton.jit
def column_sums(x, y, rows, n):
    j = tl.arange(0, 128)
    total = tl.zeros((128,), tl.float32)
    for start in range(0, rows, 64):
        total += tl.sum(tl.load(x + (start + tl.arange(0, 64))[:, None] * n + j).to(tl.float32), 0)
    tl.store(y + j, total)

#= column_sums x=*bf16:16 y=*f32:16 rows=i32 n=i32:16
#  ptx 8: ld.global.v4
