"""`tilecast.language`: what a thread can do with its warp, its block and its cluster.

These are `@triton.jit` so that they take the level of their caller. Those that need a thread say so in tile code.
"""

import tilecast.language as tc
import triton
import triton.language as tl

from .asynchronous import *
from .groups import *
from .tensor_cores import *

ALL_LANES = 0xFFFFFFFF
FIRST_PARTITION_BARRIER = 8


@triton.jit
def thread_id():
    return tl._special_register("tid.x", tc.num_threads(), True)


@triton.jit
def lane_id():
    return thread_id() & 31


@triton.jit
def warp_id():
    return thread_id() >> 5


def num_warps():
    return tc.num_threads() // 32


@triton.jit
def cluster_rank():
    if tc.cluster_size() == 1:
        return tl.to_tensor(0)
    return tl._special_register("cluster.ctarank", tc.cluster_size())


@triton.jit
def lanes_below():
    """The bits of the lanes before this one."""
    return tc.asm("mov.u32 $0, %lanemask_lt;", tl.uint32, pure=True)


@triton.jit
def _across_lanes(text, constraints, operands, dtype):
    thread_id()
    return tl.inline_asm_elementwise(text, constraints, operands, dtype, False, 1)


@triton.jit
def _shuffle(mode, x, lane, mask, width):
    x = tl.to_tensor(x)
    if x.dtype.primitive_bitwidth == 64:
        bits = x.to(tl.uint64, bitcast=True)
        low = _shuffle(mode, bits.to(tl.uint32), lane, mask, width)
        high = _shuffle(mode, (bits >> 32).to(tl.uint32), lane, mask, width)
        return (high.to(tl.uint64) << 32 | low).to(x.dtype, bitcast=True)
    tl.static_assert(width in (1, 2, 4, 8, 16, 32), "a shuffle's width is a power of two up to 32")
    limits: tl.constexpr = (32 - width) << 8 | (0 if mode == "up" else 31)
    text: tl.constexpr = f"shfl.sync.{mode}.b32 $0, $1, $2, {limits}, $3;"
    return _across_lanes(text, "=r,r,r,r", [x, lane, mask], x.dtype)


@triton.jit
def shuffle(x, lane, mask=ALL_LANES, width=32):
    return _shuffle("idx", x, lane, mask, width)


@triton.jit
def shuffle_xor(x, bits, mask=ALL_LANES, width=32):
    return _shuffle("bfly", x, bits, mask, width)


@triton.jit
def shuffle_up(x, delta, mask=ALL_LANES, width=32):
    return _shuffle("up", x, delta, mask, width)


@triton.jit
def shuffle_down(x, delta, mask=ALL_LANES, width=32):
    return _shuffle("down", x, delta, mask, width)


@triton.jit
def ballot(p, mask=ALL_LANES):
    return _across_lanes("vote.sync.ballot.b32 $0, $1, $2;", "=r,b,r", [p.to(tl.int1), mask], tl.uint32)


@triton.jit
def any(p, mask=ALL_LANES):
    return _across_lanes("vote.sync.any.pred $0, $1, $2;", "=b,b,r", [p.to(tl.int1), mask], tl.int1)


@triton.jit
def all(p, mask=ALL_LANES):
    return _across_lanes("vote.sync.all.pred $0, $1, $2;", "=b,b,r", [p.to(tl.int1), mask], tl.int1)


@triton.jit
def match(x, mask=ALL_LANES):
    """The lanes that hold the same bits."""
    if x.dtype.primitive_bitwidth == 64:
        return _across_lanes("match.any.sync.b64 $0, $1, $2;", "=r,l,r", [x, mask], tl.uint32)
    return _across_lanes("match.any.sync.b32 $0, $1, $2;", "=r,r,r", [x, mask], tl.uint32)


@triton.jit
def _redux(name, x, mask):
    tl.static_assert(x.dtype in (tl.int32, tl.uint32), f"tc.redux_{name} needs int32 or uint32, not {x.dtype}")
    sign: tl.constexpr = "s" if x.dtype == tl.int32 else "u"
    kind: tl.constexpr = "b" if name in ("and", "or", "xor") else sign
    return _across_lanes(f"redux.sync.{name}.{kind}32 $0, $1, $2;", "=r,r,r", [x, mask], x.dtype)


@triton.jit
def redux_add(x, mask=ALL_LANES):
    return _redux("add", x, mask)


@triton.jit
def redux_min(x, mask=ALL_LANES):
    return _redux("min", x, mask)


@triton.jit
def redux_max(x, mask=ALL_LANES):
    return _redux("max", x, mask)


@triton.jit
def redux_and(x, mask=ALL_LANES):
    return _redux("and", x, mask)


