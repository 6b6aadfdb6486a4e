"""Either product of the experts, over (token, expert) pairs that moe_align has sorted into blocks.

The weights are the left operand, so that a block may have as few as 8 pairs. An *item* is one block of pairs times a
few *strips* of 64 rows of its expert's matrix. Resident thread blocks take the items in turn. A producer streams the
strips and gathers the pairs' inputs into a ring, and each consumer multiplies its own strips. A *slab* is 128 bytes
along the depth, and a stage of the ring holds one or more. Whatever the sizes, a sum takes its slabs in order.

A gated product's strip has 8 gate rows, then their 8 partners, and so on, which puts both in one thread's registers.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib import pipeline
from moe.activations import Activation, activate, is_gated, w13_row
from moe.formats import GROUP, is_fp8, scale_pointers

STRIP = 64
RUN = 8  # Gate rows that lie together in a strip.
FULL_REGISTERS = 256  # From this many pairs times strips, a consumer needs the producer's registers.

# `activation` is None for the second product. `slots` pairs share a row of the inputs.
Plan = namedtuple("Plan", "rows depth format activation slots block consumers strips slabs policy")
Sorted = namedtuple("Sorted", "ids experts blocks pairs")
Operands = namedtuple("Operands", "matrix scales inputs input_scales")
Results = namedtuple("Results", "values bias route_weights")


def is_paired(plan):
    return plan.activation is not None and is_gated(plan.activation)


def item_strips(plan):
    return plan.consumers * plan.strips


def parts_of(plan):
    """The items of one block of pairs."""
    return triton.cdiv(plan.rows, item_strips(plan) * STRIP)


def steps_of(plan, matrix):
    return triton.cdiv(plan.depth, plan.slabs * matrix.block_shape[-1])


@triton.jit
def advance(count):
    """Adds 1 behind LLVM's back. It would carry every multiple of the count that it needs, each in a register."""
    return tl.inline_asm_elementwise("add.s32 $0, $1, 1;", "=r,r", [count], tl.int32, True, 1)


