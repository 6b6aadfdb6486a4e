"""Tiles change layout seldom, and by the cheapest means."""

@triton.jit
def transpose(x, y):
    offsets = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tl.store(y + offsets, tl.trans(tl.load(x + offsets)))

#= transpose x=*f32:16 y=*f32:16
#  ir 1: convert
#  ptx 8: ld.global.v4
#  ptx 8: st.global.v4
#  ptx 1: bar.sync
#  shared: 16384

@triton.jit
def gathered_rows(x, rows, scales, y):
    row = tl.arange(0, 32)
    columns = tl.arange(0, 128)[None, :]
    values = tl.load(x + tl.load(rows + row)[:, None] * 128 + columns) * tl.load(scales + row)[:, None]
    tl.store(y + row[:, None] * 128 + columns, values - tl.max(values, 1)[:, None])

#= gathered_rows x=*bf16:16 rows=*i64:16 scales=*f32:16 y=*bf16:16
#  ptx 5: shfl.sync.bfly
#  shared: 0

@triton.jit
def total(x, y):
    tl.store(y, tl.sum(tl.load(x + tl.arange(0, 4096))))

#= total x=*f32:16 y=*f32 warps=8
#  ptx 5: shfl.sync
#  ptx 1: bar.sync
#  shared: 32
#= total x=*i32:16 y=*i32 warps=1
#  ptx 1: redux.sync.add.s32
#  ptx 0: shfl.sync
#  ptx 0: bar.sync

@triton.jit
def unused(x, n):
    values = tl.load(x + tl.arange(0, 1024))
    dead = values
    for _ in range(n):
        dead = tl.cumsum(dead, 0)
    tl.store(x + tl.arange(0, 1024), values + 1)

#= unused x=*f32:16 n=i32
#  ir 0: scan
#  ptx 0: bar.sync

@triton.jit
def moving(x, y, n):
    row = x + tl.arange(0, 64)
    total = tl.zeros((32, 64), tl.float32)
    for _ in range(n):
        total += tl.load(row)[None, :]
        row += 64
    tl.store(y + tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :], total)

#= moving x=*f32:16 y=*f32:16 n=i32
#  ir 0: convert

@triton.jit
def two_sums(x, y, n):
    first, second = 0.0, 0.0
    for start in tl.range(0, n, 1024, loop_unroll_factor=1):
        values = tl.load(x + start + tl.arange(0, 1024))
        first += tl.sum(values)
        second += tl.max(values)
    tl.store(y, first / second)

#= two_sums x=*f32:16 y=*f32 n=i32
#  ptx 3: bar.sync
