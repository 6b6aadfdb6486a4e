"""The producer of both scorers: it finds the keys of a span, and copies them into a ring, a step to a stage.

Three dependent loads lead to a key: its block's id, its table entry and its bytes. Each runs a batch of steps ahead of
the next, so that none is waited for. A thread looks up a run, which is as many keys as surely lie side by side.
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from lib import pipeline

from .addressing import candidate_position, divide, entry_to_slot, read_block, read_entry, remainder
from .cache import key_bytes, locate, payload_type

# The columns that a block scores: `step` apart from `first`, up to `end`. `blocks` is None where they are positions.
Span = namedtuple("Span", ["first", "step", "end", "request", "length", "blocks", "BLOCK_SIZE"])
# `pages` is a tensor map of the keys' payloads, or None to gather them. With STREAMING they are the first to leave L2.
Source = namedtuple("Source", ["cache", "addressing", "pages", "STREAMING"])
# A stage has KEYS payloads and a word of scales for each. For each of its RUNS it `counts` the keys that are visible.
# BATCH steps are looked up together.
Ring = namedtuple("Ring", "barriers payloads scales counts KEYS RUN RUNS FORMAT PACKED_SCALES BATCH")


@triton.jit
def make_ring(cache, KEYS: tl.constexpr, RUN: tl.constexpr, STAGES: tl.constexpr, BATCH: tl.constexpr):
    DTYPE: tl.constexpr = payload_type(cache.FORMAT)
    payloads = tc.shared_tiles(DTYPE, [KEYS, key_bytes(cache.FORMAT, cache.HEAD_DIM) // DTYPE.itemsize], STAGES)
    scales = None if cache.FORMAT == "bf16" else tc.shared_tiles(tl.uint32, [KEYS], STAGES)
    counts = tc.shared(tl.int32, STAGES * KEYS // RUN)
    barriers = pipeline.make(STAGES)
    return Ring(barriers, payloads, scales, counts, KEYS, RUN, KEYS // RUN, cache.FORMAT, cache.PACKED_SCALES, BATCH)


@tc.thread
def own_runs(ring):
    """Of a step. Where there are fewer runs than threads, several threads have the same."""
    return remainder(tc.thread_id(), ring.RUNS) + tl.arange(0, tl.cdiv(ring.RUNS, tc.num_threads())) * tc.num_threads()


@tc.thread
def own_columns(ring, span, start):
    return [start + i * span.step + own_runs(ring) * ring.RUN for i in range(ring.BATCH)]


@tc.thread
def read_blocks(ring, span, start):
    if span.blocks is not None:
        return [read_block(span.blocks, each, span.end, span.BLOCK_SIZE) for each in own_columns(ring, span, start)]


@tc.thread
def look_up(ring, addressing, span, start, blocks):
    """For each step of the batch, the positions of this thread's runs and their entries in the table."""
    columns = own_columns(ring, span, start)
    if blocks is None:
        positions = [tl.where(each < span.end, each, -1) for each in columns]
    else:
        positions = [candidate_position(*each, span.length, span.BLOCK_SIZE) for each in zip(blocks, columns)]
    return [(read_entry(addressing, span.request, each), each) for each in positions]


@triton.jit
def begin(ring, source, span):
    """Starts the lookups, and gives what `produce` goes on from."""
    first, second = [read_blocks(ring, span, span.first + i * ring.BATCH * span.step) for i in range(2)]
    return look_up(ring, source.addressing, span, span.first, first), second


@tc.thread
def store_runs(ring, array, stage, values):
    tl.store(array + stage * ring.RUNS + own_runs(ring), values, tc.thread_id() < ring.RUNS)


@triton.jit
def load_for_keys(ring, array, stage):
    runs = tl.load(array + stage * ring.RUNS + tl.arange(0, ring.RUNS))
    return runs[:, None].broadcast_to(ring.RUNS, ring.RUN).reshape(ring.KEYS)


@triton.jit
def copy_pages(ring, source, stage, full, slots):
    """An invisible run lies before the first page, where the copy engine reads nothing."""
    PAGE: tl.constexpr = 2**30 if ring.FORMAT == "bf16" else source.cache.PAGE_SIZE
    for first in tl.static_range(0, ring.KEYS, ring.RUN):
        slot = tl.max(tl.where(own_runs(ring) * ring.RUN == first, slots, -1))
        corner = [tl.where(slot < 0, -1, divide(slot, PAGE)), remainder(slot, PAGE), 0]
        tile = ring.payloads.index(stage).slice(first, ring.RUN)
        tc.async_load(tile, source.pages, corner, full, "evict_first" if source.STREAMING else "")


@triton.jit
def fill_stage(ring, source, offsets, stage, full, slots):
    """The runs' `offsets` pass through shared memory to the threads that gather them. A run within a page is copied
    whole, but one of unpaged keys may end with the tensor."""
    cache, tile, key = source.cache, ring.payloads.index(stage), tl.arange(0, ring.KEYS) % ring.RUN
    if source.pages is not None:
        copy_pages(ring, source, stage, full, slots)
    origin = (slots >> 31).to(tl.int64) << 32  # So an invisible run's offsets are negative.
    for array, values in zip(offsets, locate(cache._replace(bytes=origin), tl.maximum(slots, 0))):
        store_runs(ring, array, stage, values)
    tl.debug_barrier()
    if source.pages is None:
        offset = load_for_keys(ring, offsets[0], stage)[:, None]
        within = key[:, None] * (cache.stride // 2 if ring.FORMAT == "bf16" else tile.shape[1])
        pointers = tl.multiple_of(cache.bytes + offset, [16, 16]).to(tl.pointer_type(tile.dtype)) + within
        wanted = offset >= 0
        if ring.FORMAT == "bf16":
            wanted = key[:, None] < load_for_keys(ring, ring.counts, stage)[:, None]
        tc.async_gather(tile, pointers + tl.arange(0, tile.shape[1]), full, wanted)
    if ring.scales is not None:
        offset = load_for_keys(ring, offsets[1], stage)
        firsts = tl.multiple_of(cache.bytes + offset, min(4 * ring.RUN, 16))
        tc.async_gather(ring.scales.index(stage), firsts.to(tl.pointer_type(tl.uint32)) + key, full, offset >= 0)


@triton.jit
def produce(ring, source, span, ahead, step):
    """`step` counts the ring's steps over all spans. Gives the next."""
    entries, blocks = ahead
    offsets = [tc.shared(tl.int64, ring.payloads.count * ring.RUNS) for _ in range(2)]
    for start in tl.range(span.first, span.end, ring.BATCH * span.step, loop_unroll_factor=1):
        slots = [entry_to_slot(source.addressing, *each) for each in entries]
        counts = [tl.where(slot >= 0, span.length - each[1], 0) for slot, each in zip(slots, entries)]
        entries = look_up(ring, source.addressing, span, start + ring.BATCH * span.step, blocks)
        blocks = read_blocks(ring, span, start + 2 * ring.BATCH * span.step)
        for i in tl.static_range(ring.BATCH):
            if start + i * span.step < span.end:
                stage, full = pipeline.acquire(ring.barriers, step)
                store_runs(ring, ring.counts, stage, counts[i])
                fill_stage(ring, source, offsets, stage, full, slots[i])
                full.arrive()
                step += 1
    return step
