"""Either product of the experts, over (token, expert) pairs that moe_align has sorted into blocks.

An *item* is one block of pairs times a few strips of its expert's matrix. A resident thread block takes one item after
another. A producer streams the item's strips and gathers its pairs' inputs into a ring, and consumers multiply them.
Whatever the sizes, a sum takes its slabs in order, so its bits are the same.

Some multiprocessors get much more of the memory's bandwidth than others. So where memory is the limit, thread blocks
draw tickets for their items. Where the tensor cores are, fixed turns spare that wait.

The weights are the left operand, which lets a block have as few as 8 pairs. Strips of 128 rows are the right operand:
a thread then holds the sums of only two pairs, and needs only their FP8 scales.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib import pipeline
from moe.activations import Activation
from moe.formats import GROUP, is_four_bit, is_fp8, scale_pointers, start_product
from moe.four_bit import in_operand_order
from moe.moe_experts.sorted.decoded import copy_windows, multiply_decoded, window_stride
from moe.moe_experts.strips import RUN, SPAN, Strips, activate_strip, is_paired, matrix_rows, row_terms, strip_corner

MOST_SCALES = 8  # Of an item's weights in one slab.
CROWDED_SUMS = 128 * 256  # With so many in an item, the consumers need the producer's registers.

# `slots` pairs share a row of the inputs. Each consumer has `strips` strips of `height` rows, and a stage has `slabs`
# of `slab` columns.
Plan = namedtuple(
    "Plan", "order depth format group_size slots block height consumers strips slab slabs policy tickets by_warps"
)
Sorted = namedtuple("Sorted", "ids experts blocks pairs tickets")
Operands = namedtuple("Operands", "matrix scales inputs input_scales")
# An item's first stage has a header: its pairs, and then its expert and its first strip. The expert -1 ends the stream.
Buffers = namedtuple("Buffers", "matrix scales inputs input_scales headers")
Results = namedtuple("Results", "values scales bias route_weights")


def is_second(plan):
    return plan.order.activation is None


def is_tall(plan):
    return plan.height > SPAN


def shares_of(plan):
    """The consumers that share out a block's pairs."""
    return plan.block // SPAN if is_tall(plan) else 1


def item_strips(plan):
    return plan.consumers // shares_of(plan) * plan.strips


def block_items(plan):
    return triton.cdiv(plan.order.rows, item_strips(plan) * plan.height)


def steps_of(plan):
    return triton.cdiv(plan.depth, plan.slabs * plan.slab)


@triton.jit
def advance(count):
    """Adds 1 behind LLVM's back. It would carry every multiple of the count that it needs, each in a register."""
    return tl.inline_asm_elementwise("add.s32 $0, $1, 1;", "=r,r", [count], tl.int32, True, 1)


