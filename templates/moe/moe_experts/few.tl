"""The experts of a few tokens, with both products in one launch and no sorting. Each pair reads its expert by itself.

A block takes one strip of w13 for one pair, which gives it a few activations. It multiplies those by their columns of
w2, so no block waits for another. A second launch adds up the blocks' terms.

wgmma has at least 8 columns, and there is one vector. So column j holds slab j of each 8 slabs of the vector, and of a
product with that slab of the weights only column j counts.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from ids import local_expert
from moe.activations import Activation
from moe.formats import GROUP, is_fp8, quantize, scale_pointers, start_product
from strips import RUN, SPAN, Strips, activate_strip, matrix_rows, row_terms, strip_corner

COLUMNS = 8
REMAINDER_SCALE = 16.0  # What e4m3 leaves of a value is at most a sixteenth of it.

Expert = namedtuple("Expert", "matrix scales bias")
# A stage of the first product has `slabs` slabs, and one of the second has `rows` rows.
Plan = namedtuple("Plan", "strips format width slabs up_stages rows down_stages")
Ring = namedtuple("Ring", "tiles full stages steps")


@triton.jit
def load_vector(source, matrix, PLAN: tl.constexpr):
    """Gives the token as [slabs, columns]."""
    SLAB: tl.constexpr = matrix.block_shape[-1]
    SLABS: tl.constexpr = max(triton.next_power_of_2(triton.cdiv(PLAN.width, SLAB)), COLUMNS)
    columns = tl.arange(0, SLABS)[:, None] * SLAB + tl.arange(0, SLAB)[None, :]
    return tl.load(source + columns, columns < PLAN.width, cache_modifier=".cg")


@triton.jit
def stage_vector(values, PLAN: tl.constexpr):
    """Gives the token in shared tiles of 8 slabs, and the slabs' scales."""
    scales = None
    if is_fp8(PLAN.format):
        wide = values.to(tl.float32)
        values, scales = quantize(wide, tl.max(tl.abs(wide), axis=1, keep_dims=True))
    tiles = tc.shared_tiles(values.dtype, [COLUMNS, values.shape[1]], values.shape[0] // COLUMNS)
    tiles.first._replace(shape=values.shape, _panel_rows=values.shape[0]).store(values)  # They lie as one tile would.
    return tiles, scales


@triton.jit
def copy_up(ring, matrix, expert, step, PLAN: tl.constexpr):
    stage = step % ring.stages
    for i in tl.static_range(PLAN.slabs):
        corner = strip_corner(expert, tl.program_id(0) * SPAN, (step * PLAN.slabs + i) * matrix.block_shape[-1])
        tc.async_load(ring.tiles.index(stage * PLAN.slabs + i), matrix, corner, ring.full.index(stage), "evict_first")
    ring.full.index(stage).arrive()


@triton.jit
def copy_down(ring, matrix, expert, step, PLAN: tl.constexpr):
    BOX_ROWS: tl.constexpr = matrix.block_shape[1]
    stage = step % ring.stages
    for first in tl.static_range(0, PLAN.rows, BOX_ROWS):
        corner = [expert, step * PLAN.rows + first, tl.program_id(0) * matrix.block_shape[2]]
        tc.async_load(ring.tiles.index(stage).slice(first, BOX_ROWS), matrix, corner, ring.full.index(stage))
    ring.full.index(stage).arrive()


@triton.jit
def wait(ring, step):
    ring.full.index(step % ring.stages).wait(step // ring.stages)
    return step % ring.stages


@triton.jit
def up_factors(tensors, expert, vector_scales, PLAN: tl.constexpr):
    """Leaves what scales each slab's product in shared memory, as [slab, half of the strip]."""
    slabs = tl.arange(0, vector_scales.shape[0])[:, None]
    halves = tl.arange(0, 2)[None, :]
    factors = tl.broadcast_to(vector_scales, [vector_scales.shape[0], 2])
    if PLAN.format == "fp8_block":
        rows = matrix_rows(tl.program_id(0) * SPAN + halves * RUN, PLAN.strips)
        factors *= tl.load(scale_pointers(tensors.scales, expert, rows, slabs, PLAN.format), slabs * GROUP < PLAN.width)
    table = tc.shared(tl.float32, 2 * vector_scales.shape[0])
    tl.store(table + slabs * 2 + halves, factors)
    return table


@triton.jit
def down_factors(tensors, expert, PLAN: tl.constexpr):
    """Leaves the scales of the block's columns of w2 in shared memory. Gives them, and the rows that share one."""
    SHARING: tl.constexpr = GROUP if PLAN.format == "fp8_block" else 1
    places = tl.arange(0, triton.next_power_of_2(triton.cdiv(max(PLAN.width, PLAN.rows), SHARING)))
    group = tl.program_id(0) * tensors.matrix.block_shape[2] // GROUP
    scales = scale_pointers(tensors.scales, expert, places * SHARING, group, PLAN.format)
    table = tc.shared(tl.float32, places.shape[0])
    tl.store(table + places, tl.load(scales, places * SHARING < PLAN.width))
    return table, SHARING


@triton.jit
def multiply_up(total, ring, vector, factors, step, PLAN: tl.constexpr):
    stage = wait(ring, step)
    first = step * PLAN.slabs
    x = vector.index(first // COLUMNS)
    parts = [start_product(ring.tiles.index(stage * PLAN.slabs + i), x) for i in range(PLAN.slabs)]
    slabs = first // COLUMNS * COLUMNS + tl.arange(0, COLUMNS)[None, :]
    factor = 1.0
    if is_fp8(PLAN.format):
        factor = tl.load(factors + slabs * 2 + tl.arange(0, SPAN)[:, None] // RUN % 2)
    for i in tl.static_range(PLAN.slabs):
        part = tc.wait_dot(parts[i], pending=PLAN.slabs - 1 - i)
        total = tl.where(slabs == first + i, tl.fma(part, factor, total), total)
    return total


@triton.jit
def stage_activations(values, DTYPE: tl.constexpr, PLAN: tl.constexpr):
    """Gives the right operand of the second product, and the factors of each two of its columns.

    In FP8 there is room for a second column, with what the first leaves of each activation."""
    tile = tc.shared_tile(DTYPE, [COLUMNS, values.shape[0]])
    is_second = tl.arange(0, COLUMNS)[:, None] % 2 == 1
    if is_fp8(PLAN.format):
        codes, scale = quantize(values, tl.max(tl.abs(values)))
        remainder = (values / scale - codes.to(tl.float32)) * REMAINDER_SCALE
        tile.store(tl.where(is_second, remainder[None, :], codes.to(tl.float32)[None, :]))
        return tile, tl.where(tl.arange(0, 2) == 0, scale, scale / REMAINDER_SCALE)
    else:
        tile.store(tl.where(is_second, 0.0, values[None, :]))
        return tile, tl.full([2], 1.0, tl.float32)


@triton.jit
def make_rings(w13, w2, PLAN: tl.constexpr):
    SLAB: tl.constexpr = w13.block_shape[-1]
    UP_STEPS: tl.constexpr = triton.cdiv(PLAN.width, SLAB * PLAN.slabs)
    DOWN_STEPS: tl.constexpr = triton.cdiv(PLAN.width, PLAN.rows)
    UP_STAGES: tl.constexpr = min(PLAN.up_stages, UP_STEPS)
    DOWN_STAGES: tl.constexpr = min(PLAN.down_stages, DOWN_STEPS)
    up_tiles = tc.shared_tiles(w13.dtype, [SPAN, SLAB], UP_STAGES * PLAN.slabs)
    down_tiles = tc.shared_tiles(w2.dtype, [PLAN.rows, w2.block_shape[2]], DOWN_STAGES)
    return (
        Ring(up_tiles, tc.mbarriers(UP_STAGES), UP_STAGES, UP_STEPS),
        Ring(down_tiles, tc.mbarriers(DOWN_STAGES), DOWN_STAGES, DOWN_STEPS),
    )


@triton.jit
def start_copies(w13, rings, expert, PLAN: tl.constexpr):
    if expert >= 0:
        for step in tl.range(rings[0].stages, loop_unroll_factor=1):
            copy_up(rings[0], w13, expert, step, PLAN)


@triton.jit
def pair_block(w13, w2, rings, vector, expert, weight, all_terms, WEIGHT_ON_INPUT: tl.constexpr, PLAN: tl.constexpr):
    """Follows `start_copies`, and writes the block's row of `all_terms`. The expert -1 gives zeros."""
    up_ring, down_ring = rings
    terms = all_terms + (tl.program_id(1) * tl.num_programs(0) + tl.program_id(0)).to(tl.int64) * PLAN.width
    if expert < 0:
        for first in range(0, PLAN.width, PLAN.rows):
            rows = first + tl.arange(0, PLAN.rows)
            tl.store(terms + rows, 0.0, rows < PLAN.width)
        return

    row_scales, bias = row_terms(w13, expert, tl.program_id(0) * SPAN + tl.arange(0, SPAN), PLAN.format, PLAN.strips)
    factors = None
    if is_fp8(PLAN.format):
        down_table, sharing = down_factors(w2, expert, PLAN)
        factors = up_factors(w13, expert, vector[1], PLAN)
    total = tl.zeros([SPAN, COLUMNS], tl.float32)
    for step in tl.range(up_ring.steps, loop_unroll_factor=1):
        if step == up_ring.steps - up_ring.stages:
            for early in tl.range(down_ring.stages, loop_unroll_factor=1):
                copy_down(down_ring, w2.matrix, expert, early, PLAN)
        total = multiply_up(total, up_ring, vector[0], factors, step, PLAN)
        if step + up_ring.stages < up_ring.steps:
            tl.debug_barrier()
            copy_up(up_ring, w13.matrix, expert, step + up_ring.stages, PLAN)

    sums = tl.sum(total, axis=1)
    if row_scales is not None:
        sums *= row_scales
    if WEIGHT_ON_INPUT:
        sums *= weight
    if bias is not None:
        sums += bias.to(tl.float32)
    activations = activate_strip(sums[:, None], PLAN.strips)
    x, column_factors = stage_activations(tl.reshape(activations, [activations.shape[0]]), w2.matrix.dtype, PLAN)

    for step in tl.range(down_ring.steps, loop_unroll_factor=1):
        product = tc.wait_dot(start_product(down_ring.tiles.index(wait(down_ring, step)), x))
        if step + down_ring.stages < down_ring.steps:
            tl.debug_barrier()
            copy_down(down_ring, w2.matrix, expert, step + down_ring.stages, PLAN)
        # Each two columns give the same sum, in another lane, and the first is stored.
        copies = tl.sum(tl.reshape(product, [PLAN.rows, COLUMNS // 2, 2]) * column_factors[None, None, :], axis=2)
        rows = step * PLAN.rows + tl.arange(0, PLAN.rows)[:, None]
        if is_fp8(PLAN.format):
            copies *= tl.load(down_table + rows // sharing)
        if w2.bias is not None:
            biases = w2.bias.pointer + expert.to(tl.int64) * w2.bias.strides[0] + rows
            copies += tl.load(biases, (rows < PLAN.width) & (tl.program_id(0) == 0)).to(tl.float32)
        if not WEIGHT_ON_INPUT:
            copies *= weight
        copy = tl.arange(0, COLUMNS // 2)[None, :]
        tl.store(terms + rows + 0 * copy, copies, (rows < PLAN.width) & (copy == 0))


@triton.jit
def products(
    hidden, hidden_stride0, ids, ids_stride0, weights, weights_stride0, expert_map, map_size, up_matrix, up_scales,
    up_bias, down_matrix, down_scales, down_bias, terms, HELD: tl.constexpr, SLOTS: tl.constexpr, WIDTH: tl.constexpr,
    W13_ROWS: tl.constexpr, WEIGHT_FORMAT: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr,
    LIMIT: tl.constexpr, ALPHA: tl.constexpr, BETA: tl.constexpr, LINEAR_BETA: tl.constexpr, SLABS: tl.constexpr,
    UP_STAGES: tl.constexpr, ROWS: tl.constexpr, DOWN_STAGES: tl.constexpr,
):
    STRIPS: tl.constexpr = Strips(W13_ROWS, Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA))
    PLAN: tl.constexpr = Plan(STRIPS, WEIGHT_FORMAT, WIDTH, SLABS, UP_STAGES, ROWS, DOWN_STAGES)
    rings = make_rings(up_matrix, down_matrix, PLAN)
    tc.wait_for_predecessor()
    tc.launch_dependents()
    token = (tl.program_id(1) // SLOTS).to(tl.int64)
    slot = tl.program_id(1) % SLOTS
    given = tl.load(ids + token * ids_stride0 + slot, cache_modifier=".ca")
    weight = tl.load(weights + token * weights_stride0 + slot, cache_modifier=".ca")
    values = load_vector(hidden + token * hidden_stride0, up_matrix, PLAN)
    expert = local_expert(given, expert_map, map_size, HELD)
    start_copies(up_matrix, rings, expert, PLAN)
    vector = stage_vector(values, PLAN)
    w13 = Expert(up_matrix, up_scales, up_bias)
    w2 = Expert(down_matrix, down_scales, down_bias)
    pair_block(w13, w2, rings, vector, expert, weight, terms, WEIGHT_ON_INPUT, PLAN)


@triton.jit
def add_terms(terms, output, output_stride0, WIDTH: tl.constexpr, TERMS: tl.constexpr):
    """A block takes 32 columns of a token."""
    AT_ONCE: tl.constexpr = min(triton.next_power_of_2(TERMS), 256)
    tc.launch_dependents()
    token = tl.program_id(1).to(tl.int64)
    columns = tl.program_id(0) * 32 + tl.arange(0, 32)
    total = tl.zeros([AT_ONCE, 32], tl.float32)
    for first in range(0, TERMS, AT_ONCE):
        rows = first + tl.arange(0, AT_ONCE)[:, None]
        total += tl.load(terms + (token * TERMS + rows) * WIDTH + columns[None, :], rows < TERMS)
    tl.store(output + token * output_stride0 + columns, tl.sum(total, axis=0))
