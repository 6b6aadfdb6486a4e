"""One tile of 16 keys on tensor cores: from the cache to a warp's A fragments, and from there to scores.

The order of a dot product's terms is free. So lane 4g + t takes whatever its 16-byte loads bring of keys g and g + 8,
without a trip through shared memory, and the queries are permuted once to match. In FP4 such a load is one scale group.
FP8 keys take another way, in fp8_keys.tl, and keep their order.

The queries are B, a column for each head, and lie in shared memory as wgmma reads them: in core matrices, or
in FP8 as swizzled lines.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.scan import LANES

from indexer.addressing import divide, remainder
from .cache import NAN_SCALE

TILE_KEYS = 16
HEAD_GROUP = 8  # Heads in one core matrix, which holds 16 bytes of each.
CORE_WORDS = 32
LINE_BYTES = 128  # Of a key or of a head in FP8.
BF16_ONES = 0x3F803F80
BF16_NANS = 0x7FC07FC0
BF16_NEGATIVE_ZEROS = 0x80008000
# E2M1 with its sign and its three other bits in these places of a bf16 is that number times 2^-126.
E2M1_BITS = 0x81C081C0
# The largest scale byte e for which 2^126 * 2^(e - 127) is a bf16.
ONE_STEP_EXPONENT = 128

# `words` and `weights` are in shared memory, for several rows. Without a `descriptor` for wgmma, mma.sync is used.
Queries = namedtuple("Queries", ["words", "weights", "descriptor", "FORMAT", "HEADS", "ROUNDING"])
# As loaded: words of keys g and g + 8, and their scales.
RawTile = namedtuple("RawTile", ["words", "scales"])


def key_vectors(FORMAT):
    """Loads that a lane needs for one key."""
    return 1 if FORMAT == "fp4" else 4


def chunks(FORMAT):
    """Pieces of 16 bytes in a query's head, or in a decoded key."""
    return 8 if FORMAT == "fp8" else 16


def weight_type(ROUNDING):
    return tl.bfloat16 if ROUNDING == "bf16" else tl.float32


@tc.thread
def allocate_queries(ROWS, FORMAT, HEADS, ROUNDING, WARPGROUPS):
    GROUP_BYTES: tl.constexpr = 4 * CORE_WORDS * chunks(FORMAT)
    SWIZZLE: tl.constexpr = LINE_BYTES if FORMAT == "fp8" else 0
    words = tc.shared(tl.uint32, ROWS * HEADS * chunks(FORMAT) * 4, align=GROUP_BYTES if SWIZZLE else 128)
    descriptor = tc.matrix_descriptor(words, 4 * CORE_WORDS, GROUP_BYTES, SWIZZLE) if WARPGROUPS else None
    return Queries(words, tc.shared(weight_type(ROUNDING), ROWS * HEADS), descriptor, FORMAT, HEADS, ROUNDING)


@tc.thread
def load_vector(p):
    """Not through the read-only path: the assembler would move such a load down to its use."""
    return tl.load(tl.multiple_of(p.to(tl.pointer_type(tl.uint32)), 16) + tl.arange(0, 4), cache_modifier=".ca")


@tc.thread
def l2_policy(LEAVES: tl.constexpr):
    """For lines that are the "first" or the "last" to leave L2. Streamed keys must not push out tables and scores."""
    return tc.asm(f"createpolicy.fractional.L2::evict_{LEAVES}.b64 $0, 1.0;", tl.uint64, pure=True)


@tc.thread
def load_key(p, STREAMING: tl.constexpr):
    if STREAMING:
        return tc.asm("ld.global.ca.L2::cache_hint.v4.u32 $0, [$1], $2;", (tl.uint32, 4), p, l2_policy("first"))
    else:
        return load_vector(p)


