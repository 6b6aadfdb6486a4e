"""The product for any number of tokens, after `lib.front` has prepared them.

A cluster takes a tile of y, and each of its blocks a share of the width. One warp copies, starting with weights alone
while the tokens do not exist yet. The others multiply, and at the end each block adds up its part of the tile from the
whole cluster. A product has at least 64 rows, so with fewer tokens the weights are the left operand.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib import cluster, pipeline

PRODUCT_ROWS = 64
VECTOR = 4  # The sums in one message.

# A stage has a tile of weights, one of tokens and, for FP8, the tokens' scales.
Stages = namedtuple("Stages", "ring weights tokens scales")
# The block's first output, token and step along the width.
Work = namedtuple("Work", "output token step STEPS")


def is_swapped(stages):
    return stages.tokens.first.shape[0] < PRODUCT_ROWS


@triton.jit
def own_work(w, rows):
    STEPS: tl.constexpr = triton.cdiv(w.shape[1], w.block_shape[1]) // tc.cluster_size()
    output = tl.program_id(0) // tc.cluster_size() * w.block_shape[0]
    return Work(output, tl.program_id(1) * rows.block_shape[0], tl.program_id(0) % tc.cluster_size() * STEPS, STEPS)


@triton.jit
def copy_weights(w, stages, stage, full, work, step, POLICY: tl.constexpr):
    """Where a box is only part of a tile, the cluster's blocks share the tile."""
    copy = tc.async_load if stages.weights.first.shape[0] == w.block_shape[0] else tc.async_multicast
    copy(stages.weights.index(stage), w, [work.output, (work.step + step) * w.block_shape[1]], full, POLICY)


@triton.jit
def copy_steps(w, rows, scales, stages, work, DEPENDENT: tl.constexpr, POLICY: tl.constexpr):
    DEPTH: tl.constexpr = w.block_shape[1]
    early = tl.minimum(work.STEPS, stages.ring.stages) if DEPENDENT else 0
    for step in tl.range(early, loop_unroll_factor=1):
        stage, full = pipeline.acquire(stages.ring, step)
        copy_weights(w, stages, stage, full, work, step, POLICY)
    tc.wait_for_predecessor()
    tc.launch_dependents()
    for step in tl.range(work.STEPS, loop_unroll_factor=1):
        stage, full = pipeline.acquire(stages.ring, step)
        if step >= early:
            copy_weights(w, stages, stage, full, work, step, POLICY)
        tc.async_load(stages.tokens.index(stage), rows, [work.token, (work.step + step) * DEPTH], full)
        if scales is not None:
            own = scales.pointer + (work.step + step) * scales.strides[0] + work.token
            tc.async_gather(stages.scales.index(stage), own + tl.arange(0, rows.block_shape[0]), full)
        full.arrive()


@triton.jit
def produce(w, rows, scales, stages, POLICY: tl.constexpr):
    copy_steps(w, rows, scales, stages, own_work(w, rows), True, POLICY)
    cluster.await_peers()


@triton.jit
def start_product(stages, stage, total=None):
    weights, tokens = stages.weights.index(stage), stages.tokens.index(stage)
    return tc.async_dot(weights, tokens.T, total) if is_swapped(stages) else tc.async_dot(tokens, weights.T, total)


@triton.jit
def plain_sums(stages, STEPS: tl.constexpr, total):
    for step in tl.range(STEPS, loop_unroll_factor=1):
        total = start_product(stages, pipeline.wait(stages.ring, step), total)
        tc.wait_dot(pending=1)
        if step > 0:
            pipeline.release(stages.ring, step - 1)
    return tc.wait_dot(total)


@triton.jit
def scaled_sums(stages, STEPS: tl.constexpr, total, tokens, weight_scales, TOGETHER: tl.constexpr):
    """A step is one group, whose sums are scaled while the next step's product runs. `weight_scales` points to the
    first step's, or is None."""
    for first in tl.range(0, STEPS, TOGETHER, loop_unroll_factor=1):
        own = [pipeline.wait(stages.ring, first + i) for i in range(TOGETHER)]
        factors = [tl.load(stages.scales.index(stage).address + tokens) for stage in own]
        if weight_scales is not None:
            factors = [each * tl.load(weight_scales + first + i) for i, each in enumerate(factors)]
        running = [start_product(stages, stage) for stage in own]
        for i in tl.static_range(TOGETHER):
            sums = tc.wait_dot(running[i], pending=TOGETHER - 1 - i)
            pipeline.release(stages.ring, first + i)
            total = tl.fma(sums, factors[i], total)
    return total


