"""Accesses are as wide as the facts allow, and no wider."""

@triton.jit
def copy(x, y, n):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + offsets, tl.load(x + offsets, mask=offsets < n), mask=n > offsets)

#= copy x=*f32:16 y=*f32:16 n=i64:4
#  ptx 2: ld.global.v4.b32
#  ptx 2: st.global.v4.b32
#  shared: 0
#= copy x=*bf16:16 y=*f32:16 n=i32:8
#  ptx 2: ld.global.v2.b32
#  ptx 2: st.global.v4.b32
#  ir 0: convert
#= copy x=*f32:8 y=*f32:16 n=i32:16
#  ptx 4: ld.global.v2.b32
#= copy x=*f32:16 y=*f32:16 n=i32
#  ptx 8: ld.global.b32

@triton.jit
def in_a_loop(x, y, stride, n):
    rows = x + tl.arange(0, 16)[:, None] * stride + tl.arange(0, 64)[None, :]
    total = tl.zeros((16, 64), tl.float32)
    for _ in range(n):
        total += tl.load(rows, cache_modifier=".cg")
        rows += 64
    tl.store(y + tl.arange(0, 16), tl.sum(total, 1))

#= in_a_loop x=*f16:16 y=*f32 stride=i64:8 n=i32
#  ptx: ld.global.cg.v4.b32
#  ptx 0: bar.sync
#= in_a_loop x=*f16:16 y=*f32 stride=i64:2 n=i32
#  ptx 0: .v4
#  ptx: ld.global.cg.b32

@triton.jit
def wrapped(x, y, n, SHIFT: tl.constexpr):
    offsets = tl.arange(0, 512) - SHIFT
    tl.store(y + tl.arange(0, 512), tl.load(x + offsets % n, cache_modifier=".ca"))

#= wrapped x=*f32:16 y=*f32:16 n=i32:16 SHIFT=0
#  ptx 1: ld.global.ca.v4.b32
#= wrapped x=*f32:16 y=*f32:16 n=i32:16 SHIFT=16
#  ptx 4: ld.global.ca.b32

@triton.jit
def promised(x, y, start):
    tl.multiple_of(start, 4)
    tl.store(y + tl.arange(0, 512), tl.load(x + start + tl.arange(0, 512), eviction_policy="evict_last"))

#= promised x=*f32:16 y=*f32:16 start=i32
#  ptx 1: ld.global.L1::evict_last.v4.b32

@tc.thread
def twelve_a_lane(x, y):
    values = tl.load(x + tc.thread_id() * 12 + tl.arange(0, 12), cache_modifier=".nc")
    tl.store(y + tc.thread_id() * 6 + tl.arange(0, 6), values[::2] + values[1::2], cache_modifier=".cs")

#= twelve_a_lane x=*f32:16 y=*f32:16
#  ptx 3: ld.global.nc.v4.b32
#  ptx 3: st.global.cs.v2.b32

@tc.thread
def look_up(y, table, CACHED: tl.constexpr):
    tl.store(y + tc.thread_id(), tl.load(table + tc.thread_id(), cache_modifier=".ca" if CACHED else ""))

#= look_up y=*i64 table=i64[1000] CACHED=1
#  ptx 1: mov.b64 at, look_up_param_1; cvta.param.u64
#  ptx 0: .local
#= look_up y=*i64 table=i64[1000] CACHED=0
#  ptx 0: cvta.param
#  ptx 0: .local

@triton.jit
def accumulate(sums, scales):
    offsets = tl.arange(0, 1024)
    tl.atomic_add(sums + offsets, tl.load(scales + offsets // 32, cache_modifier=".ca"))

#= accumulate sums=*f32:16 scales=*f32:16
#  ptx 2: .add.v4.f32
#  ptx 2: ld.global.ca
#= accumulate sums=*bf16:16 scales=*f32:16
#  ptx 1: .add.noftz.v4.bf16x2
#  ptx 1: ld.global.ca
#= accumulate sums=*f32:16 scales=*f32:16 target=sm_80
#  ptx 8: .add.f32

@triton.jit
def by_program(x, y, n, FACTOR: tl.constexpr):
    offsets = (tl.program_id(0) * FACTOR + tl.arange(0, 512)) % n
    tl.store(y + tl.arange(0, 512), tl.load(x + offsets, cache_modifier=".ca"))

#= by_program x=*f32:16 y=*f32:16 n=i32:16 FACTOR=512
#  ptx 1: ld.global.ca.v4.b32
#  ir 1: check_sign
#= by_program x=*f32:16 y=*f32:16 n=i32:16 FACTOR=1000000000
#  ptx 4: ld.global.ca.b32
#  ir 0: check_sign
#= by_program x=*f32:16 y=*f32:16 n=i32:16 FACTOR=-512
#  ptx 4: ld.global.ca.b32
#  ir 0: check_sign

@triton.jit
def hinted_rows(x, y, n, pitch):
    rows = tl.max_contiguous(tl.multiple_of(tl.arange(0, 16) % n, 16), 16)
    tile = tl.load(x + rows[:, None] * pitch + tl.arange(0, 64)[None, :], cache_modifier=".ca")
    tl.store(y + tl.arange(0, 1024), tl.reshape(tile, (1024,)))

#= hinted_rows x=*f16:16 y=*f16:16 n=i32 pitch=i32
#  ptx 8: ld.global.ca.b16
#= hinted_rows x=*f16:16 y=*f16:16 n=i32 pitch=i32:8
#  ptx 1: ld.global.ca.v4.b32
