"""What comes before a layer's product: the residual add, the RMS norm and the quantisation to FP8.

`prepare` does all three as a launch of its own. A kernel that does them itself uses the functions above it.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.floats import FP8_LARGEST
from lib.scan import block_sum, lanes_max, sum_across_lanes

GROUP = 128  # The columns that share a scale.
PER_LANE = 8  # One 16-byte load.
LEAST_AMAX = 1e-10

# Whole tensors. Without a norm, all but `x` are None.
Front = namedtuple("Front", "x residual norm_weight residual_out")


@triton.jit
def load_terms(front, token, columns, inside):
    """x and the residual as they are stored, so that a caller can start many loads before it waits for one."""
    x = tl.load(front.x.pointer + token * front.x.strides[0] + columns, inside)
    if front.residual is None:
        return (x,)
    else:
        given = front.residual.pointer is not None
        return x, tl.load(front.residual.pointer + token * front.residual.strides[0] + columns, inside & given)


@triton.jit
def add_terms(terms):
    total = terms[0].to(tl.float32)
    for term in terms[1:]:
        total += term.to(tl.float32)
    return total


@triton.jit
def store_sum(front, token, columns, total, inside):
    tl.store(front.residual_out.pointer + token * front.residual_out.strides[0] + columns, total, inside)


@tc.thread
def sum_of_squares(values):
    """Of a thread's tile, in two chains of multiply-adds."""
    pairs = tl.reshape(values, values.numel // 2, 2)
    total = pairs[0] * pairs[0]
    for i in tl.static_range(1, values.numel // 2):
        total = tl.fma(pairs[i], pairs[i], total)
    return tl.sum(total)


@triton.jit
def inverse_rms(squares, COUNT: tl.constexpr, EPSILON: tl.constexpr):
    return tl.rsqrt(squares * (1 / COUNT) + EPSILON)


@tc.thread
def block_factors(squares, WIDTH: tl.constexpr, EPSILON: tl.constexpr):
    """Takes each thread's sums of squares for 2^n tokens, and gives all of them the tokens' factors."""
    TOKENS: tl.constexpr = len(squares)
    WARPS: tl.constexpr = tc.num_warps()
    own = tc.shared(tl.float32, TOKENS * WARPS) + tc.lane_id() % TOKENS * WARPS
    tl.store(own + tc.warp_id(), sum_across_lanes(squares), tc.lane_id() < TOKENS)
    tc.barrier()
    factor = inverse_rms(tl.sum(tl.load(own + tl.arange(0, WARPS))), WIDTH, EPSILON)
    return tc.tile([tc.shuffle(factor, token) for token in range(TOKENS)])


@tc.thread
def quantize(values):
    """Each half of a warp holds a group. Gives the codes and the group's scale."""
    amax = lanes_max(tl.max(tl.abs(values)), GROUP // PER_LANE)
    scale = tl.maximum(amax, LEAST_AMAX) * (1 / FP8_LARGEST)
    return (values * tc.rcp(scale)).to(tl.float8e4nv), scale


@tc.thread
def store_scale(scales, group, token, tokens, scale):
    """A product copies the scales of whole tiles, so the group's lanes also fill the padding: with 5 tokens in 16
    places, token 1 writes the places 1, 6 and 11."""
    GROUP_LANES: tl.constexpr = GROUP // PER_LANE
    place = token + tc.lane_id() % GROUP_LANES * tokens
    while place < scales.shape[1]:
        tl.store(scales.pointer + group * scales.strides[0] + place * scales.strides[1], scale)
        place += GROUP_LANES * tokens


@tc.thread
def prepare_token(front, token, rows, scales, WIDTH: tl.constexpr, EPSILON: tl.constexpr):
    """The block writes the product's input to `rows`. Those are FP8 if there are `scales`, which is [groups, tokens].
    A dependent launch reads only `norm_weight` before the last kernel has ended."""
    norm_weight = front.norm_weight
    starts = [first + tc.thread_id() * PER_LANE for first in range(0, WIDTH, tc.num_threads() * PER_LANE)]
    columns = [start + tl.arange(0, PER_LANE) for start in starts]
    if norm_weight is not None:
        weights = [tl.load(norm_weight.pointer + own, own < WIDTH, cache_modifier=".nc") for own in columns]
    tc.wait_for_predecessor()
    tc.launch_dependents()

    values = [add_terms(load_terms(front, token, own, own < WIDTH)) for own in columns]
    if norm_weight is not None:
        for i in tl.static_range(len(starts)):
            store_sum(front, token, columns[i], values[i], columns[i] < WIDTH)
        squares = block_sum(sum_of_squares(tc.tile(values)))
        factor = inverse_rms(squares, WIDTH, EPSILON)
        values = [own * factor * weight.to(tl.float32) for own, weight in zip(values, weights)]

    for i in tl.static_range(len(starts)):
        result = values[i]
        if scales is not None:
            result, scale = quantize(result)
            if starts[i] // GROUP * GROUP < WIDTH:
                store_scale(scales, starts[i] // GROUP, token, front.x.shape[0], scale)
        tl.store(rows.pointer + token * rows.strides[0] + columns[i], result, columns[i] < WIDTH)


@tc.thread
def prepare(x, residual, norm_weight, residual_out, rows, scales, WIDTH: tl.constexpr, EPSILON: tl.constexpr):
    front = Front(x, residual, norm_weight, residual_out)
    prepare_token(front, tl.program_id(0).to(tl.int64), rows, scales, WIDTH, EPSILON)