@triton.jit
def consume(w, rows, w_scales, bias, y, stages, link, SCALE_ROWS: tl.constexpr, TOGETHER: tl.constexpr):
    OUTPUTS: tl.constexpr = w.block_shape[0]
    TOKENS: tl.constexpr = rows.block_shape[0]
    STEPS: tl.constexpr = triton.cdiv(w.shape[1], w.block_shape[1]) // tc.cluster_size()
    SWAPPED: tl.constexpr = is_swapped(stages)
    work = own_work(w, rows)
    outputs = tl.expand_dims(tl.arange(0, OUTPUTS), 1 if SWAPPED else 0)
    tokens = tl.expand_dims(tl.arange(0, TOKENS), 0 if SWAPPED else 1)
    total = tl.zeros([OUTPUTS, TOKENS] if SWAPPED else [TOKENS, OUTPUTS], tl.float32)
    if w_scales is None:
        total = plain_sums(stages, STEPS, total)
    elif SCALE_ROWS == 1:
        own = work.output + outputs
        channels = tl.load(w_scales.pointer + own * w_scales.strides[0], own < w.shape[0])
        total = scaled_sums(stages, STEPS, total, tokens, None, TOGETHER) * channels
    else:
        steps = tl.arange(0, triton.next_power_of_2(max(STEPS, VECTOR)))
        first = w_scales.pointer + work.output // SCALE_ROWS * w_scales.strides[0] + work.step
        held = tc.shared_tile(tl.float32, steps.shape)
        held.store(tl.load(first + steps, steps < STEPS))
        total = scaled_sums(stages, STEPS, total, tokens, held.address, TOGETHER)

    # The sums change places through the ring, to lie as they will in y. The padding keeps a warp to different banks.
    PITCH: tl.constexpr = OUTPUTS + (4 if SWAPPED else 8)
    larger = stages.weights if OUTPUTS > TOKENS else stages.tokens
    staging = larger.first.address.to(tl.pointer_type(tl.float32))
    tl.debug_barrier()
    tl.store(staging + tokens * PITCH + outputs, total)
    tl.debug_barrier()
    finish(staging, link, bias, y, work.output, work.token, OUTPUTS, TOKENS, PITCH)


@tc.thread
def finish(
    staging, link, bias, y, first_output, first_token, OUTPUTS: tl.constexpr, TOKENS: tl.constexpr, PITCH: tl.constexpr
):
    """Each block of the cluster gets the sums of a share of the tokens, and adds them in the order of the ranks."""
    SPLITS: tl.constexpr = tc.cluster_size()
    ACROSS: tl.constexpr = OUTPUTS // VECTOR  # The threads of one token.
    DOWN: tl.constexpr = tc.num_threads() // ACROSS
    SHARE: tl.constexpr = TOKENS // SPLITS
    rank = cluster.own_rank()
    down = tc.thread_id() // ACROSS
    column = tc.thread_id() % ACROSS * VECTOR
    vector = tl.arange(0, VECTOR)
    outputs = first_output + column + vector
    offsets = tl.zeros([VECTOR], tl.float32)
    if bias is not None:
        offsets = tl.load(bias + outputs, outputs < y.shape[1]).to(tl.float32)
    if SPLITS > 1:
        # The inbox has a part for each other block. Part 0 is from the one before this, part 1 from two before.
        inbox = tc.shared(tl.float32, (SPLITS - 1) * SHARE * OUTPUTS) + down * OUTPUTS + column
        cluster.await_peers()
        exchange = cluster.begin_exchange(link, (SPLITS - 1) * SHARE * OUTPUTS * 4)
        for part in tl.static_range(SPLITS - 1):
            to = (rank + 1 + part) % SPLITS
            for first in tl.static_range(0, SHARE, DOWN):
                if first + down < SHARE:
                    sums = tl.load(staging + (to * SHARE + first + down) * PITCH + column + vector)
                    cluster.send(exchange, to, inbox + (part * SHARE + first) * OUTPUTS, tc.bitcast(sums, tl.uint32))
        cluster.finish_exchange(exchange)

    token = first_token + rank * SHARE + down
    results = y.pointer + token * y.strides[0] + outputs
    for first in tl.static_range(0, SHARE, DOWN):
        inside = (first + down < SHARE) & (token + first < y.shape[0])
        own = tl.load(staging + (rank * SHARE + first + down) * PITCH + column + vector, inside)
        total = offsets
        for sender in tl.static_range(SPLITS):
            sums = own
            if SPLITS > 1:
                part = (rank + SPLITS - 1 - sender) % SPLITS
                sums = tl.load(inbox + (part * SHARE + first) * OUTPUTS + vector, inside & (sender != rank), own)
            total += sums
        tl.store(results + first * y.strides[0], total, inside & (outputs < y.shape[1]))


@triton.jit
def many(
    w, rows, scales, w_scales, bias, y, SCALE_ROWS: tl.constexpr, STAGES: tl.constexpr, TOGETHER: tl.constexpr,
    POLICY: tl.constexpr,
):
    """`w` and `rows` are tensor maps. `scales` are those of FP8 rows, as [groups, tokens]."""
    weights = tc.shared_tiles(w.dtype, w.block_shape, STAGES)
    tokens = tc.shared_tiles(rows.dtype, rows.block_shape, STAGES)
    token_scales = None if scales is None else tc.shared_tiles(tl.float32, rows.block_shape[:1], STAGES)
    stages = Stages(pipeline.make(STAGES), weights, tokens, token_scales)
    link = cluster.open_link()
    WARPS: tl.constexpr = (w if is_swapped(stages) else rows).block_shape[0] // 16
    consumer = tc.partition(consume, (w, rows, w_scales, bias, y, stages, link, SCALE_ROWS, TOGETHER), WARPS)
    COPIERS: tl.constexpr = 1 if tc.supports("bulk_copy") else 4
    tc.warp_specialize([consumer, tc.partition(produce, (w, rows, scales, stages, POLICY), COPIERS)])
