"""The experts of a few tokens in two launches, with no sorting. Each pair reads its expert by itself.

A thread block multiplies 16 rows by one vector on the tensor cores. For the first product those are 8 gate rows and
their partners, for one pair. For the second they are the same 16 rows of all of a token's experts, which it adds up.
A *team* of warps shares a vector, and its members take the *slabs* of 128 bytes along the rows in turn.

Lane 4g + t copies bytes 16t to 16t + 15 of each half of a slab, in rows g and g + 8, into a ring that only it reads.
That is not the order of a fragment, but any order along the depth will do if the vector is in the same one.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from ids import local_expert
from lib.scan import LANES, lanes_max
from moe.activations import Activation, activate, is_gated, w13_row
from moe.formats import is_fp8, operand_type, quantize, scale_pointers

ROWS = 16
SLAB_BYTES = 128
CHUNK_BYTES = 16
SLAB_LANES = SLAB_BYTES // CHUNK_BYTES  # The lanes that stage one slab of a vector.

Expert = namedtuple("Expert", "matrix scales bias")
Plan = namedtuple("Plan", "format team stages")
# A warp's slabs of its vector, and a lane's ring, in shared memory.
Vector = namedtuple("Vector", "values scales")
Stream = namedtuple("Stream", "tensors expert rows chunks scales")


def slab_columns(matrix):
    return SLAB_BYTES // matrix.pointer.dtype.element_ty.itemsize


def turns_of(matrix, plan):
    """The slabs that each warp takes."""
    return triton.cdiv(matrix.shape[2], slab_columns(matrix) * plan.team)


@tc.thread
def slab_of(turn, PLAN: tl.constexpr):
    return turn * PLAN.team + tc.warp_id() % PLAN.team


@tc.thread
def stage_vector(source, wanted, matrix, PLAN: tl.constexpr):
    TURNS: tl.constexpr = turns_of(matrix, PLAN)
    SLAB: tl.constexpr = slab_columns(matrix)
    TYPE: tl.constexpr = operand_type(matrix.pointer.dtype.element_ty)
    values = tc.shared(TYPE, tc.num_warps() * TURNS * SLAB) + tc.warp_id() * (TURNS * SLAB)
    scales = tc.shared(tl.float32, tc.num_warps() * TURNS) + tc.warp_id() * TURNS
    start = tc.lane_id() % SLAB_LANES * (SLAB // SLAB_LANES)
    columns = start + tl.arange(0, SLAB // SLAB_LANES)
    turns = [first + tc.lane_id() // SLAB_LANES for first in range(0, TURNS, LANES // SLAB_LANES)]
    starts = [slab_of(turn, PLAN) * SLAB for turn in turns]
    pieces = [tl.load(source + first + columns, wanted & (first + start < matrix.shape[2])) for first in starts]
    for turn, piece in zip(turns, pieces):
        if is_fp8(PLAN.format):
            wide = piece.to(tl.float32)
            piece, scale = quantize(wide, lanes_max(tl.max(tl.abs(wide)), SLAB_LANES))
            tl.store(scales + turn, scale, (turn < TURNS) & (start == 0))
        tl.store(values + turn * SLAB + columns, piece.to(TYPE), turn < TURNS)
    tc.sync_warp()
    return Vector(values, scales)


@tc.thread
def copy_slab(stream, turn, PLAN: tl.constexpr):
    matrix = stream.tensors.matrix
    SLAB: tl.constexpr = slab_columns(matrix)
    slab = slab_of(turn, PLAN)
    stage = turn % PLAN.stages
    first = matrix.pointer + stream.expert.to(tl.int64) * matrix.strides[0]
    for i in tl.static_range(2):
        for half in tl.static_range(2):
            column = slab * SLAB + half * (SLAB // 2) + tc.lane_id() % 4 * (SLAB // SLAB_LANES)
            place = stream.chunks + (stage * 4 + i * 2 + half) * (LANES * CHUNK_BYTES // 4)
            source = first + stream.rows[i] * matrix.strides[1] + column
            tc.copy_async(place, source, CHUNK_BYTES, column < matrix.shape[2])
        if is_fp8(PLAN.format):
            scale = scale_pointers(stream.tensors.scales, stream.expert, stream.rows[i], slab, PLAN.format)
            tc.copy_async(stream.scales + stage * (2 * LANES) + i, scale, 4, slab * SLAB < matrix.shape[2])


@tc.thread
def start_stream(tensors, expert, rows, PLAN: tl.constexpr):
    """`rows` are this lane's two. Nothing is read for the expert -1."""
    RING_WORDS: tl.constexpr = PLAN.stages * ROWS * SLAB_BYTES // 4
    chunks = tc.shared(tl.uint32, tc.num_warps() * RING_WORDS) + tc.warp_id() * RING_WORDS + tc.lane_id() * 4
    scales = None
    if is_fp8(PLAN.format):
        RING_SCALES: tl.constexpr = PLAN.stages * 2 * LANES
        scales = tc.shared(tl.float32, tc.num_warps() * RING_SCALES) + tc.warp_id() * RING_SCALES + tc.lane_id() * 2
    stream = Stream(tensors, expert, rows, chunks, scales)
    if expert >= 0:
        for turn in tl.static_range(PLAN.stages):
            copy_slab(stream, turn, PLAN)
            tc.copy_commit()
    return stream


