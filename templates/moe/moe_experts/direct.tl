"""The 4-bit experts of a few tokens, with no sorting. Weights go straight from memory into registers, all at once.

The blocks of few.tl would each read only 16 bytes of every row of w2. Here a block takes 16 whole rows: in the first
launch those of one pair's w13, and in the second those of w2 in all of a token's experts, which it adds up.

Warps share out the depth in *slabs* of 128 columns. Lane 4g + t has segment t of a slab, in the rows g and g + 8.
mma.sync has 8 columns, and there is one vector. So column j holds the inputs for word j % 4 of each segment, and of a
product with those words only column j counts.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from ids import local_expert
from moe.activations import Activation, activate
from moe.four_bit import SEGMENT, WORD_CODES, decode_word, has_large_scale, multiply_segment
from strips import RUN, Strips, is_paired, matrix_rows

ROWS = 16
SLAB_SEGMENTS = 4

Expert = namedtuple("Expert", "matrix scales bias")
# What the first launch leaves for the second, by pairs.
Handover = namedtuple("Handover", "activations experts weights")


def depth_of(tensors):
    return tensors.matrix.shape[2] * tensors.matrix.pointer.dtype.element_ty.primitive_bitwidth // 4


@tc.thread
def row_start(tensor, expert, row):
    return tensor.pointer + expert.to(tl.int64) * tensor.strides[0] + row * tensor.strides[1]


@tc.thread
def own_segments(tensors, part, PARTS: tl.constexpr):
    """This lane's segment in each of the warp's slabs, and whether it exists."""
    SEGMENTS: tl.constexpr = depth_of(tensors) // SEGMENT
    SLABS: tl.constexpr = triton.cdiv(SEGMENTS, SLAB_SEGMENTS * PARTS)
    segments = (part * SLABS + tl.arange(0, SLABS)) * SLAB_SEGMENTS + tc.lane_id() % SLAB_SEGMENTS
    return segments, (segments < SEGMENTS) | (SEGMENTS % (SLAB_SEGMENTS * PARTS) == 0)


@tc.thread
def load_inputs(vector, segments, exist):
    """Gives [slabs, 4] registers, whose columns are paired as in a decoded word."""
    starts = segments * SEGMENT + tc.lane_id() // 4 % 4 * WORD_CODES
    values = tl.load(vector + starts[:, None] + tl.arange(0, WORD_CODES)[None, :], exist[:, None], cache_modifier=".ca")
    paired = tl.permute(tl.reshape(values, [values.shape[0], 2, 4]), [0, 2, 1])
    return tc.bitcast(tl.reshape(paired, values.shape), tl.uint32)


@tc.thread
def load_weights(tensors, expert, rows, segments, exist):
    """Gives words as [slabs, rows, 4], and scales as [slabs, rows], each in a word of its own."""
    SHARING: tl.constexpr = depth_of(tensors) // tensors.scales.shape[2] // SEGMENT
    starts = row_start(tensors.matrix, expert, rows).to(tl.pointer_type(tl.uint32))
    places = starts[None, :, None] + 4 * segments[:, None, None] + tl.arange(0, 4)[None, None, :]
    words = tl.load(places, exist[:, None, None], cache_modifier=".cg")
    places = row_start(tensors.scales, expert, rows)[None, :] + segments[:, None] // SHARING
    scales = tl.load(places, exist[:, None], cache_modifier=".ca")
    return words, (scales if scales.dtype == tl.uint8 else scales.to(tl.uint16, bitcast=True)).to(tl.uint32)


@tc.thread
def add_slab(sums, words, scales, inputs, FORMAT: tl.constexpr, DTYPE: tl.constexpr, LARGE: tl.constexpr):
    for j in tl.static_range(4):
        decoded = [decode_word(words[row, j], scales[row : row + 1], 0, FORMAT, DTYPE, LARGE) for row in range(2)]
        sums[j] = multiply_segment(sums[j], *decoded, inputs, DTYPE)
    return sums


@tc.thread
def multiply(words, scales, inputs, FORMAT: tl.constexpr, DTYPE: tl.constexpr):
    """Gives the warp's sums of the lane's two rows."""
    sums = [tl.zeros([4], tl.float32) for _ in range(4)]
    for slab in tl.static_range(words.shape[0]):
        if FORMAT == "mxfp4" and has_large_scale(scales[slab]):
            sums = add_slab(sums, words[slab], scales[slab], inputs[slab], FORMAT, DTYPE, True)
        else:
            sums = add_slab(sums, words[slab], scales[slab], inputs[slab], FORMAT, DTYPE, False)
    own = tl.where(tc.lane_id() % 2 == 0, sums[0][0::2] + sums[1][1::2], sums[2][0::2] + sums[3][1::2])
    return own + tc.shuffle_xor(own, 1)


@tc.thread
def sum_over_warps(sums):
    shared = tc.shared(tl.float32, tc.num_warps() * ROWS)
    own = shared + tc.lane_id() // 4 * 2 + tl.arange(0, 2)
    tl.store(own + tc.warp_id() * ROWS, sums, tc.lane_id() % 4 == 0)
    tc.barrier()
    return tl.sum(tl.load(own[None, :] + tl.arange(0, tc.num_warps())[:, None] * ROWS, tc.warp_id() == 0), axis=0)


@tc.thread
def own_places():
    return tl.program_id(0) * ROWS + tc.lane_id() // 4 + RUN * tl.arange(0, 2)


@tc.thread
def load_bias(tensors, expert, rows, wanted):
    if tensors.bias is None:
        return -0.0
    else:
        return tl.load(row_start(tensors.bias, expert, rows), wanted, cache_modifier=".ca").to(tl.float32)


@tc.thread
def first_product(
    w13, inputs, expert, weight, handover, FORMAT: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr
):
    STRIPS: tl.constexpr = Strips(w13.matrix.shape[1], ACTIVATION)
    pair = tl.program_id(1)
    if (tl.program_id(0) == 0) & (tc.thread_id() == 0):
        tl.store(handover.experts + pair, expert)
        tl.store(handover.weights + pair, 1.0 if WEIGHT_ON_INPUT else weight)
    if expert < 0:
        return
    rows = matrix_rows(own_places(), STRIPS)
    words, scales = load_weights(w13, expert, rows, *own_segments(w13, tc.warp_id(), tc.num_warps()))
    bias = load_bias(w13, expert, rows, tc.warp_id() == 0)
    sums = sum_over_warps(multiply(words, scales, inputs, FORMAT, handover.activations.dtype.element_ty))
    if WEIGHT_ON_INPUT:
        sums *= weight
    sums += bias
    stores = (tc.warp_id() == 0) & (tc.lane_id() % 4 == 0)
    if is_paired(STRIPS):
        column = tl.program_id(0) * RUN + tc.lane_id() // 4
        value = activate(sums[0], sums[1], ACTIVATION)
        tl.store(handover.activations + pair * (STRIPS.rows // 2) + column, value, stores)
    else:
        tl.store(handover.activations + pair * STRIPS.rows + rows, activate(sums, sums, ACTIVATION), stores)


@tc.thread
def load_token(w13, token):
    return load_inputs(token, *own_segments(w13, tc.warp_id(), tc.num_warps()))


@tc.thread
def up(
    hidden, hidden_stride0, ids, ids_stride0, weights, weights_stride0, expert_map, map_size, up_matrix, up_scales,
    up_bias, activations, pair_experts, pair_weights, HELD: tl.constexpr, SLOTS: tl.constexpr,
    WEIGHT_FORMAT: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr, LIMIT: tl.constexpr,
    ALPHA: tl.constexpr, BETA: tl.constexpr, LINEAR_BETA: tl.constexpr,
):
    FUNCTION: tl.constexpr = Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA)
    tc.launch_dependents()
    token = (tl.program_id(1) // SLOTS).to(tl.int64)
    slot = tl.program_id(1) % SLOTS
    w13 = Expert(up_matrix, up_scales, up_bias)
    given = tl.load(ids + token * ids_stride0 + slot, cache_modifier=".ca")
    weight = tl.load(weights + token * weights_stride0 + slot, cache_modifier=".ca")
    inputs = load_token(w13, hidden + token * hidden_stride0)
    expert = local_expert(given, expert_map, map_size, HELD)
    handover = Handover(activations, pair_experts, pair_weights)
    first_product(w13, inputs, expert, weight, handover, WEIGHT_FORMAT, WEIGHT_ON_INPUT, FUNCTION)


@tc.thread
def down(
    down_matrix, down_scales, down_bias, activations, pair_experts, pair_weights, output, output_stride0,
    SLOTS: tl.constexpr, WEIGHT_FORMAT: tl.constexpr,
):
    """Each of a token's slots has a few warps."""
    PARTS: tl.constexpr = tc.num_warps() // SLOTS
    tc.launch_dependents()
    w2 = Expert(down_matrix, down_scales, down_bias)
    pair = tl.program_id(1) * SLOTS + tc.warp_id() // PARTS
    part = tc.warp_id() % PARTS
    expert = tl.load(pair_experts + pair, cache_modifier=".ca")
    weight = tl.load(pair_weights + pair, cache_modifier=".ca")
    rows = own_places()
    sums = tl.zeros([2], tl.float32)
    if expert >= 0:
        segments, exist = own_segments(w2, part, PARTS)
        inputs = load_inputs(activations + pair * depth_of(w2), segments, exist)
        words, scales = load_weights(w2, expert, rows, segments, exist)
        bias = load_bias(w2, expert, rows, part == 0)
        sums = (multiply(words, scales, inputs, WEIGHT_FORMAT, output.dtype.element_ty) + bias) * weight
    target = output + tl.program_id(1).to(tl.int64) * output_stride0 + rows
    tl.store(target, sum_over_warps(sums), (tc.warp_id() == 0) & (tc.lane_id() % 4 == 0))
