"""A warp's walk over its keys, 16 in each step: the copies from the paged cache, and the running softmax.

Up to 8 heads are the columns of both products, so lane 4g + t has the heads 2t and 2t + 1.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.floats import INFINITY, LARGEST
from lib.scan import LANES

from ..halves import widen

STEP = 16
MISSING = -1

# `keys` and `values` are whole tensors, and `table` points to the row's pages. The row sees the places from `start` to
# before `end`, of which the last is the new token's.
Cache = namedtuple("Cache", "keys values kv_head table start end PAGE")
# `sums` has a tile of `tc.mma` for each 16 columns of the values. `total` is the lane's share.
Softmax = namedtuple("Softmax", "peak total sums")


def row_bytes(cache):
    return cache.keys.shape[3] * cache.keys.pointer.dtype.element_ty.itemsize


@tc.thread
def look_up(cache, first, stop):
    """Starts to load the page of place `first` + lane % 16."""
    place = first + tc.lane_id() % STEP
    return tl.load(cache.table + place.to(tl.uint32) // cache.PAGE, place < tl.minimum(stop, cache.end - 1), MISSING)


@tc.thread
def exists(cache, page):
    return (page >= 0) & (page < cache.keys.shape[0])


@tc.thread
def bytes_along(tensor, axis: tl.constexpr, count):
    stride = tl.cast(tensor.strides[axis] * tensor.pointer.dtype.element_ty.itemsize, tl.uint32)
    return tl.cast(count, tl.uint32).to(tl.int64) * stride.to(tl.int64)


@tc.thread
def row_in(cache, tensor, page, place):
    """A pointer to bytes."""
    head = tensor.pointer.to(tl.pointer_type(tl.uint8)) + bytes_along(tensor, 2, cache.kv_head)
    return head + bytes_along(tensor, 1, place.to(tl.uint32) % cache.PAGE) + bytes_along(tensor, 0, page)


@tc.thread
def chunk_in(buffer, key, chunk, BYTES: tl.constexpr):
    """The same chunk of 8 keys lies in different banks: in rows of 128 bytes, key 3 has chunk 1 in place 2."""
    twist = key % 8 if BYTES >= 128 else key // 2 % 4
    return buffer + (key * BYTES + (chunk ^ twist) * 16)


@tc.thread
def load_matrices(buffer, key, chunk, BYTES: tl.constexpr, TRANSPOSE: tl.constexpr):
    """Four matrices for each 32 bytes of the rows. The lane points to `chunk` of those, in row `key`."""
    starts = [chunk_in(buffer, key, first + chunk, BYTES) for first in range(0, min(BYTES // 16, 8), 2)]
    return [tc.ldmatrix(start + line, transpose=TRANSPOSE) for line in range(0, BYTES, 128) for start in starts]


@tc.thread
def fetch(cache, buffer, first, pages):
    """Starts the copies of a step's keys and values, in whole lines. Gives a bit for each key that is there. The others
    become zeros. The new token is not there yet."""
    BYTES: tl.constexpr = row_bytes(cache)
    ACROSS: tl.constexpr = min(BYTES // 16, 8)
    ONE_PAGE: tl.constexpr = cache.PAGE % STEP == 0
    present = tc.ballot(exists(cache, pages) & (cache.start <= first + tc.lane_id() % STEP)) & 0xFFFF
    down = tc.lane_id() // ACROSS
    chunk = tc.lane_id() % ACROSS
    tops: tl.constexpr = tuple(range(0, STEP, LANES // ACROSS))
    own_pages = [tc.shuffle(pages, 0)] if ONE_PAGE else [tc.shuffle(pages, top + down) for top in tops]
    for side, tensor in enumerate((cache.keys, cache.values)):
        for i, top in enumerate(tops):
            if ONE_PAGE:
                row = row_in(cache, tensor, own_pages[0], first // STEP * STEP + down) + bytes_along(tensor, 1, top)
            else:
                row = row_in(cache, tensor, own_pages[i], first + top + down)
            target = chunk_in(buffer, top % 8 + down, chunk, BYTES) + (side * STEP + top // 8 * 8) * BYTES
            for offset in tl.static_range(0, BYTES, 128):
                tc.copy_async(target + offset, row + chunk * 16 + offset, 16, present >> down & 1 << top != 0)
    return present


@tc.thread
def insert_new_token(cache, buffer, entry, page):
    """Puts the new key and value into their step's buffer, and into the cache if `page` exists."""
    BYTES: tl.constexpr = row_bytes(cache)
    WORDS: tl.constexpr = tl.pointer_type(tl.uint32)
    place = cache.end - 1
    chunk = tc.lane_id()
    words = tl.arange(0, 4)
    if chunk < BYTES // 16:
        for side, tensor in enumerate((cache.keys, cache.values)):
            data = tl.load(entry.to(WORDS) + side * (BYTES // 4) + chunk * 4 + words)
            tl.store(chunk_in(buffer + side * STEP * BYTES, place % STEP, chunk, BYTES).to(WORDS) + words, data)
            tl.store(row_in(cache, tensor, page, place).to(WORDS) + chunk * 4 + words, data, exists(cache, page))
    tc.sync_warp()


@tc.thread
def load_queries(new, DIM: tl.constexpr, FP8: tl.constexpr):
    """Two words for each 16 columns. FP8 keys come four columns to a lane, so the queries do too."""
    row = (new.queries + tc.lane_id() // 4 * new.PITCH).to(tl.pointer_type(tl.uint32))
    words = tc.lane_id() % 4 * 2 + tl.arange(0, 2) if FP8 else tc.lane_id() % 4 + 4 * tl.arange(0, 2)
    return [tl.load(row + first + words) for first in range(0, DIM // 2, 8)]


@tc.thread
def key_fragments(buffer, BYTES: tl.constexpr, FP8: tl.constexpr):
    lane = tc.lane_id()
    fragments = []
    for words in load_matrices(buffer, lane % STEP, lane // STEP, BYTES, False):
        if FP8:
            wide = widen(words)
            fragments = fragments + [tc.tile([wide[i], wide[i + 2], wide[i + 1], wide[i + 3]]) for i in (0, 4)]
        else:
            fragments = fragments + [words]
    return fragments


@tc.thread
def value_fragments(buffer, BYTES: tl.constexpr, FP8: tl.constexpr):
    """Transposed. With FP8 a word comes with two columns of two keys, and the rows g and g + 8 take one column each."""
    lane = tc.lane_id()
    fragments = []
    for words in load_matrices(buffer, lane % 8 + lane // STEP * 8, lane // 8 % 2, BYTES, True):
        if FP8:
            wide = widen(tc.permute_bytes(words, 0, 0x3120))
            fragments = fragments + [tc.tile([wide[i], wide[i + 1], wide[i + 4], wide[i + 5]]) for i in (0, 2)]
        else:
            fragments = fragments + [words]
    return fragments


@tc.thread
def own_columns(FP8: tl.constexpr):
    """The two columns of the values that the lane has in each tile of sums."""
    g = tc.lane_id() // 4
    return (2 * g, 2 * g + 1) if FP8 else (g, g + 8)


@tc.thread
def no_keys(DIM: tl.constexpr):
    sums = [tl.zeros([4], tl.float32) for _ in range(DIM // 16)]
    return Softmax(tl.full([2], -LARGEST, tl.float32), tl.zeros([2], tl.float32), sums)


@tc.thread
def attend(state, queries, scales, buffer, present, BYTES: tl.constexpr, DTYPE: tl.constexpr):
    """One step. `scales` turns the lane's two heads' products into binary logarithms."""
    FP8: tl.constexpr = BYTES == 16 * len(queries)
    # Two chains of products wait half as long as one.
    halves = [tl.zeros([4], tl.float32), tl.zeros([4], tl.float32)]
    for i, keys in enumerate(key_fragments(buffer, BYTES, FP8)):
        halves[i % 2] = tc.mma(keys, queries[i], halves[i % 2], DTYPE)
    values = value_fragments(buffer + STEP * BYTES, BYTES, FP8)
    seen = present >> (tc.lane_id() // 4 + 8 * tl.arange(0, 2)[:, None]) & 1 != 0
    scores = tl.where(seen, tl.reshape(halves[0] + halves[1], 2, 2) * scales[None, :], -INFINITY)

    peak = tl.max(scores, 0)
    for distance in (4, 8, 16):
        peak = tl.maximum(peak, tc.shuffle_xor(peak, distance))
    peak = tl.maximum(peak, state.peak)
    shrink = tc.ex2(state.peak - peak)
    weights = tc.ex2(scores - peak[None, :])
    total = tl.fma(state.total, shrink, tl.sum(weights, 0))

    packed = tc.bitcast(tl.reshape(weights, 4).to(DTYPE), tl.uint32)
    by_head = tc.tile([tc.asm("movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", tl.uint32, packed[i]) for i in (0, 1)])
    sums = [tc.mma(tile, by_head, own * tc.tile([shrink, shrink]), DTYPE) for tile, own in zip(values, state.sums)]
    return Softmax(peak, total, sums)