@tc.thread
def pair_like_keys(words):
    """A word decoded from FP4 pairs elements j and j + 4 of eight."""
    return tc.tile([tc.permute_bytes(words[j // 2], words[j // 2 + 2], (0x5410, 0x7632)[j % 2]) for j in range(4)])


@tc.thread
def swizzled(line, chunk):
    """The offset of 16 bytes. The same chunk of eight lines lies in different banks: chunk 1 of line 3 is at
    3 * 128 + (1 ^ 3) * 16."""
    return line * LINE_BYTES + (chunk ^ (line % 8)) * 16


@tc.thread
def weight_place(queries, row, group, g):
    """Weights are ordered by the lane that will hold the head's dot product. With 16 heads, the order is
    0 1 8 9 | 2 3 10 11 | 4 5 12 13 | 6 7 14 15."""
    return queries.weights + row * queries.HEADS + g // 2 * 2 * (queries.HEADS // HEAD_GROUP) + 2 * group + g % 2


@tc.thread
def copy_queries(queries, count, q, q_stride0, q_stride1, weights, weights_stride0, WARPS: tl.constexpr):
    """FP8 heads go as they are, a whole line at a time. The block's first WARPS warps do it."""
    GROUPS: tl.constexpr = queries.HEADS // HEAD_GROUP
    line = tc.lane_id() >> 3
    chunk = tc.lane_id() & 7
    for task in tl.range(tc.warp_id(), count * GROUPS, WARPS, loop_unroll_factor=1):
        row = divide(task, GROUPS)
        group = remainder(task, GROUPS)
        heads = (q + row * q_stride0 + group * HEAD_GROUP * q_stride1).to(tl.pointer_type(tl.uint8))
        lines = queries.words.to(tl.pointer_type(tl.uint8)) + task * (HEAD_GROUP * LINE_BYTES)
        for g in (line, line + 4):
            tc.copy_async(lines + swizzled(g, chunk), heads + g * q_stride1 + 16 * chunk, 16)
    for i in tl.range(tc.thread_id(), count * queries.HEADS, WARPS * LANES, loop_unroll_factor=1):
        row = divide(i, queries.HEADS)
        head = remainder(i, queries.HEADS)
        place = weight_place(queries, row, divide(head, HEAD_GROUP), remainder(head, HEAD_GROUP))
        tc.copy_async(place, weights + row * weights_stride0 + head, 4)


@tc.thread
def permute_queries(queries, count, q, q_stride0, q_stride1, weights, weights_stride0):
    GROUPS: tl.constexpr = queries.HEADS // HEAD_GROUP
    CHUNKS: tl.constexpr = chunks(queries.FORMAT)
    g = tc.lane_id() >> 2
    t = tc.lane_id() & 3
    for task in tl.range(tc.warp_id(), count * GROUPS, tc.num_warps(), loop_unroll_factor=1):
        row = task // GROUPS
        group = task % GROUPS
        head = (q + row * q_stride0 + (group * HEAD_GROUP + g) * q_stride1).to(tl.pointer_type(tl.uint8))
        weight = weights + row * weights_stride0 + group * HEAD_GROUP + g
        place = weight_place(queries, row, group, g)
        words = queries.words + task * (CHUNKS * CORE_WORDS)
        offsets = [64 * t + 16 * v if queries.FORMAT == "fp4" else 64 * v + 16 * t for v in range(CHUNKS // 4)]
        vectors = [load_vector(head + offset) for offset in offsets]
        value = tl.load(weight)
        for v in tl.static_range(CHUNKS // 4):
            vector = pair_like_keys(vectors[v]) if queries.FORMAT == "fp4" else vectors[v]
            tl.store(words + (4 * v + tl.arange(0, 4)) * CORE_WORDS + tc.lane_id(), vector)
        if t == 0:
            tl.store(place, value)


@tc.thread
def stage_queries(queries, count, q, q_stride0, q_stride1, weights, weights_stride0):
    """Brings `count` rows into shared memory. They may be used after `finish_staging` and a barrier."""
    if queries.FORMAT == "fp8":
        copy_queries(queries, count, q, q_stride0, q_stride1, weights, weights_stride0, tc.num_warps())
    else:
        permute_queries(queries, count, q, q_stride0, q_stride1, weights, weights_stride0)


@tc.thread
def finish_staging(queries):
    if queries.FORMAT == "fp8":
        tc.copy_commit()
        tc.copy_wait()
    if queries.descriptor is not None:
        tc.fence_async()


@tc.thread
def load_tile(cache, payloads, scales):
    """Takes the offsets, in words, of keys g and g + 8."""
    t = tc.lane_id() & 3
    start = cache.bytes + 16 * t
    keys = [start + payloads[half].to(tl.int64) * 4 for half in range(2)]
    words = tc.tile([load_key(key + 64 * v, cache.STREAMING) for key in keys for v in range(key_vectors(cache.FORMAT))])
    if cache.FORMAT == "fp4":
        bytes = [load_byte(cache.bytes + t + scales[half].to(tl.int64) * 4) for half in range(2)]
        return RawTile(words, tc.tile(bytes))
    else:
        return RawTile(words, None)


@tc.thread
def load_byte(p):
    """Widened by the load itself, so that nothing waits for it before its use."""
    return tc.asm("ld.global.ca.u8 $0, [$1];", tl.uint32, p)


@tc.thread
def multiply_pairs(a, b):
    """Words of two bf16 each."""
    if tc.supports("bf16_arithmetic"):
        return tl.inline_asm_elementwise("mul.rn.bf16x2 $0, $1, $2;", "=r,r,r", [a, b], tl.uint32, True, 1)
    else:
        operands = [a, b, BF16_NEGATIVE_ZEROS]
        return tl.inline_asm_elementwise("fma.rn.bf16x2 $0, $1, $2, $3;", "=r,r,r,r", operands, tl.uint32, True, 1)


@tc.thread
def power_pair(biased_exponent):
    return biased_exponent * 0x00800080


@tc.thread
def spread_nibbles(word):
    """Eight E2M1 codes as four words of bf16 pairs, times 2^-126. Word j has nibbles j and j + 4."""
    merge: tl.constexpr = "lop3.b32 $0, $1, $2, 0x01FF01FF, 0xE4;"
    # Two codes at a time get their signs 9 places above their magnitudes.
    low = tc.asm(merge, tl.uint32, word << 2, word << 8, pure=True)
    high = tc.asm(merge, tl.uint32, word >> 6, word, pure=True)
    return tc.tile([low << 4, low, high << 4, high]) & E2M1_BITS


@tc.thread
def decode_tile(raw, FORMAT: tl.constexpr):
    """The A fragments of all steps, one after another."""
    keys = tl.reshape(raw.words, 2, 4 * key_vectors(FORMAT))
    if FORMAT == "fp4":
        codes = tl.reshape(tc.tile([spread_nibbles(raw.words[i]) for i in range(8)]), 2, 16)
        first = tl.minimum(raw.scales, ONE_STEP_EXPONENT)
        keys = multiply_pairs(codes, power_pair(first + 126)[:, None])
        if tc.any(tl.max(raw.scales) > ONE_STEP_EXPONENT):
            rest = tl.where(raw.scales == NAN_SCALE, BF16_NANS, power_pair(raw.scales - first + 127))
            keys = multiply_pairs(keys, rest[:, None])
    return tl.ravel(tl.trans(keys))


@tc.thread
def start_dot_products(queries, row, a, ROWS: tl.constexpr):
    """With wgmma, as one committed group."""
    CHUNKS: tl.constexpr = chunks(queries.FORMAT)
    DTYPE: tl.constexpr = tl.float8e4nv if queries.FORMAT == "fp8" else tl.bfloat16
    STEP: tl.constexpr = 2 if queries.FORMAT == "fp8" else CORE_WORDS // 2  # Two chunks on, in units of 16 bytes.
    b = queries.descriptor + tl.to_tensor(row * (queries.HEADS * CHUNKS)).to(tl.uint32)
    tc.wgmma_fence()
    dots = tc.wgmma(a[0:4], b, None, DTYPE, ROWS * queries.HEADS)
    for step in tl.static_range(1, CHUNKS // 2):
        dots = tc.wgmma(a[4 * step : 4 * step + 4], b + step * STEP, dots, DTYPE)
    tc.wgmma_commit()
    return dots


@tc.thread
def dot_products(queries, row, a, ROWS: tl.constexpr):
    """The D fragments of the tile's keys times the heads of ROWS rows, as [row, group of heads, key, head]."""
    CHUNKS: tl.constexpr = chunks(queries.FORMAT)
    GROUPS: tl.constexpr = queries.HEADS // HEAD_GROUP
    if queries.descriptor is not None:
        dots = tc.wgmma_wait(start_dot_products(queries, row, a, ROWS))
    else:
        lines = queries.words + row * (queries.HEADS * CHUNKS * 4) + 4 * tc.lane_id()
        dots = tl.zeros([ROWS * GROUPS, 4], tl.float32)
        for chunk in tl.static_range(0, CHUNKS, 4):
            for group in tl.static_range(ROWS * GROUPS):
                b = tc.ldmatrix(lines + (group * CHUNKS + chunk) * CORE_WORDS)
                dots[group] = tc.mma(a[2 * chunk : 2 * chunk + 4], b[0:2], dots[group], tl.bfloat16)
                dots[group] = tc.mma(a[2 * chunk + 4 : 2 * chunk + 8], b[2:4], dots[group], tl.bfloat16)
    return tl.reshape(dots, ROWS, GROUPS, 2, 2)


@tc.thread
def load_weights(queries, row):
    """Those of heads 2t and 2t + 1 of each group."""
    COUNT: tl.constexpr = queries.HEADS // 4
    return tl.load(queries.weights + row * queries.HEADS + (tc.lane_id() & 3) * COUNT + tl.arange(0, COUNT))


@tc.thread
def sum_rounded_terms(dots, weights):
    """The whole sums of keys g and g + 8. Rounded pairs of D are laid out as A is, so a product with ones adds them up
    across the lanes."""
    pack: tl.constexpr = "cvt.rn.relu.bf16x2.f32 $0, $2, $1;"
    pairs = tl.inline_asm_elementwise(pack, "=r,f,f", [dots[:, :, 0], dots[:, :, 1]], tl.uint32, True, 1)
    terms = tl.ravel(multiply_pairs(pairs, tc.bitcast(weights, tl.uint32)[:, None]))
    if terms.shape[0] % 4:
        terms = tc.tile([terms, tl.zeros([2], tl.uint32)])
    sums = tl.zeros([4], tl.float32)
    for first in tl.static_range(0, terms.shape[0], 4):
        sums = tc.mma(terms[first : first + 4], tl.full([2], BF16_ONES, tl.uint32), sums, tl.bfloat16)
    return sums[0::2]


@tc.thread
def sum_own_terms(dots, weights, FORMAT: tl.constexpr):
    """This lane's parts of the sums of keys g and g + 8.

    In FP8 they are doubled: its products cannot overflow, and an addition has twice the rate of a maximum."""
    positive = dots + tl.abs(dots) if FORMAT == "fp8" else tl.maximum(dots, 0.0, propagate_nan=tl.PropagateNan.ALL)
    sums = positive[0, :, 0] * weights[0]
    for i in tl.static_range(1, weights.shape[0]):
        sums = tl.fma(positive[i // 2, :, i % 2], weights[i], sums)
    return sums


@tc.thread
def apply_scale(doubled, scale):
    """An FP8 key's score."""
    return doubled * (0.5 * scale)


@tc.thread
def keep(pair, LANE_BIT: tl.constexpr):
    return tl.where(tc.lane_id() & LANE_BIT, pair[-1], pair[0])


@tc.thread
def reduce_scatter(pair, LANE_BIT: tl.constexpr):
    """The sum, over two lanes, of the element that this one keeps."""
    return keep(pair, LANE_BIT) + tc.shuffle_xor(keep(pair[::-1], LANE_BIT), LANE_BIT)


@tc.thread
def score_tile(queries, row, a, ROWS: tl.constexpr):
    """Lane 4g + t gets the score of key g + 8 * (t % 2) for one row, or of two for row t // 2."""
    weights = [load_weights(queries, row + i) for i in range(ROWS)]
    dots = dot_products(queries, row, a, ROWS)
    if queries.ROUNDING == "bf16":
        total = keep(tc.tile([keep(sum_rounded_terms(dots[i], weights[i]), 1) for i in range(ROWS)]), 2)
        return tc.asm("cvt.rn.bf16x2.f32 $0, $1, $2;", tl.uint32, total, 0.0, pure=True).to(tl.float32, bitcast=True)
    else:
        sums = [reduce_scatter(sum_own_terms(dots[i], weights[i], queries.FORMAT), 1) for i in range(ROWS)]
        return reduce_scatter(tc.tile(sums), 2)
