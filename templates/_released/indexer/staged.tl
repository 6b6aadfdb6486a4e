"""FP4 keys on their way through shared memory, a step ahead of their use.

ptxas gives all the loads of a loop one scoreboard, so a wait for the oldest is a wait for the newest too. Asynchronous
copies can be awaited one group at a time. A group is a tile, and a lane copies the very payloads that it will read.
Invisible keys are not read: without L1 between, so many reads of slot 0 would queue up in L2.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.scan import LANES

from .fragments import RawTile
from .lookup import TILES

HALF_BYTES = 16 * LANES  # The payloads of eight keys.
STEP_BYTES = 2 * TILES * HALF_BYTES
SCALE_BYTES = 2 * 4 * LANES  # Of a step. There is room for two, and `scale_offset` picks the one in use.

Stage = namedtuple("Stage", ["payloads", "scales", "scale_offset"])


@tc.thread
def copy_tile(stage, cache, places, tile: tl.constexpr):
    """The first tile of a step takes the scales of all four along."""
    t = tc.lane_id() & 3
    for half in tl.static_range(2):
        visible = tc.shuffle(places.visible, half, width=4)
        if tile == 0:
            target = stage.scales + (stage.scale_offset ^ SCALE_BYTES) + 4 * (half * LANES + tc.lane_id())
            tc.copy_async(target, cache.bytes + places.scales[half].to(tl.int64) * 4, 4, (visible >> t & 1) != 0)
        source = cache.bytes + 16 * t + tc.shuffle(places.payloads[half], tile, width=4).to(tl.int64) * 4
        tc.copy_async(stage.payloads + (2 * tile + half) * HALF_BYTES, source, 16, (visible >> tile & 1) != 0)
    tc.copy_commit()


@tc.thread
def next_step(stage):
    return stage._replace(scale_offset=stage.scale_offset ^ SCALE_BYTES)


@tc.thread
def open_stage(cache, places):
    """Starts the copies of the first step."""
    SIZE: tl.constexpr = STEP_BYTES + 2 * SCALE_BYTES
    own = tc.shared(tl.uint8, tc.num_warps() * SIZE, align=128) + tc.warp_id() * SIZE
    stage = Stage(own + 16 * tc.lane_id(), own + STEP_BYTES, tl.to_tensor(0))
    for tile in tl.static_range(TILES):
        copy_tile(stage, cache, places, tile)
    return next_step(stage)


@tc.thread
def take_tile(stage, tile: tl.constexpr):
    """Leaves its room free for the same tile of the next step."""
    tc.copy_wait(TILES - 1)
    if tile == 0:
        tc.sync_warp()
    halves = [stage.payloads + (2 * tile + half) * HALF_BYTES for half in range(2)]
    words = [tl.load(tl.multiple_of(half.to(tl.pointer_type(tl.uint32)), 16) + tl.arange(0, 4)) for half in halves]
    own = stage.scales + stage.scale_offset + 4 * ((tc.lane_id() & 28) + tile) + (tc.lane_id() & 3)
    return RawTile(tc.tile(words), tl.load(own + 4 * LANES * tl.arange(0, 2)).to(tl.uint32))
