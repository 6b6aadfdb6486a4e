"""Quantises keys and writes them to their slots of the cache. Neighbouring lanes share a key, eight elements each."""

import triton.language as tl
import tilecast.language as tc

from indexer.cache import NAN_SCALE, SCALE_GROUP, locate, open_cache
from lib.floats import exponent_above, fp8_scale, power_of_two, to_fp8
from lib.scan import lanes_max

ELEMENTS = 8
LEAST_AMAX = 1e-4
LARGEST_BF16 = 3.3895313892515355e38
# Halfway between E2M1's neighbouring magnitudes 0, 0.5, 1, 1.5, 2, 3, 4 and 6.
E2M1_MIDPOINTS = (0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0)


@tc.thread
def largest_magnitude(x, LANES: tl.constexpr):
    """Over groups of LANES lanes. NaN is ignored, and infinity counts as the largest finite number."""
    amax = tl.minimum(tl.maximum(tl.max(tl.abs(x)), 0.0), LARGEST_BF16)
    return lanes_max(amax, LANES)


@tc.thread
def has_nan(x, LANES: tl.constexpr):
    """Over this lane and the LANES - 1 above it."""
    lanes = tc.ballot(tl.max((x != x).to(tl.int32)))
    return (lanes >> tc.lane_id().to(tl.uint32) & (1 << LANES) - 1) != 0


@tc.thread
def encode_e2m1(x):
    """The code counts the midpoints below the magnitude, and 8 is the sign: 1.4 gives 3, and -1.4 gives 11.

    Ties go to the even code. What rounds to zero has no sign."""
    code = tl.zeros(x.shape, tl.int32)
    for below in tl.static_range(len(E2M1_MIDPOINTS)):
        MIDPOINT: tl.constexpr = E2M1_MIDPOINTS[below]
        is_above = tl.abs(x) >= MIDPOINT if below % 2 else tl.abs(x) > MIDPOINT
        code += is_above.to(tl.int32)
    return tl.where((x < 0) & (code != 0), code + 8, code)


@tc.thread
def store(
    keys, keys_stride0, slots, count, cache, cache_stride, slot_count, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr,
    CACHE_FORMAT: tl.constexpr, SCALE_FORMAT: tl.constexpr,
):
    LANES: tl.constexpr = HEAD_DIM // ELEMENTS
    index = tl.program_id(0).to(tl.int64) * (tc.num_threads() // LANES) + tc.thread_id() // LANES
    part = tc.thread_id() % LANES
    elements = part * ELEMENTS + tl.arange(0, ELEMENTS)
    slot = tl.load(slots + index, mask=index < count, other=-1)
    key = tl.load(keys + index * keys_stride0 + elements, mask=index < count)
    wanted = 0 <= slot and slot < slot_count
    payload, scales = locate(open_cache(cache, cache_stride, CACHE_FORMAT, HEAD_DIM, PAGE_SIZE), slot.to(tl.int32))
    if CACHE_FORMAT == "fp4":
        GROUP_LANES: tl.constexpr = SCALE_GROUP // ELEMENTS
        x = key.to(tl.float32)
        least_scale = tl.div_rn(largest_magnitude(x, GROUP_LANES), 6.0)
        exponent = exponent_above(tl.maximum(least_scale, LEAST_AMAX))
        codes = encode_e2m1(x * power_of_two(254 - exponent))
        tl.store(payload + part * 4 + tl.arange(0, 4), (codes[0::2] | codes[1::2] << 4).to(tl.uint8), mask=wanted)
        scale_byte = tl.where(has_nan(x, GROUP_LANES), NAN_SCALE, exponent).to(tl.uint8)
        tl.store(scales + part // GROUP_LANES, scale_byte, mask=wanted and part % GROUP_LANES == 0)
    elif CACHE_FORMAT == "fp8":
        x = key.to(tl.float32)
        scale = fp8_scale(largest_magnitude(x, LANES), LEAST_AMAX, "f32" if SCALE_FORMAT == "f32" else "ue8m0")
        tl.store(payload + elements, to_fp8(x, scale).to(tl.uint8, bitcast=True), mask=wanted)
        word = (scale.to(tl.uint32, bitcast=True) >> 23) * 0x01010101 if SCALE_FORMAT == "packed_ue8m0" else scale
        tl.store(scales + tl.arange(0, 4), tc.bitcast(tc.tile([word]), tl.uint8), mask=wanted and part == 0)
    else:
        tl.store(payload.to(tl.pointer_type(tl.bfloat16)) + elements, key, mask=wanted)