@triton.jit
def look_up(sorted, item, PLAN: tl.constexpr):
    """An item's expert, pairs and first strip. The last block is always empty, and has the expert -1."""
    ITEMS: tl.constexpr = block_items(PLAN)
    block = tl.minimum((item.to(tl.uint32) // ITEMS).to(tl.int32), sorted.blocks - 1)
    expert = tl.load(sorted.experts + block, cache_modifier=".cg")
    pairs = tl.load(sorted.ids + block * PLAN.block + tl.arange(0, PLAN.block), cache_modifier=".cg")
    return expert, pairs, (item.to(tl.uint32) % ITEMS).to(tl.int32) * item_strips(PLAN)


@triton.jit
def item_of(sorted, turn, FIXED_TURNS: tl.constexpr):
    """The items of a thread block's first turns are fixed. Each later one takes a ticket."""
    if turn < FIXED_TURNS:
        return turn * tl.num_programs(0) + tl.program_id(0)
    return FIXED_TURNS * tl.num_programs(0) + tl.atomic_add(sorted.tickets, 1, sem="relaxed")


@triton.jit
def copy_weights(operands, buffers, stage, full, expert, first_strip, step, PLAN: tl.constexpr):
    for strip in tl.static_range(item_strips(PLAN)):
        for slab in tl.static_range(PLAN.slabs):
            tile = buffers.matrix.index((stage * PLAN.slabs + slab) * item_strips(PLAN) + strip)
            column = (step * PLAN.slabs + slab) * operands.matrix.block_shape[-1]
            corner = strip_corner(expert, (first_strip + strip) * PLAN.height, column)
            tc.async_load(tile, operands.matrix, corner, full, PLAN.policy)
    if is_four_bit(PLAN.format):
        for strip in tl.static_range(item_strips(PLAN)):
            windows = buffers.scales.index(stage * item_strips(PLAN) + strip)
            copy_windows(operands.scales, windows, expert, (first_strip + strip) * SPAN, step, PLAN)


@triton.jit
def copy_scales(operands, buffers, buffer, expert, first_strip, slab, rows, PLAN: tl.constexpr):
    """A slab of FP8 is one group of columns. Each of the inputs' `rows` has a scale, and each span of weights two."""
    GROUPS: tl.constexpr = triton.cdiv(PLAN.depth, GROUP)
    if PLAN.format == "fp8_block":
        halves = tl.arange(0, MOST_SCALES)
        offsets = halves // 2 * SPAN + halves % 2 * RUN
        places = first_strip * PLAN.height + offsets
        exists = (offsets < item_strips(PLAN) * PLAN.height) & (places < PLAN.order.rows) & (slab < GROUPS)
        scales = scale_pointers(operands.scales, expert, matrix_rows(places, PLAN.order), slab, PLAN.format)
        tc.async_gather(buffers.scales.index(buffer), scales, None, exists & (expert < operands.scales.shape[0]))
    input_scales = operands.input_scales + rows.to(tl.int64) * GROUPS + slab
    tc.async_gather(buffers.input_scales.index(buffer), input_scales, None, (rows >= 0) & (slab < GROUPS))


@triton.jit
def copy_inputs(operands, buffers, stage, full, expert, first_strip, step, rows, row_table, PLAN: tl.constexpr):
    """`row_table` has the same `rows` in shared memory. Their addresses would take too many registers."""
    listed = tl.load(row_table + tl.arange(0, PLAN.block)[:, None])
    for i in tl.static_range(PLAN.slabs):
        slab = step * PLAN.slabs + i
        buffer = stage * PLAN.slabs + i
        if is_fp8(PLAN.format):
            copy_scales(operands, buffers, buffer, expert, first_strip, slab, rows, PLAN)
        columns = slab * PLAN.slab + tl.arange(0, PLAN.slab)[None, :]
        inputs = operands.inputs.pointer + columns + listed.to(tl.int64) * operands.inputs.strides[0]
        barrier = full if i == PLAN.slabs - 1 else None
        tc.async_gather(buffers.inputs.index(buffer), inputs, barrier, (listed >= 0) & (columns < PLAN.depth))


@triton.jit
def copy_early(operands, sorted, ring, buffers, TURNS: tl.constexpr, PLAN: tl.constexpr):
    """Fills the ring with weights, while the launches before this one still make the inputs."""
    STEPS: tl.constexpr = steps_of(PLAN)
    items = [look_up(sorted, item_of(sorted, turn, TURNS), PLAN) for turn in range(TURNS)]
    for turn in tl.static_range(TURNS):
        expert, _, first_strip = items[turn]
        if expert >= 0:
            for step in tl.range(min(STEPS, ring.stages - turn * STEPS), loop_unroll_factor=1):
                stage = turn * STEPS + step
                copy_weights(operands, buffers, stage, ring.full.index(stage), expert, first_strip, step, PLAN)


@triton.jit
def produce(operands, sorted, ring, buffers, PLAN: tl.constexpr):
    """The second product's items are short, so it draws each ticket one turn early."""
    STEPS: tl.constexpr = steps_of(PLAN)
    EARLY_STEPS: tl.constexpr = ring.stages if is_second(PLAN) else 0
    FIXED_TURNS: tl.constexpr = max(triton.cdiv(EARLY_STEPS, STEPS), 1)
    row_table = tc.shared(tl.int32, PLAN.block)
    members = tl.arange(0, PLAN.block)
    upcoming = look_up(sorted, tl.program_id(0), PLAN)
    if is_second(PLAN):
        copy_early(operands, sorted, ring, buffers, FIXED_TURNS, PLAN)
        tc.wait_for_predecessor()

    turn = 1
    count = 0
    item = item_of(sorted, turn, FIXED_TURNS) if PLAN.tickets and is_second(PLAN) else 0
    while True:
        expert, pairs, first_strip = upcoming
        header = buffers.headers + pipeline.acquire(ring, count)[0] * (PLAN.block + 2)
        tl.store(header + PLAN.block + tl.arange(0, 2), tl.where(tl.arange(0, 2) == 0, expert, first_strip))
        if expert < 0:
            break
        rows = tl.where(pairs < sorted.pairs, pairs // PLAN.slots, -1)
        tl.store(header + members, pairs)
        tl.store(row_table + members, rows)
        if not PLAN.tickets:
            upcoming = look_up(sorted, turn * tl.num_programs(0) + tl.program_id(0), PLAN)
        for step in tl.range(STEPS, loop_unroll_factor=1):
            stage, full = pipeline.acquire(ring, count)
            if count >= EARLY_STEPS:
                copy_weights(operands, buffers, stage, full, expert, first_strip, step, PLAN)
            copy_inputs(operands, buffers, stage, full, expert, first_strip, step, rows, row_table, PLAN)
            full.arrive()
            count = advance(count)
        if PLAN.tickets and is_second(PLAN):
            upcoming = look_up(sorted, item, PLAN)
            item = item_of(sorted, turn + 1, FIXED_TURNS)
        elif PLAN.tickets:
            upcoming = look_up(sorted, item_of(sorted, turn, FIXED_TURNS), PLAN)
        turn += 1
    pipeline.acquire(ring, count)[1].arrive()


@triton.jit
def multiply(total, buffers, stage, strip: tl.constexpr, first_pair: tl.constexpr, PLAN: tl.constexpr):
    """Adds one stage of a strip to its sums, which are [places, pairs]."""
    slabs = [stage * PLAN.slabs + slab for slab in range(PLAN.slabs)]
    weights = [buffers.matrix.index(slab * item_strips(PLAN) + strip) for slab in slabs]
    inputs = [buffers.inputs.index(slab).slice(first_pair, total.shape[1]) for slab in slabs]
    if is_fp8(PLAN.format):
        parts = [start_product(w, x, None, is_tall(PLAN)) for w, x in zip(weights, inputs)]
        pairs = first_pair + tl.arange(0, total.shape[1])[None, :]
        factors = [tl.load(buffers.input_scales.index(slab).address + pairs) for slab in slabs]
        if PLAN.format == "fp8_block":
            places = strip * PLAN.height + tl.arange(0, PLAN.height)[:, None]
            halves = places // SPAN * 2 + (places // RUN % 2 if is_paired(PLAN.order) else 0)
            factors = [f * tl.load(buffers.scales.index(slab).address + halves) for f, slab in zip(factors, slabs)]
        for i in tl.static_range(PLAN.slabs):
            part = tc.wait_dot(parts[i], pending=PLAN.slabs - 1 - i)
            total = tl.fma(part.T if is_tall(PLAN) else part, factors[i], total)
        return total
    else:
        for w, x in zip(weights, inputs):
            total = start_product(w, x, total)
        return tc.wait_dot(total)


@triton.jit
def finish(sums, scales, bias, results, pairs, real, strip, PLAN: tl.constexpr):
    """Stores a strip's sums, or their activations, in the rows of their pairs."""
    if scales is not None:
        sums *= scales
    if results.route_weights is not None:
        weights = results.route_weights.pointer + (pairs // PLAN.slots).to(tl.int64) * results.route_weights.strides[0]
        sums *= tl.load(weights + pairs % PLAN.slots, real)[None, :]
    if bias is not None:
        sums += bias.to(tl.float32)
    values = activate_strip(sums, PLAN.order).to(results.values.dtype.element_ty)
    WIDTH: tl.constexpr = PLAN.order.rows * values.shape[0] // PLAN.height
    columns = strip * values.shape[0] + tl.arange(0, values.shape[0])[None, :]
    rows = results.values + pairs.to(tl.int64)[:, None] * WIDTH
    reorders: tl.constexpr = is_four_bit(PLAN.format) and not is_second(PLAN)
    tl.store(rows + columns, in_operand_order(values.T) if reorders else values.T, real[:, None] & (columns < WIDTH))


@triton.jit
def consume(results, pair_count, ring, buffers, NUMBER: tl.constexpr, STEPS: tl.constexpr, PLAN: tl.constexpr):
    PAIRS: tl.constexpr = PLAN.block // shares_of(PLAN)
    FIRST_PAIR: tl.constexpr = NUMBER % shares_of(PLAN) * PAIRS
    STRIPS: tl.constexpr = [NUMBER // shares_of(PLAN) * PLAN.strips + i for i in range(PLAN.strips)]
    count = 0
    while True:
        header = buffers.headers + pipeline.wait(ring, count) * (PLAN.block + 2)
        expert = tl.load(header + PLAN.block)
        if expert < 0:
            break
        first_strip = tl.load(header + PLAN.block + 1)
        pairs = tl.load(header + FIRST_PAIR + tl.arange(0, PAIRS))
        places = [(first_strip + strip) * PLAN.height + tl.arange(0, PLAN.height)[:, None] for strip in STRIPS]
        terms = [row_terms(results, expert, own, PLAN.format, PLAN.order) for own in places]
        totals = [tl.zeros([PLAN.height, PAIRS], tl.float32) for _ in STRIPS]
        for _ in tl.range(STEPS, loop_unroll_factor=1):
            for i in tl.static_range(PLAN.strips):
                # A wait for each strip also keeps ptxas from starting it early, in registers that it does not have.
                totals[i] = multiply(totals[i], buffers, pipeline.wait(ring, count), STRIPS[i], FIRST_PAIR, PLAN)
            pipeline.release(ring, count)
            count = advance(count)
        for i in tl.static_range(PLAN.strips):
            finish(totals[i], *terms[i], results, pairs, pairs < pair_count, first_strip + STRIPS[i], PLAN)


@triton.jit
def take_four_bit_item(common, header, count, STRIPS: tl.constexpr, RUNS: tl.constexpr, PLAN: tl.constexpr):
    """Multiplies the block's first pairs, in runs of these lengths. Gives the count of steps after the item."""
    results, pair_count, ring, buffers = common
    expert = tl.load(header + PLAN.block)
    strips = [tl.load(header + PLAN.block + 1) + strip for strip in STRIPS]
    pairs = [tl.load(header + first + tl.arange(0, length)) for first, length in RUNS]
    places = [strip * SPAN + tl.arange(0, SPAN)[:, None] for strip in strips]
    terms = [row_terms(results, expert, own, PLAN.format, PLAN.order) for own in places]
    totals = [[tl.zeros([SPAN, length], tl.float32) for _, length in RUNS] for _ in STRIPS]
    for step in tl.range(steps_of(PLAN), loop_unroll_factor=1):
        stage = pipeline.wait(ring, count)
        slabs = [stage * PLAN.slabs + slab for slab in range(PLAN.slabs)]
        weights = [[buffers.matrix.index(slab * item_strips(PLAN) + strip) for slab in slabs] for strip in STRIPS]
        windows = [buffers.scales.index(stage * item_strips(PLAN) + strip) for strip in STRIPS]
        inputs = [[buffers.inputs.index(slab).slice(*run) for run in RUNS] for slab in slabs]
        totals = multiply_decoded(totals, weights, windows, inputs, step, PLAN)
        pipeline.release(ring, count)
        count = advance(count)
    for i in tl.static_range(PLAN.strips):
        for total, own in zip(totals[i], pairs):
            finish(total, *terms[i], results, own, own < pair_count, strips[i], PLAN)
    return count


@triton.jit
def consume_four_bit(results, pair_count, ring, buffers, NUMBER: tl.constexpr, PLAN: tl.constexpr):
    """An expert's second block has to decode its matrix again. So blocks have room to spare, and the tensor cores pass
    over the empty end of a large one."""
    STRIPS: tl.constexpr = [NUMBER * PLAN.strips + i for i in range(PLAN.strips)]
    common = (results, pair_count, ring, buffers)
    count = 0
    while True:
        header = buffers.headers + pipeline.wait(ring, count) * (PLAN.block + 2)
        if tl.load(header + PLAN.block) < 0:
            break
        if PLAN.block <= 32:
            count = take_four_bit_item(common, header, count, STRIPS, [(0, PLAN.block)], PLAN)
        elif tl.load(header + 32) >= pair_count:
            count = take_four_bit_item(common, header, count, STRIPS, [(0, 32)], PLAN)
        elif PLAN.block == 128 and tl.load(header + 96) >= pair_count:
            count = take_four_bit_item(common, header, count, STRIPS, [(0, 64), (64, 32)], PLAN)
        else:
            count = take_four_bit_item(common, header, count, STRIPS, [(0, PLAN.block)], PLAN)


@triton.jit
def scale_buffers(STAGES: tl.constexpr, PLAN: tl.constexpr):
    if PLAN.format == "fp8_block":
        return tc.shared_tiles(tl.float32, [MOST_SCALES], STAGES * PLAN.slabs)
    elif is_four_bit(PLAN.format):
        return tc.shared_tiles(tl.uint32, [SPAN * window_stride(PLAN)], STAGES * item_strips(PLAN))
    else:
        return None


@triton.jit
def run(operands, results, sorted, STAGES: tl.constexpr, PLAN: tl.constexpr):
    BOX: tl.constexpr = [PLAN.height, operands.matrix.block_shape[-1]]
    SLABS: tl.constexpr = STAGES * PLAN.slabs
    buffers = Buffers(
        matrix=tc.shared_tiles(operands.matrix.dtype, BOX, SLABS * item_strips(PLAN)),
        inputs=tc.shared_tiles(operands.inputs.pointer.dtype.element_ty, [PLAN.block, PLAN.slab], SLABS),
        scales=scale_buffers(STAGES, PLAN),
        input_scales=tc.shared_tiles(tl.float32, [PLAN.block], SLABS) if is_fp8(PLAN.format) else None,
        headers=tc.shared(tl.int32, STAGES * (PLAN.block + 2)),
    )
    ring = pipeline.make(STAGES, PLAN.consumers)
    # The sorted pairs are complete once the first product's wait has ended, so the second may read them at once.
    if not is_second(PLAN):
        tc.wait_for_predecessor()
    tc.launch_dependents()

    CROWDED: tl.constexpr = PLAN.block * item_strips(PLAN) * PLAN.height >= CROWDED_SUMS
    STEPS: tl.constexpr = steps_of(PLAN)
    common = (results, sorted.pairs, ring, buffers)
    budget: tl.constexpr = 224 if CROWDED else None
    function, sizes = (consume_four_bit, (PLAN,)) if is_four_bit(PLAN.format) else (consume, (STEPS, PLAN))
    consumers = [tc.partition(function, (*common, i, *sizes), registers=budget) for i in range(PLAN.consumers)]
    warps: tl.constexpr = tc.num_warps() - 4 * PLAN.consumers
    producer = tc.partition(produce, (operands, sorted, ring, buffers, PLAN), warps, 56 if CROWDED else None)
    tc.warp_specialize([*consumers, producer])


@triton.jit
def up(
    matrix, scales, bias, tokens_given, token_codes, input_scales, route_weights, activations, sorted_ids, expert_ids,
    tickets, blocks, pairs, W13_ROWS: tl.constexpr, WIDTH: tl.constexpr, WEIGHT_FORMAT: tl.constexpr,
    SLOTS: tl.constexpr, WEIGHT_ON_INPUT: tl.constexpr, ACTIVATION: tl.constexpr, LIMIT: tl.constexpr,
    ALPHA: tl.constexpr, BETA: tl.constexpr, LINEAR_BETA: tl.constexpr, BLOCK: tl.constexpr, HEIGHT: tl.constexpr,
    STRIPS: tl.constexpr, SLABS: tl.constexpr, STAGES: tl.constexpr, POLICY: tl.constexpr, BALANCED: tl.constexpr,
    GROUP_SIZE: tl.constexpr, SLAB: tl.constexpr, BY_WARPS: tl.constexpr,
):
    ORDER: tl.constexpr = Strips(W13_ROWS, Activation(ACTIVATION, LIMIT, ALPHA, BETA, LINEAR_BETA))
    CONSUMERS: tl.constexpr = (tc.num_warps() - 1) // 4
    PLAN: tl.constexpr = Plan(
        ORDER, WIDTH, WEIGHT_FORMAT, GROUP_SIZE, SLOTS, BLOCK, HEIGHT, CONSUMERS, STRIPS, SLAB, SLABS, POLICY,
        BALANCED, BY_WARPS,
    )
    inputs = token_codes if is_fp8(WEIGHT_FORMAT) else tokens_given
    results = Results(activations, scales, bias, route_weights if WEIGHT_ON_INPUT else None)
    sorted = Sorted(sorted_ids, expert_ids, blocks.to(tl.int32), pairs.to(tl.int32), tickets)
    run(Operands(matrix, scales, inputs, input_scales), results, sorted, STAGES, PLAN)


@triton.jit
def down(
    matrix, scales, bias, activations, activation_codes, input_scales, results, sorted_ids, expert_ids, tickets, blocks,
    pairs, WIDTH: tl.constexpr, INTERMEDIATE: tl.constexpr, WEIGHT_FORMAT: tl.constexpr, BLOCK: tl.constexpr,
    HEIGHT: tl.constexpr, STRIPS: tl.constexpr, SLABS: tl.constexpr, STAGES: tl.constexpr, POLICY: tl.constexpr,
    BALANCED: tl.constexpr, GROUP_SIZE: tl.constexpr, SLAB: tl.constexpr, BY_WARPS: tl.constexpr,
):
    CONSUMERS: tl.constexpr = (tc.num_warps() - 1) // 4
    ORDER: tl.constexpr = Strips(WIDTH, None)
    PLAN: tl.constexpr = Plan(
        ORDER, INTERMEDIATE, WEIGHT_FORMAT, GROUP_SIZE, 1, BLOCK, HEIGHT, CONSUMERS, STRIPS, SLAB, SLABS, POLICY,
        BALANCED, BY_WARPS,
    )
    inputs = activation_codes if is_fp8(WEIGHT_FORMAT) else activations
    sorted = Sorted(sorted_ids, expert_ids, blocks.to(tl.int32), pairs.to(tl.int32), tickets + 1)
    run(Operands(matrix, scales, inputs, input_scales), Results(results, scales, bias, None), sorted, STAGES, PLAN)