@triton.jit
def redux_or(x, mask=ALL_LANES):
    return _redux("or", x, mask)


@triton.jit
def redux_xor(x, mask=ALL_LANES):
    return _redux("xor", x, mask)


@triton.jit
def sync_warp(mask=ALL_LANES):
    tc.asm("bar.warp.sync $0;", None, mask)


@triton.jit
def barrier(id=0, threads=None):
    """Without `threads`, every warp must come to this same call. With it, warps may meet from different branches."""
    if tc._own_barrier() != 0 and tc.is_constexpr(id):
        tl.static_assert(id < FIRST_PARTITION_BARRIER, f"partitions use the barriers from {FIRST_PARTITION_BARRIER} up")
    if threads is None and tc._own_barrier() != 0:
        tl.debug_barrier()
    elif threads is None:
        tc.asm("bar.sync $0;", None, id)
    else:
        tc.asm("barrier.sync $0, $1;", None, id, threads)


@triton.jit
def barrier_arrive(id, threads):
    tc.asm("barrier.arrive $0, $1;", None, id, threads)


def _own_threads():
    """The operands that name the barrier of the block, or of the partition."""
    tl.static_assert(tc._own_barrier() >= 0, "a barrier cannot count or vote within tc.call_tile")
    return f"{tc._own_barrier()}, {tc.num_threads()}" if tc._own_barrier() else "0"


@triton.jit
def barrier_count(p):
    return tc.asm(f"bar.red.popc.u32 $0, {_own_threads()}, $1;", tl.int32, p.to(tl.int1))


@triton.jit
def barrier_any(p):
    return tc.asm(f"bar.red.or.pred $0, {_own_threads()}, $1;", tl.int1, p.to(tl.int1))


@triton.jit
def fence(scope="gpu"):
    tl.static_assert(scope in ("cta", "cluster", "gpu", "sys"), "a fence's scope is cta, cluster, gpu or sys")
    tc.asm(f"fence.acq_rel.{scope};")


@triton.jit
def cluster_arrive(relaxed=False):
    """With `relaxed`, the thread's earlier writes need not be visible to those that wait."""
    require_feature("clusters", "a cluster")
    tc.asm("barrier.cluster.arrive.relaxed.aligned;" if relaxed else "barrier.cluster.arrive.aligned;")


@triton.jit
def cluster_wait():
    require_feature("clusters", "a cluster")
    tc.asm("barrier.cluster.wait.aligned;")


@triton.jit
def cluster_barrier():
    cluster_arrive()
    cluster_wait()


@triton.jit
def remote(p, rank):
    """The same place in the shared memory of the cluster's block `rank`, whose memory is aligned as this block's is."""
    require_feature("clusters", "a cluster")
    operands = [p, rank]
    dtype: tl.constexpr = tc.remote_pointer_type(p.dtype.element_ty)
    return tl.inline_asm_elementwise("mapa.shared::cluster.u32 $0, $1, $2;", "=r,r,r", operands, dtype, True, 1)


@triton.jit
def _counted(name, x):
    x = tl.to_tensor(x)
    tl.static_assert(x.dtype.is_int(), f"bits are counted in integers, not in {x.dtype}")
    return tl._intrinsic(name, x).to(tl.int32)


@triton.jit
def popcount(x):
    return _counted("llvm.ctpop", x)


@triton.jit
def leading_zeros(x):
    """The width of the type for 0."""
    return _counted("llvm.ctlz", x)


@triton.jit
def trailing_zeros(x):
    """The width of the type for 0."""
    return _counted("llvm.cttz", x)


@triton.jit
def reverse_bits(x):
    tl.static_assert(x.dtype.is_int(), f"tc.reverse_bits needs an integer, not {x.dtype}")
    return tl._intrinsic("llvm.bitreverse", x)


@triton.jit
def permute_bytes(a, b, selector):
    """Nibble i of `selector` picks byte i of the result from the 8 bytes of b:a."""
    return tl.inline_asm_elementwise("prmt.b32 $0, $1, $2, $3;", "=r,r,r,r", [a, b, selector], tl.uint32, True, 1)


@triton.jit
def funnel_right(low, high, shift):
    """The low word of high:low >> (shift % 32)."""
    return tl._intrinsic("llvm.fshr", high.to(tl.uint32), low.to(tl.uint32), shift.to(tl.uint32))


@triton.jit
def ex2(x):
    return tl._instruction("ex2.approx.ftz", x.to(tl.float32))


@triton.jit
def lg2(x):
    return tl._instruction("lg2.approx.ftz", x.to(tl.float32))


@triton.jit
def rcp(x):
    return tl._instruction("rcp.approx.ftz", x.to(tl.float32))
