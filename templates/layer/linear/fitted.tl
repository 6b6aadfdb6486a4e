"""The product of 16-bit operands where the tensor cores are the limit, with tiles that give all multiprocessors work.

A tile has any multiple of 16 outputs, which takes thread code. The blocks of a cluster either split the width, as in
many.tl, or take different tokens and share the copies of their weights.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib import cluster, pipeline

from .many import PRODUCT_ROWS, VECTOR, Stages, Work, copy_steps

PANEL = 64  # The columns of a shared tile's panel, which have 128 bytes.
PRODUCT_DEPTH = 16

# With `early`, the ring fills with weights before the tokens exist.
Plan = namedtuple("Plan", "token_tiles sharers early")


@tc.thread
def describe(tile, row):
    """A descriptor for each 16 columns. They count in 16 bytes, which are 8 elements."""
    first = tc.matrix_descriptor(tile.address + row * PANEL, 16, 8 * 2 * PANEL, 2 * PANEL)
    columns: tl.constexpr = tuple(range(0, tile.shape[1], PRODUCT_DEPTH))
    return [first + (column // PANEL * tile.shape[0] * PANEL + column % PANEL) // 8 for column in columns]


@tc.thread
def multiply(stages, steps):
    """Each four warps take 64 tokens."""
    total = tl.zeros([stages.weights.first.shape[0] // 2], tl.float32)
    for step in tl.range(steps, loop_unroll_factor=1):
        stage = pipeline.wait(stages.ring, step)
        tokens = describe(stages.tokens.index(stage), tc.warp_id() // 4 * PRODUCT_ROWS)
        weights = describe(stages.weights.index(stage), 0)
        total = tc.wgmma_fence(total)
        for left, right in zip(tokens, weights):
            total = tc.wgmma(left, right, total, stages.tokens.first.dtype)
        tc.wgmma_commit()
        tc.wgmma_wait(None, pending=1)
        if step > 0:
            pipeline.release(stages.ring, step - 1)
    return tc.wgmma_wait(total)


@tc.thread
def add_shares(total, link):
    """Each block of the cluster gets a share of the outputs. A thread sends sums to the same thread of the others."""
    SPLITS: tl.constexpr = tc.cluster_size()
    SHARE: tl.constexpr = len(total) // SPLITS
    PART: tl.constexpr = SHARE * tc.num_threads()
    rank = tc.cluster_rank()
    inbox = tc.shared(tl.float32, (SPLITS - 1) * PART) + tc.thread_id() * VECTOR
    exchange = cluster.begin_exchange(link, (SPLITS - 1) * PART * 4)
    own = total[:SHARE]
    for to in tl.static_range(SPLITS):
        share = total[to * SHARE : (to + 1) * SHARE]
        if to == rank:
            own = share
        else:
            part = inbox + (rank + SPLITS - 1 - to) % SPLITS * PART
            for i in tl.static_range(0, SHARE, VECTOR):
                cluster.send(exchange, to, part + i * tc.num_threads(), tc.bitcast(share[i : i + VECTOR], tl.uint32))
    cluster.finish_exchange(exchange)
    for first in tl.static_range(0, (SPLITS - 1) * PART, PART):
        starts = [inbox + first + i * tc.num_threads() for i in range(0, SHARE, VECTOR)]
        own += tc.tile([tl.load(start + tl.arange(0, VECTOR)) for start in starts])
    return own


@tc.thread
def store(sums, bias, y, first_token, first_output):
    """Of 16 outputs, lanes 0 and 1 have (0 1 8 9) and (2 3 10 11). They swap to (0 1 2 3) and (8 9 10 11), so that four
    lanes fill a sector."""
    DTYPE: tl.constexpr = y.pointer.dtype.element_ty
    is_odd = tc.lane_id() % 2 == 1
    pair = tc.lane_id() % 4 * 2 + tl.arange(0, 2)
    four = tc.lane_id() % 2 * 8 + tc.lane_id() % 4 // 2 * 4 + tl.arange(0, 4)
    sums = tl.reshape(sums, len(sums) // 4, 2, 2)  # By 8 outputs, the two rows, and the lane's two columns.
    if bias is not None:
        outputs = first_output + 8 * tl.arange(0, sums.shape[0])[:, None, None] + pair[None, None, :]
        sums += tl.load(bias + outputs, outputs < y.shape[1]).to(tl.float32)
    words = tc.bitcast(sums.to(DTYPE), tl.uint32)
    for half in tl.static_range(2):
        token = first_token + tc.warp_id() * 16 + half * 8 + tc.lane_id() // 4
        for i in tl.static_range(0, sums.shape[0], 2):
            left, right = words[i, half, 0], words[i + 1, half, 0]
            got = tc.shuffle_xor(tl.where(is_odd, left, right), 1)
            values = tc.bitcast(tc.tile([tl.where(is_odd, got, left), tl.where(is_odd, right, got)]), DTYPE)
            outputs = first_output + 8 * i + four
            tl.store(y.pointer + token * y.strides[0] + outputs, values, (token < y.shape[0]) & (outputs < y.shape[1]))


@triton.jit
def own_work(w, rows, PLAN: tl.constexpr):
    """The blocks that read the same weights are neighbours."""
    SPLITS: tl.constexpr = tc.cluster_size() // PLAN.sharers
    STEPS: tl.constexpr = triton.cdiv(w.shape[1], w.block_shape[1]) // SPLITS
    tile = tl.program_id(0) // SPLITS
    output = tile // PLAN.token_tiles * (PLAN.sharers * w.block_shape[0])
    return Work(output, tile % PLAN.token_tiles * rows.block_shape[0], tl.program_id(0) % SPLITS * STEPS, STEPS)


@triton.jit
def produce(w, rows, stages, link, PLAN: tl.constexpr):
    copy_steps(w, rows, None, stages, own_work(w, rows, PLAN), PLAN.early, "evict_first")
    if link is not None:
        cluster.await_peers()


@tc.thread
def consume(w, rows, bias, y, stages, link, PLAN: tl.constexpr):
    work = own_work(w, rows, PLAN)
    output = work.output
    if link is not None:
        cluster.await_peers()
    total = multiply(stages, work.STEPS)
    if link is not None:
        total = add_shares(total, link)
        output += tc.cluster_rank() * (w.block_shape[0] // tc.cluster_size())
    store(total, bias, y, work.token, output)


@triton.jit
def fitted(
    w, rows, bias, y, TOKEN_TILES: tl.constexpr, SHARERS: tl.constexpr, STAGES: tl.constexpr, EARLY: tl.constexpr
):
    """`w` and `rows` are tensor maps."""
    PLAN: tl.constexpr = Plan(TOKEN_TILES, SHARERS, EARLY)
    weights = tc.shared_tiles(w.dtype, [SHARERS * w.block_shape[0], w.block_shape[1]], STAGES)
    tokens = tc.shared_tiles(rows.dtype, rows.block_shape, STAGES)
    stages = Stages(pipeline.make(STAGES, cluster=SHARERS > 1), weights, tokens, None)
    link = cluster.open_link() if tc.cluster_size() > SHARERS else None
    consumer = tc.partition(consume, (w, rows, bias, y, stages, link, PLAN), rows.block_shape[0] // 16)
    tc.warp_specialize([consumer, tc.partition(produce, (w, rows, stages, link, PLAN), 1)])
