"""Prefix sums and reductions of one scalar per thread, over a warp or a block.

Every lane of the warp, or thread of the block, must make the call. Floats are added in one fixed order for a given
block size. A block function holds one barrier and its own shared memory, so a call that a loop repeats needs another
barrier between the repeats.
"""

import triton.language as tl
import tilecast.language as tc

LANES = 32
LIMB_BITS = 27  # The sum of 32 such numbers fits a word.
LIMB_SHIFTS = (0, LIMB_BITS, 2 * LIMB_BITS)


def has_redux(dtype):
    return dtype == tl.int32 or dtype == tl.uint32


def doublings(end):
    """1, 2, 4, ... below `end`."""
    return [1 << level for level in range(5) if 1 << level < end]


@tc.thread
def lanes_sum(x, COUNT: tl.constexpr):
    """The sum over each aligned group of COUNT lanes, a power of two, in all of them."""
    for distance in doublings(COUNT):
        x += tc.shuffle_xor(x, distance)
    return x


@tc.thread
def lanes_max(x, COUNT: tl.constexpr):
    """As `lanes_sum`, for the largest value. A NaN is ignored."""
    for distance in doublings(COUNT):
        x = tl.maximum(x, tc.shuffle_xor(x, distance))
    return x


@tc.thread
def warp_sum(x):
    """The sum over the warp, in every lane."""
    if has_redux(x.dtype):
        x = tc.redux_add(x)
    elif x.dtype == tl.uint64:
        # Three independent reductions are quicker than five dependent shuffles of two words.
        limbs = [(x >> shift).to(tl.uint32) & ((1 << LIMB_BITS) - 1) for shift in LIMB_SHIFTS]
        x = tl.zeros_like(x)
        for limb in tl.static_range(len(limbs)):
            x += tc.redux_add(limbs[limb]).to(tl.uint64) << LIMB_SHIFTS[limb]
    else:
        x = lanes_sum(x, LANES)
    return x


@tc.thread
def sum_across_lanes(values):
    """Of 2^n values, gives lane l the warp's sum of value l % 2^n. Each exchange halves what a lane has to add up."""
    for distance in doublings(LANES):
        kept = sent = values
        if len(values) > 1:
            is_odd = tc.lane_id() & distance != 0
            kept = tl.where(is_odd, values[1::2], values[::2])
            sent = tl.where(is_odd, values[::2], values[1::2])
        values = kept + tc.shuffle_xor(sent, distance)
    return values[0]


@tc.thread
def warp_max(x):
    """The largest value in the warp, in every lane. A NaN is ignored."""
    if has_redux(x.dtype):
        x = tc.redux_max(x)
    elif x.dtype == tl.uint64:
        high = tc.redux_max((x >> 32).to(tl.uint32))
        low = tc.redux_max(tl.where(x >> 32 == high, x.to(tl.uint32), 0))
        x = high.to(tl.uint64) << 32 | low
    else:
        x = lanes_max(x, LANES)
    return x


@tc.thread
def warp_min(x):
    """The least value in the warp, in every lane. A NaN is ignored."""
    if has_redux(x.dtype):
        x = tc.redux_min(x)
    else:
        for distance in doublings(LANES):
            x = tl.minimum(x, tc.shuffle_xor(x, distance))
    return x


@tc.thread
def warp_inclusive_sum(x, LANES_USED: tl.constexpr = LANES):
    """The sum of `x` over this lane and those below it. Only the first LANES_USED lanes get the right sum."""
    for distance in doublings(LANES_USED):
        below = tc.shuffle_up(x, distance)
        x = tl.where(tc.lane_id() >= distance, x + below, x)
    return x


@tc.thread
def warp_inclusive_count(count):
    """`warp_inclusive_sum` for an int32. The shuffle itself says whether there is a lane below, which saves a step."""
    STEP: tl.constexpr = "{ .reg .pred p; .reg .b32 x; shfl.sync.up.b32 x|p, $0, $1, 0, -1; @p add.s32 $0, $0, x; }"
    for distance in doublings(LANES):
        count = tc.asm(STEP, count, distance)
    return count


@tc.thread
def warp_exclusive_sum(x):
    """Returns the sum of `x` over the lanes below this one, and over the whole warp."""
    inclusive = warp_inclusive_sum(x)
    if x.dtype.is_floating():
        before = tl.where(tc.lane_id() > 0, tc.shuffle_up(inclusive, 1), 0)
    else:
        before = inclusive - x
    return before, tc.shuffle(inclusive, LANES - 1)


@tc.thread
def share_among_warps(x):
    """Takes a value that is the same across each warp. Lane w gets warp w's, and further lanes get the last warp's."""
    values = tc.shared(x.dtype, tc.num_warps())
    if tc.lane_id() == 0:
        tl.store(values + tc.warp_id(), x)
    tc.barrier()
    return tl.load(values + tl.minimum(tc.lane_id(), tc.num_warps() - 1))


@tc.thread
def block_sum(x):
    """The sum over the block, in every thread."""
    return warp_sum(tl.where(tc.lane_id() < tc.num_warps(), share_among_warps(warp_sum(x)), 0))


@tc.thread
def block_max(x):
    """The largest value in the block, in every thread. A NaN is ignored."""
    return warp_max(share_among_warps(warp_max(x)))


@tc.thread
def block_min(x):
    """The least value in the block, in every thread. A NaN is ignored."""
    return warp_min(share_among_warps(warp_min(x)))


@tc.thread
def block_exclusive_sum(x):
    """Returns the sum of `x` over the threads below this one, and over the whole block."""
    in_warp, warp_total = warp_exclusive_sum(x)
    totals = share_among_warps(warp_total)
    earlier_warps = warp_sum(tl.where(tc.lane_id() < tc.warp_id(), totals, 0))
    before = earlier_warps + in_warp
    total = warp_sum(tl.where(tc.lane_id() < tc.num_warps(), totals, 0))
    return before, total


@tc.thread
def block_exclusive_count(count):
    """`block_exclusive_sum` for an int32. `redux` gives the warps' totals, so the shuffles overlap the barrier."""
    totals = tc.shared(tl.int32, tc.num_warps())
    tl.store(totals + tc.warp_id(), tc.redux_add(count), tc.lane_id() == 0)
    tc.barrier()
    warp_total = tl.load(totals + tc.lane_id(), tc.lane_id() < tc.num_warps())
    earlier_warps = tc.redux_add(tl.where(tc.lane_id() < tc.warp_id(), warp_total, 0))
    total = tc.redux_add(warp_total)
    return earlier_warps + warp_inclusive_count(count) - count, total
