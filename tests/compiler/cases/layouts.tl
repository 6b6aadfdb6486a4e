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
#  ir 0: convert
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
