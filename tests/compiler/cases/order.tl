"""Barriers go only where another thread may touch the same element."""

@triton.jit
def in_place(x, n):
    row = x + tl.program_id(0).to(tl.int64) * n
    for start in range(0, n, 1024):
        offsets = start + tl.arange(0, 1024)
        tl.store(row + offsets, tl.load(row + offsets, mask=offsets < n) * 2, mask=offsets < n)

#= in_place x=*f32:16 n=i32:16
#  ptx 0: bar.sync

@triton.jit
def halves(x, DISTANCE: tl.constexpr):
    first = x + tl.arange(0, 8)[:, None] * 128 + tl.arange(0, 64)[None, :]
    low, high = tl.load(first), tl.load(first + DISTANCE)
    tl.store(first, high)
    tl.store(first + DISTANCE, low)

#= halves x=*f32:16 DISTANCE=64
#  ptx 0: bar.sync
#= halves x=*f32:16 DISTANCE=32
#  ptx: bar.sync

@triton.jit
def polling(cell, y):
    tl.store(cell + tl.arange(0, 128), 0)
    while tl.atomic_cas(cell + 200, 0, 1) == 1:
        pass
    tl.store(y, 1)

#= polling cell=*i32 y=*i32
#  ir 1: barrier

@triton.jit
def sums(x, counter, n):
    for k in range(n):
        tl.atomic_add(x + k + tl.arange(0, 128), 1.0, sem="relaxed")
    tl.atomic_add(counter, 1)

#= sums x=*f32 counter=*i32 n=i32
#  ir 1: barrier

@triton.jit
def state(cells, y):
    first, second = tl.load(cells), tl.load(cells + 1)
    if first < second:
        tl.store(cells, tl.sum(tl.load(y + tl.arange(0, 128))))

#= state cells=*i32 y=*i32
#  ir 2: load once
#  ir 2: share