@tc.thread
def multiply_slab(stream, vector, turn, PLAN: tl.constexpr):
    """Gives the sums of this lane's two rows. This is where the weights are decoded."""
    STORED: tl.constexpr = stream.tensors.matrix.pointer.dtype.element_ty
    TYPE: tl.constexpr = operand_type(STORED)
    SLAB: tl.constexpr = slab_columns(stream.tensors.matrix)
    stage = turn % PLAN.stages
    sums = tl.zeros([4], tl.float32)
    for half in tl.static_range(2):
        places = [stream.chunks + (stage * 4 + i * 2 + half) * (LANES * CHUNK_BYTES // 4) for i in range(2)]
        chunks = [tc.bitcast(tl.load(place + tl.arange(0, 4)), STORED) for place in places]
        top, bottom = [tc.bitcast(chunk.to(TYPE), tl.uint32) for chunk in chunks]
        start = turn * SLAB + half * (SLAB // 2) + tc.lane_id() % 4 * (SLAB // SLAB_LANES)
        x = tc.bitcast(tl.load(vector.values + start + tl.arange(0, SLAB // SLAB_LANES)), tl.uint32)
        for i in tl.static_range(0, x.shape[0], 2):
            sums = tc.mma(tc.tile([top[i], bottom[i], top[i + 1], bottom[i + 1]]), x[i : i + 2], sums, TYPE)
    if is_fp8(PLAN.format):
        scales = tl.load(stream.scales + stage * (2 * LANES) + tl.arange(0, 2))
        return sums[::2] * tl.load(vector.scales + turn) * scales
    else:
        return sums[::2]


@tc.thread
def finish_stream(stream, vector, PLAN: tl.constexpr):
    """The next launch may start once all copies are under way, so that its own queue behind them."""
    TURNS: tl.constexpr = turns_of(stream.tensors.matrix, PLAN)
    total = tl.zeros([2], tl.float32)
    if stream.expert >= 0:
        for turn in range(TURNS - PLAN.stages):
            tc.copy_wait(PLAN.stages - 1)
            total += multiply_slab(stream, vector, turn, PLAN)
            copy_slab(stream, turn + PLAN.stages, PLAN)
            tc.copy_commit()
        tc.launch_dependents()
        for left in tl.static_range(PLAN.stages, 0, -1):
            tc.copy_wait(left - 1)
            total += multiply_slab(stream, vector, TURNS - left, PLAN)
    return total


@tc.thread
def load_bias(stream):
    bias = stream.tensors.bias
    if bias is None:
        return tl.zeros([2], tl.float32)
    else:
        rows = bias.pointer + stream.expert.to(tl.int64) * bias.strides[0] + stream.rows
        return tl.load(rows, (stream.expert >= 0)).to(tl.float32)


@tc.thread
def sum_over_warps(sums):
    """Is right in the first warp alone."""
    shared = tc.shared(tl.float32, tc.num_warps() * ROWS) + tc.lane_id() // 4 * 2 + tl.arange(0, 2)
    tl.store(shared + tc.warp_id() * ROWS, sums, tc.lane_id() % 4 == 0)
    tc.barrier()
    return tl.sum(tl.load(shared[None, :] + tl.arange(0, tc.num_warps())[:, None] * ROWS), axis=0)


@tc.thread
def up_block(tensors, expert, weight, vector, activations, FUNCTION: tl.constexpr, PLAN: tl.constexpr):
    """`activations` points to the pair's. `weight` is the input's, or None."""
    if expert < 0:
        return
    group = tc.lane_id() // 4
    if is_gated(FUNCTION):
        columns = tl.program_id(0) * (ROWS // 2) + group
        rows = w13_row(columns, tl.arange(0, 2), tensors.matrix.shape[1] // 2, FUNCTION)
    else:
        columns = tl.program_id(0) * ROWS + group + tl.arange(0, 2) * (ROWS // 2)
        rows = columns
    stream = start_stream(tensors, expert, rows, PLAN)
    bias = load_bias(stream)
    sums = sum_over_warps(finish_stream(stream, vector, PLAN))
    if weight is not None:
        sums *= weight
    sums += bias
    values = activate(sums[0], sums[1], FUNCTION) if is_gated(FUNCTION) else activate(sums, sums, FUNCTION)
    tl.store(activations + columns, values, (tc.warp_id() == 0) & (tc.lane_id() % 4 == 0))


@tc.thread
def down_block(tensors, expert, weight, activations, output, PLAN: tl.constexpr):
    """Each team has one of the token's slots, and is given its expert, its weight and its activations."""
    rows = tl.program_id(0) * ROWS + tc.lane_id() // 4 + tl.arange(0, 2) * (ROWS // 2)
    stream = start_stream(tensors, expert, rows, PLAN)
    bias = tl.where(tc.warp_id() % PLAN.team == 0, load_bias(stream), 0.0)
    tc.wait_for_predecessor()
    vector = stage_vector(activations, expert >= 0, tensors.matrix, PLAN)
    sums = finish_stream(stream, vector, PLAN) + bias
    total = sum_over_warps(tl.where(expert >= 0, sums * weight, 0.0))
    tl.store(output + rows, total, (tc.warp_id() == 0) & (tc.lane_id() % 4 == 0))


@tc.thread
def up(
    hidden, hidden_stride0, ids, ids_stride0, weights, weights_stride0, expert_map, map_size, matrix, scales, bias,
    activations, HELD: tl.constexpr, SLOTS: tl.constexpr, INTERMEDIATE: tl.constexpr, WEIGHT_FORMAT: tl.constexpr,
    WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr, LIMIT: tl.constexpr, ALPHA: tl.constexpr,
    BETA: tl.constexpr, LINEAR_BETA: tl.constexpr, STAGES: tl.constexpr,
):
    PLAN: tl.constexpr = Plan(WEIGHT_FORMAT, tc.num_warps(), STAGES)
    FUNCTION: tl.constexpr = Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA)
    pair = tl.program_id(1)
    token = (pair // SLOTS).to(tl.int64)
    given = tl.load(ids + token * ids_stride0 + pair % SLOTS, cache_modifier=".ca")
    weight = tl.load(weights + token * weights_stride0 + pair % SLOTS) if WEIGHT_ON_INPUT else None
    vector = stage_vector(hidden + token * hidden_stride0, True, matrix, PLAN)
    expert = local_expert(given, expert_map, map_size, HELD)
    up_block(Expert(matrix, scales, bias), expert, weight, vector, activations + pair * INTERMEDIATE, FUNCTION, PLAN)


@tc.thread
def down(
    activations, ids, ids_stride0, weights, weights_stride0, expert_map, map_size, matrix, scales, bias, output,
    output_stride0, HELD: tl.constexpr, SLOTS: tl.constexpr, INTERMEDIATE: tl.constexpr, WEIGHT_FORMAT: tl.constexpr,
    WEIGHT_ON_INPUT: tl.constexpr, STAGES: tl.constexpr,
):
    PLAN: tl.constexpr = Plan(WEIGHT_FORMAT, tc.num_warps() // SLOTS, STAGES)
    token = tl.program_id(1).to(tl.int64)
    slot = tc.warp_id() // PLAN.team
    weight = 1.0 if WEIGHT_ON_INPUT else tl.load(weights + token * weights_stride0 + slot, cache_modifier=".ca")
    expert = local_expert(tl.load(ids + token * ids_stride0 + slot), expert_map, map_size, HELD)
    source = activations + (token * SLOTS + slot) * INTERMEDIATE
    down_block(Expert(matrix, scales, bias), expert, weight, source, output + token * output_stride0, PLAN)
