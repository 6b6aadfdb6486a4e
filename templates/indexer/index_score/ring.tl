"""The stream of FP8 keys that lie in whole pages, for teams of few rows, where memory bounds the time.

A run is 64 neighbouring keys with their scales. The block's last warp, the producer, copies runs into a ring of
buffers in shared memory. The warpgroups before it are the consumers. They take the runs round-robin, and score each as
soon as it has come, a tile for each warp.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import divide, entry_to_slot, read_entry, remainder
from indexer.cache import locate
from indexer.fragments import LINE_BYTES, TILE_KEYS, l2_policy
from indexer.stream import Tile, score_team
from lib.scan import LANES

GROUP_WARPS = 4
RUN_KEYS = GROUP_WARPS * TILE_KEYS
PAYLOAD_BYTES = RUN_KEYS * LINE_BYTES
RUN_BYTES = RUN_KEYS * (LINE_BYTES + 4)
COPY_WITH_POLICY = (
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [$0], [$1], $2, [$3], $4;"
)

# For each of SIZE buffers: its run, that run's first slot or -1, and mbarriers that say when it is full and empty.
# An `iteration` numbers the block's runs over all its spans. With 8 buffers, iteration 11 has buffer 3 and parity 1.
Ring = namedtuple("Ring", ["runs", "slots", "full", "empty", "SIZE"])


def consumer_warps():
    return tc.num_warps() - 1


def warpgroups():
    return consumer_warps() // GROUP_WARPS


@tc.thread
def allocate_ring(STAGES: tl.constexpr):
    """With STAGES buffers for each warpgroup."""
    SIZE: tl.constexpr = warpgroups() * STAGES
    runs = tc.shared(tl.uint8, SIZE * RUN_BYTES, align=128)
    slots = tc.shared(tl.int32, SIZE)
    return Ring(runs, slots, tc.shared(tl.uint64, SIZE), tc.shared(tl.uint64, SIZE), SIZE)


@tc.thread
def open_ring(ring, warp):
    """The producer need not call this. The ring may be used after a barrier."""
    if warp < warpgroups() and tc.lane_id() == 0:  # The lanes of a warp could only do this one after another.
        for first in tl.static_range(0, ring.SIZE, warpgroups()):
            tc.mbarrier_init(ring.full + first + warp, 1)
            tc.mbarrier_init(ring.empty + first + warp, GROUP_WARPS * LANES)
        tc.fence_async()


@tc.thread
def look_up_runs(addressing, span, first):
    """The table's entries for 32 of the span's runs, one for each lane."""
    start = first + tc.lane_id() * span.step
    return read_entry(addressing, span.request, tl.where(start < span.end, start, -1))


@tc.thread
def copy_keys(cache, to, source, bytes: tl.constexpr, full):
    if cache.STREAMING:
        tc.asm(COPY_WITH_POLICY, None, to, source, bytes, full, l2_policy("first"))
    else:
        tc.copy_bulk(to, source, tl.to_tensor(bytes), full)


@tc.thread
def fetch_run(ring, cache, buffer, slot):
    """An invisible run is copied from slot 0 like any other."""
    run = ring.runs + buffer * RUN_BYTES
    full = ring.full + buffer
    payloads, scales = locate(cache, tl.maximum(slot, 0))
    tl.store(ring.slots + buffer, slot)
    tc.mbarrier_expect(full, tl.to_tensor(RUN_BYTES))
    copy_keys(cache, run, payloads, PAYLOAD_BYTES, full)
    copy_keys(cache, run + PAYLOAD_BYTES, scales, RUN_BYTES - PAYLOAD_BYTES, full)


@tc.thread
def wait_for_buffer(ring, barriers, iteration):
    tc.mbarrier_wait(barriers + remainder(iteration, ring.SIZE), divide(iteration, ring.SIZE) & 1)


@tc.thread
def produce(ring, cache, addressing, span, iteration, entries):
    """The producer's work for a span. `entries` are those of its first runs."""
    first = span.first
    iteration = iteration + tc.lane_id()
    while True:
        own_start = first + tc.lane_id() * span.step
        buffer = remainder(iteration, ring.SIZE)
        slot = entry_to_slot(addressing, entries, own_start)
        start = first
        first = first + LANES * span.step
        while start < tl.minimum(first, span.end):
            if start == own_start:
                if iteration >= ring.SIZE:
                    wait_for_buffer(ring, ring.empty, iteration - ring.SIZE)
                fetch_run(ring, cache, buffer, slot)
            tc.sync_warp()
            start += span.step
        if first >= span.end:
            break
        entries = look_up_runs(addressing, span, first)  # The full ring covers this load.
        iteration = iteration + LANES


@tc.thread
def read_tile(keys):
    """The A fragments of all steps. A bulk copy cannot swizzle, so the same step of every key lies in the same banks.
    Keys therefore take their steps in four different orders, which the lanes then undo.

    Keys 0 and 1 read the steps 0 1 2 3, keys 2 and 3 read 1 0 3 2, keys 4 and 5 read 2 3 0 1, and so on."""
    key = tc.lane_id() % TILE_KEYS
    half = tc.lane_id() // TILE_KEYS
    steps = [tc.ldmatrix(keys + key * LINE_BYTES + 32 * (step ^ (key >> 1 & 3)) + 16 * half) for step in range(4)]
    for bit in (1, 2):
        steps = [tl.where(tc.lane_id() >> 3 & bit, steps[step ^ bit], steps[step]) for step in range(4)]
    return tc.tile(steps)


@tc.thread
def release(ring, buffer):
    """Without the fence the next copy can overtake the warp's reads, which are slow while tensor cores are busy."""
    tc.fence_async()
    tc.mbarrier_arrive(ring.empty + buffer)


@tc.thread
def score_runs(ring, queries, span, iteration, team, warp, LAST: tl.constexpr):
    """A consumer warp's work for a span. With LAST, no other span follows."""
    first_key = remainder(warp, GROUP_WARPS) * TILE_KEYS
    key = first_key + (tc.lane_id() >> 2) + 8 * (tc.lane_id() & 1)
    skipped = remainder(divide(warp, GROUP_WARPS) + warpgroups() - remainder(iteration, warpgroups()), warpgroups())
    iteration += skipped
    for start in tl.range(span.first + skipped * span.step, span.end, warpgroups() * span.step, loop_unroll_factor=1):
        buffer = remainder(iteration, ring.SIZE)
        run = ring.runs + buffer * RUN_BYTES
        wait_for_buffer(ring, ring.full, iteration)
        scale = tl.load((run + PAYLOAD_BYTES).to(tl.pointer_type(tl.float32)) + key)
        tile = Tile(read_tile(run + first_key * LINE_BYTES), start + key, tl.load(ring.slots + buffer) >= 0, scale)
        if not LAST or start + ring.SIZE * span.step < span.end:
            release(ring, buffer)
        score_team(queries, span, team, tile)
        iteration += warpgroups()
