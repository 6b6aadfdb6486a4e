"""The stream of FP8 keys that lie in whole pages, for teams of few rows, where memory bounds the time.

A run is 64 neighbouring keys with their scales. The block's last warp, the feeder, copies runs into a ring of buffers
in shared memory. The warpgroups before it take turns, and score each run as soon as it has come, a tile for each warp.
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
PAYLOAD_BYTES, RUN_BYTES = RUN_KEYS * LINE_BYTES, RUN_KEYS * (LINE_BYTES + 4)
COPY_WITH_POLICY = (
    "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [$0], [$1], $2, [$3], $4;"
)

# For each of SIZE buffers: its run, that run's first slot or -1, and mbarriers that say when it is filled and read.
# The block's n-th run, counted over all its spans, is its `turn` n.
Ring = namedtuple("Ring", ["runs", "slots", "filled", "read", "SIZE"])


def scoring_warps():
    return tc.num_warps() - 1


def warpgroups():
    return scoring_warps() // GROUP_WARPS


@tc.thread
def allocate_ring(STAGES: tl.constexpr):
    """With STAGES buffers for each warpgroup."""
    SIZE: tl.constexpr = warpgroups() * STAGES
    runs, slots = tc.shared(tl.uint8, SIZE * RUN_BYTES, align=128), tc.shared(tl.int32, SIZE)
    return Ring(runs, slots, tc.shared(tl.uint64, SIZE), tc.shared(tl.uint64, SIZE), SIZE)


@tc.thread
def open_ring(ring, warp):
    """The feeder need not call this. The ring may be used after a barrier."""
    if warp < warpgroups() and tc.lane_id() == 0:  # The lanes of a warp could only do this one after another.
        for first in tl.static_range(0, ring.SIZE, warpgroups()):
            tc.mbarrier_init(ring.filled + first + warp, 1)
            tc.mbarrier_init(ring.read + first + warp, GROUP_WARPS * LANES)
        tc.fence_async()


@tc.thread
def look_up_runs(addressing, span, first):
    """The table's entries for 32 of the span's runs, one for each lane."""
    start = first + tc.lane_id() * span.step
    return read_entry(addressing, span.request, tl.where(start < span.end, start, -1))


@tc.thread
def copy_keys(cache, to, source, bytes: tl.constexpr, filled):
    if cache.STREAMING:
        tc.asm(COPY_WITH_POLICY, None, to, source, bytes, filled, l2_policy("first"))
    else:
        tc.copy_bulk(to, source, tl.to_tensor(bytes), filled)


@tc.thread
def fetch_run(ring, cache, buffer, slot):
    """An invisible run is copied from slot 0 like any other."""
    run, filled = ring.runs + buffer * RUN_BYTES, ring.filled + buffer
    payloads, scales = locate(cache, tl.maximum(slot, 0))
    tl.store(ring.slots + buffer, slot)
    tc.mbarrier_expect(filled, tl.to_tensor(RUN_BYTES))
    copy_keys(cache, run, payloads, PAYLOAD_BYTES, filled)
    copy_keys(cache, run + PAYLOAD_BYTES, scales, RUN_BYTES - PAYLOAD_BYTES, filled)


@tc.thread
def wait_for_turn(ring, barriers, turn):
    tc.mbarrier_wait(barriers + remainder(turn, ring.SIZE), divide(turn, ring.SIZE) & 1)


@tc.thread
def feed(ring, cache, addressing, span, turn, entries):
    """The feeder's work for a span. `entries` are those of its first runs."""
    first, turn = span.first, turn + tc.lane_id()
    while True:
        own_start, buffer = first + tc.lane_id() * span.step, remainder(turn, ring.SIZE)
        slot = entry_to_slot(addressing, entries, own_start)
        start, first = first, first + LANES * span.step
        while start < tl.minimum(first, span.end):
            if start == own_start:
                if turn >= ring.SIZE:
                    wait_for_turn(ring, ring.read, turn - ring.SIZE)
                fetch_run(ring, cache, buffer, slot)
            tc.sync_warp()
            start += span.step
        if first >= span.end:
            break
        entries, turn = look_up_runs(addressing, span, first), turn + LANES  # The full ring covers this load.


@tc.thread
def read_tile(keys):
    """The A fragments of all steps. A bulk copy cannot swizzle, so the same step of every key lies in the same banks.
    Keys therefore take their steps in four different orders, which the lanes then undo."""
    key, half = tc.lane_id() % TILE_KEYS, tc.lane_id() // TILE_KEYS
    steps = [tc.ldmatrix(keys + key * LINE_BYTES + 32 * (step ^ key >> 1 & 3) + 16 * half) for step in range(4)]
    for bit in (1, 2):
        steps = [tl.where(tc.lane_id() >> 3 & bit, steps[step ^ bit], steps[step]) for step in range(4)]
    return tc.tile(steps)


@tc.thread
def release(ring, buffer):
    """Without the fence the next copy can overtake the warp's reads, which are slow while tensor cores are busy."""
    tc.fence_async()
    tc.mbarrier_arrive(ring.read + buffer)


@tc.thread
def score_runs(ring, queries, span, turn, team, warp, LAST: tl.constexpr):
    """A scoring warp's work for a span. With LAST, no other span follows."""
    first_key = remainder(warp, GROUP_WARPS) * TILE_KEYS
    key = first_key + (tc.lane_id() >> 2) + 8 * (tc.lane_id() & 1)
    skipped = remainder(divide(warp, GROUP_WARPS) + warpgroups() - remainder(turn, warpgroups()), warpgroups())
    turn += skipped
    for start in tl.range(span.first + skipped * span.step, span.end, warpgroups() * span.step, loop_unroll_factor=1):
        buffer = remainder(turn, ring.SIZE)
        run = ring.runs + buffer * RUN_BYTES
        wait_for_turn(ring, ring.filled, turn)
        scale = tl.load((run + PAYLOAD_BYTES).to(tl.pointer_type(tl.float32)) + key)
        tile = Tile(read_tile(run + first_key * LINE_BYTES), start + key, tl.load(ring.slots + buffer) >= 0, scale)
        if not LAST or start + ring.SIZE * span.step < span.end:
            release(ring, buffer)
        score_team(queries, span, team, tile)
        turn += warpgroups()