@triton.jit
def matrix_rows(places, PLAN: tl.constexpr):
    """The rows at these places of the strips. With 384 gate rows, the places 7, 8 and 16 hold the rows 7, 384 and 8."""
    if is_paired(PLAN):
        column = places // (2 * RUN) * RUN + places % RUN
        return w13_row(column, places // RUN % 2, PLAN.rows // 2, PLAN.activation)
    else:
        return places


@triton.jit
def first_strip(item, PLAN: tl.constexpr):
    PARTS: tl.constexpr = parts_of(PLAN)
    return (item.to(tl.uint32) % PARTS).to(tl.int32) * item_strips(PLAN)


@triton.jit
def expert_of(sorted, item, PLAN: tl.constexpr):
    """Past the last item it is -1. The last block is always empty."""
    return tl.load(sorted.experts + tl.minimum(item // parts_of(PLAN), sorted.blocks - 1), cache_modifier=".cg")


@triton.jit
def pairs_of(sorted, item, PLAN: tl.constexpr):
    block = tl.minimum(item // parts_of(PLAN), sorted.blocks - 1)
    return tl.load(sorted.ids + block * PLAN.block + tl.arange(0, PLAN.block), cache_modifier=".cg")


@triton.jit
def copy_weights(matrix, buffers, stage, full, expert, item, step, PLAN: tl.constexpr):
    first = first_strip(item, PLAN)
    for strip in tl.static_range(item_strips(PLAN)):
        for slab in tl.static_range(PLAN.slabs):
            tile = buffers.matrix.index((stage * PLAN.slabs + slab) * item_strips(PLAN) + strip)
            column = (step * PLAN.slabs + slab) * matrix.block_shape[-1]
            corner = [expert, (first + strip) * (STRIP // RUN // 2), 0, 0, column]
            tc.async_load(tile, matrix, corner, full, PLAN.policy)


@triton.jit
def copy_scales(operands, buffers, buffer, expert, item, slab, rows, PLAN: tl.constexpr):
    """One for each row of the item, and one for each of the inputs' `rows`. A slab of FP8 is one group of columns."""
    ROW_SLABS: tl.constexpr = triton.cdiv(PLAN.depth, GROUP)
    tile = buffers.scales.index(buffer)
    places = first_strip(item, PLAN) * STRIP + tl.arange(0, tile.shape[0])
    scales = scale_pointers(operands.scales, expert, matrix_rows(places, PLAN), slab, PLAN.format)
    tc.async_gather(tile, scales, None, (places < PLAN.rows) & (expert < operands.scales.shape[0]) & (slab < ROW_SLABS))
    input_scales = operands.input_scales + rows.to(tl.int64) * ROW_SLABS + slab
    tc.async_gather(buffers.input_scales.index(buffer), input_scales, None, (rows >= 0) & (slab < ROW_SLABS))


@triton.jit
def copy_early(matrix, sorted, ring, buffers, PLAN: tl.constexpr):
    """Fills the ring with weights, while the launches before this one still make the inputs."""
    STEPS: tl.constexpr = steps_of(PLAN, matrix)
    items = [tl.program_id(0) + turn * tl.num_programs(0) for turn in range(triton.cdiv(ring.stages, STEPS))]
    experts = [expert_of(sorted, item, PLAN) for item in items]
    for turn in tl.static_range(len(items)):
        if experts[turn] >= 0:
            for step in tl.range(min(STEPS, ring.stages - turn * STEPS), loop_unroll_factor=1):
                stage = turn * STEPS + step
                copy_weights(matrix, buffers, stage, ring.full.index(stage), experts[turn], items[turn], step, PLAN)


@triton.jit
def produce(operands, sorted, ring, buffers, PLAN: tl.constexpr):
    SLAB: tl.constexpr = operands.matrix.block_shape[-1]
    EARLY: tl.constexpr = ring.stages if PLAN.activation is None else 0
    row_table = tc.shared(tl.int32, PLAN.block)  # The inputs' rows, which would take too many registers.
    members = tl.arange(0, PLAN.block)
    item = tl.program_id(0)
    expert = expert_of(sorted, item, PLAN)
    pairs = pairs_of(sorted, item, PLAN)
    if EARLY:
        copy_early(operands.matrix, sorted, ring, buffers, PLAN)
        tc.wait_for_predecessor()

    count = 0
    while expert >= 0:
        own_rows = tl.where(pairs < sorted.pairs, pairs // PLAN.slots, -1)
        tl.store(row_table + members, own_rows)
        tl.debug_barrier()
        next_expert = expert_of(sorted, item + tl.num_programs(0), PLAN)
        pairs = pairs_of(sorted, item + tl.num_programs(0), PLAN)
        for step in tl.range(steps_of(PLAN, operands.matrix), loop_unroll_factor=1):
            stage, full = pipeline.acquire(ring, count)
            if count >= EARLY:
                copy_weights(operands.matrix, buffers, stage, full, expert, item, step, PLAN)
            rows = tl.load(row_table + members[:, None])
            for i in tl.static_range(PLAN.slabs):
                slab = step * PLAN.slabs + i
                buffer = stage * PLAN.slabs + i
                if is_fp8(PLAN.format):
                    copy_scales(operands, buffers, buffer, expert, item, slab, own_rows, PLAN)
                columns = slab * SLAB + tl.arange(0, SLAB)[None, :]
                inputs = operands.inputs.pointer + columns + rows.to(tl.int64) * operands.inputs.strides[0]
                barrier = full if i == PLAN.slabs - 1 else None
                tc.async_gather(buffers.inputs.index(buffer), inputs, barrier, (rows >= 0) & (columns < PLAN.depth))
            full.arrive()
            count = advance(count)
        item += tl.num_programs(0)
        expert = next_expert


@triton.jit
def multiply(total, buffers, stage, strip: tl.constexpr, PLAN: tl.constexpr):
    """Adds one stage of a strip to its sums. This is where the weights are decoded."""
    slabs = [stage * PLAN.slabs + slab for slab in range(PLAN.slabs)]
    tiles = [(buffers.matrix.index(slab * item_strips(PLAN) + strip), buffers.inputs.index(slab).T) for slab in slabs]
    if is_fp8(PLAN.format):
        parts = [tc.async_dot(weights, inputs) for weights, inputs in tiles]
        for i in tl.static_range(PLAN.slabs):
            part = tc.wait_dot(parts[i], pending=PLAN.slabs - 1 - i)
            scales = tl.load(buffers.scales.index(slabs[i]).address + strip * STRIP + tl.arange(0, STRIP)[:, None])
            input_scales = tl.load(buffers.input_scales.index(slabs[i]).address + tl.arange(0, PLAN.block)[None, :])
            total = tl.fma(part * input_scales, scales, total)
        return total
    else:
        for weights, inputs in tiles:
            total = tc.async_dot(weights, inputs, total)
        return tc.wait_dot(total)


@triton.jit
def finish(sums, results, expert, pairs, real, strip, PLAN: tl.constexpr):
    """Stores a strip's sums, or their activations, in the rows of their pairs."""
    places = strip * STRIP + tl.arange(0, STRIP)
    if results.route_weights is not None:
        weights = results.route_weights.pointer + (pairs // PLAN.slots).to(tl.int64) * results.route_weights.strides[0]
        sums *= tl.load(weights + pairs % PLAN.slots, real)[None, :]
    if results.bias is not None:
        bias = results.bias.pointer + expert.to(tl.int64) * results.bias.strides[0] + matrix_rows(places, PLAN)
        sums += tl.load(bias, (places < PLAN.rows) & (expert < results.bias.shape[0])).to(tl.float32)[:, None]
    if is_paired(PLAN):
        gate, up = tl.split(tl.permute(tl.reshape(sums, [STRIP // RUN // 2, 2, RUN, PLAN.block]), [0, 2, 3, 1]))
        sums = tl.reshape(activate(gate, up, PLAN.activation), [STRIP // 2, PLAN.block])
    elif PLAN.activation is not None:
        sums = activate(sums, sums, PLAN.activation)
    WIDTH: tl.constexpr = PLAN.rows * sums.shape[0] // STRIP
    columns = strip * sums.shape[0] + tl.arange(0, sums.shape[0])[None, :]
    rows = results.values + pairs.to(tl.int64)[:, None] * WIDTH
    tl.store(rows + columns, sums.T.to(results.values.dtype.element_ty), real[:, None] & (columns < WIDTH))


@triton.jit
def consume(results, sorted, ring, buffers, strips: tl.constexpr, STEPS: tl.constexpr, PLAN: tl.constexpr):
    item = tl.program_id(0)
    expert = expert_of(sorted, item, PLAN)
    count = 0
    while expert >= 0:
        pairs = pairs_of(sorted, item, PLAN)
        next_expert = expert_of(sorted, item + tl.num_programs(0), PLAN)
        totals = [tl.zeros([STRIP, PLAN.block], tl.float32) for _ in strips]
        for _ in tl.range(STEPS, loop_unroll_factor=1):
            for i in tl.static_range(len(strips)):
                # A wait for each strip also keeps ptxas from starting it early, in registers that it does not have.
                totals[i] = multiply(totals[i], buffers, pipeline.wait(ring, count), strips[i], PLAN)
            pipeline.release(ring, count)
            count = advance(count)
        for i in tl.static_range(len(strips)):
            strip = first_strip(item, PLAN) + strips[i]
            finish(totals[i], results, expert, pairs, pairs < sorted.pairs, strip, PLAN)
        item += tl.num_programs(0)
        expert = next_expert


@triton.jit
def run(operands, results, sorted, STAGES: tl.constexpr, PLAN: tl.constexpr):
    SLAB: tl.constexpr = operands.matrix.block_shape[-1]
    SLABS: tl.constexpr = STAGES * PLAN.slabs
    ITEM_ROWS: tl.constexpr = triton.next_power_of_2(item_strips(PLAN) * STRIP)
    buffers = Operands(
        matrix=tc.shared_tiles(operands.matrix.dtype, [STRIP, SLAB], SLABS * item_strips(PLAN)),
        inputs=tc.shared_tiles(operands.matrix.dtype, [PLAN.block, SLAB], SLABS),
        scales=tc.shared_tiles(tl.float32, [ITEM_ROWS], SLABS) if is_fp8(PLAN.format) else None,
        input_scales=tc.shared_tiles(tl.float32, [PLAN.block], SLABS) if is_fp8(PLAN.format) else None,
    )
    ring = pipeline.make(STAGES, PLAN.consumers)
    # The sorted pairs are complete once the first product's wait has ended, so the second may read them at once.
    if PLAN.activation is not None:
        tc.wait_for_predecessor()
    tc.launch_dependents()

    CROWDED: tl.constexpr = PLAN.block * PLAN.strips >= FULL_REGISTERS and PLAN.consumers == 2
    STEPS: tl.constexpr = steps_of(PLAN, operands.matrix)
    shares: tl.constexpr = [tuple(range(i * PLAN.strips, (i + 1) * PLAN.strips)) for i in range(PLAN.consumers)]
    consumers = [
        tc.partition(consume, (results, sorted, ring, buffers, own, STEPS, PLAN), registers=224 if CROWDED else None)
        for own in shares
    ]
    producer = tc.partition(produce, (operands, sorted, ring, buffers, PLAN), registers=56 if CROWDED else None)
    tc.warp_specialize([*consumers, producer])


@triton.jit
def up(
    matrix, scales, bias, tokens_given, token_codes, input_scales, route_weights, activations, sorted_ids, expert_ids,
    blocks, pairs, W13_ROWS: tl.constexpr, WIDTH: tl.constexpr, WEIGHT_FORMAT: tl.constexpr, SLOTS: tl.constexpr,
    WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr, LIMIT: tl.constexpr, ALPHA: tl.constexpr,
    BETA: tl.constexpr, LINEAR_BETA: tl.constexpr, BLOCK: tl.constexpr, STRIPS: tl.constexpr, SLABS: tl.constexpr,
    STAGES: tl.constexpr, POLICY: tl.constexpr,
):
    FUNCTION: tl.constexpr = Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA)
    CONSUMERS: tl.constexpr = tc.num_warps() // 4 - 1
    PLAN: tl.constexpr = Plan(W13_ROWS, WIDTH, WEIGHT_FORMAT, FUNCTION, SLOTS, BLOCK, CONSUMERS, STRIPS, SLABS, POLICY)
    inputs = token_codes if is_fp8(WEIGHT_FORMAT) else tokens_given
    results = Results(activations, bias, route_weights if WEIGHT_ON_INPUT else None)
    sorted = Sorted(sorted_ids, expert_ids, blocks.to(tl.int32), pairs.to(tl.int32))
    run(Operands(matrix, scales, inputs, input_scales), results, sorted, STAGES, PLAN)


@triton.jit
def down(
    matrix, scales, bias, activations, activation_codes, input_scales, results, sorted_ids, expert_ids, blocks, pairs,
    WIDTH: tl.constexpr, INTERMEDIATE: tl.constexpr, WEIGHT_FORMAT: tl.constexpr, BLOCK: tl.constexpr,
    STRIPS: tl.constexpr, SLABS: tl.constexpr, STAGES: tl.constexpr, POLICY: tl.constexpr,
):
    CONSUMERS: tl.constexpr = tc.num_warps() // 4 - 1
    PLAN: tl.constexpr = Plan(WIDTH, INTERMEDIATE, WEIGHT_FORMAT, None, 1, BLOCK, CONSUMERS, STRIPS, SLABS, POLICY)
    inputs = activation_codes if is_fp8(WEIGHT_FORMAT) else activations
    sorted = Sorted(sorted_ids, expert_ids, blocks.to(tl.int32), pairs.to(tl.int32))
    run(Operands(matrix, scales, inputs, input_scales), Results(results, bias, None), sorted, STAGES, PLAN)
