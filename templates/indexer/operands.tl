"""Keys and queries as the operands of tensor cores: a row for each key, and a column for each head.

The order of a dot product's terms is free. So in FP4 and bf16 a lane multiplies whatever its 16-byte reads bring of a
key, and the queries are permuted once to match. In FP4 such a read is one scale group.
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from .cache import NAN_SCALE

DEPTH = 128
BF16_NANS = 0x7FC07FC0
BF16_NEGATIVE_ZEROS = 0x80008000
BF16_EXPONENTS = 0x00800080  # The lowest bit of each.
# E2M1 with its sign and its three other bits in these places of a bf16 is that number times 2^-126.
E2M1_BITS = 0x81C081C0
# The largest scale byte e for which 2^126 * 2^(e - 127) is a bf16.
ONE_STEP_EXPONENT = 128

# From the tensors `q` and `w`. A shared tile of `heads` or of `weights` has ROWS rows, with HEADS padded to WIDTH.
Queries = namedtuple("Queries", ["q", "w", "heads", "weights", "ROWS", "HEADS", "WIDTH", "ROUNDING"])


@triton.jit
def operand_type(dtype):
    """FP8 is exact in float16, which serves where tensor cores do not take it."""
    return tl.float16 if dtype == tl.float8e4nv and not tc.supports("fp8_mma") else dtype


@triton.jit
def make_queries(q, w, HEADS: tl.constexpr, ROUNDING: tl.constexpr, GROUP: tl.constexpr, ROWS: tl.constexpr):
    """Room for GROUP rows, of which ROWS go into one product."""
    WIDTH: tl.constexpr = triton.next_power_of_2(HEADS)
    heads = tc.shared_tiles(operand_type(q.pointer.dtype.element_ty), [ROWS * WIDTH, DEPTH], tl.cdiv(GROUP, ROWS))
    weights = tc.shared_tiles(tl.bfloat16 if ROUNDING == "bf16" else tl.float32, [ROWS * WIDTH], heads.count)
    return Queries(q, w, heads, weights, ROWS, HEADS, WIDTH, ROUNDING)


@triton.jit
def permute_depth(x, FORMAT: tl.constexpr):
    """Tensor cores give lane t the terms 32 v + 8 j + 2 t + e. It reads the elements 32 v + 8 t + 2 j + e of a bf16
    key, decodes 32 t + 8 v + 4 e + j of an FP4 key, and widens 32 t + 8 v + 2 j + e of an FP8 key."""
    if FORMAT == "fp8" and x.dtype == tl.float16:
        return x.reshape(x.shape[0], 4, 16, 2).permute(0, 2, 1, 3).reshape(x.shape)
    if FORMAT == "fp4":
        return x.reshape(x.shape[0], 4, 4, 2, 4).permute(0, 2, 4, 1, 3).reshape(x.shape)
    return x if FORMAT == "fp8" else x.reshape(x.shape[0], 4, 4, 4, 2).permute(0, 1, 3, 2, 4).reshape(x.shape)


@triton.jit
def stage_queries(queries, first, count, FORMAT: tl.constexpr):
    """Brings `count` rows into shared memory, to be used after a barrier. Weights are ordered by the lane that will
    hold the head's dot product, which for 16 heads is 0 1 8 9 | 2 3 10 11 | 4 5 12 13 | 6 7 14 15."""
    q, w, ROWS, WIDTH = queries.q, queries.w, queries.ROWS, queries.WIDTH
    BATCH: tl.constexpr = max(tc.num_threads() // (ROWS * WIDTH * queries.heads.first.dtype.itemsize), 1)
    line = tl.arange(0, ROWS * WIDTH)
    head = line % WIDTH
    weighed = head % (WIDTH // 4) // 2 * 8 + head // (WIDTH // 4) * 2 + head % 2
    for start in tl.range(0, tl.cdiv(count, ROWS), BATCH, loop_unroll_factor=1):
        rows = [(start + i) * ROWS + line // WIDTH for i in range(min(BATCH, queries.heads.count))]
        lines = [(q.pointer + (first + row) * q.strides[0] + head * q.strides[1])[:, None] for row in rows]
        wanted = [((row < count) & (head < queries.HEADS))[:, None] for row in rows]
        heads = [tl.load(p + tl.arange(0, DEPTH), mask) for p, mask in zip(lines, wanted)]
        places = [w.pointer + (first + row) * w.strides[0] + weighed for row in rows]
        weights = [tl.load(p, (row < count) & (weighed < queries.HEADS)) for p, row in zip(places, rows)]
        for i in tl.static_range(len(rows)):
            if (start + i) * ROWS < count:
                queries.heads.index(start + i).store(permute_depth(heads[i].to(queries.heads.first.dtype), FORMAT))
                tl.store(queries.weights.index(start + i).address + line, weights[i])


@triton.jit
def to_lanes(x, RUN: tl.constexpr):
    """For thread code. Lane 4g + t gets rows g and g + 8 of its warp's 16, and run t of each four runs of columns."""
    parts = x.reshape(tc.num_warps(), 2, 8, x.shape[1] // (4 * RUN), 4, RUN)
    return parts.permute(0, 2, 4, 1, 3, 5).reshape(tc.num_threads(), 2, x.shape[1] // 4)


@tc.thread
def spread_nibbles(word):
    """Eight E2M1 codes as four words of bf16 pairs, times 2^-126. Word j has nibbles j and j + 4."""
    merge: tl.constexpr = "lop3.b32 $0, $1, $2, 0x01FF01FF, 0xE4;"
    # Two codes at a time get their signs 9 places above their magnitudes.
    low = tc.asm(merge, tl.uint32, word << 2, word << 8, pure=True)
    high = tc.asm(merge, tl.uint32, word >> 6, word, pure=True)
    return tc.tile([low << 4, low, high << 4, high]) & E2M1_BITS


@tc.thread
def multiply_pairs(a, b):
    """Words of two bf16 each."""
    text: tl.constexpr = "mul.rn.bf16x2 $0,$1,$2;" if tc.supports("bf16_arithmetic") else "fma.rn.bf16x2 $0,$1,$2,$3;"
    return tl.inline_asm_elementwise(text, "=r,r,r,r", [a, b, BF16_NEGATIVE_ZEROS], tl.uint32, True, 1)


@tc.thread
def read_exponents(scales):
    keys = tc.warp_id() * 16 + (tc.lane_id() >> 2) + 8 * tl.arange(0, 2)
    return tl.load(scales.address.to(tl.pointer_type(tl.uint8)) + 4 * keys + (tc.lane_id() & 3)).to(tl.uint32)


@tc.thread
def decode_fp4(words, exponents):
    codes = tc.tile([spread_nibbles(words[key, v]) for key in range(2) for v in range(4)]).reshape(2, 16)
    first = tl.minimum(exponents, ONE_STEP_EXPONENT)
    pairs = multiply_pairs(codes, (first[:, None] + 126) * BF16_EXPONENTS)
    if tc.any(tl.max(exponents) > ONE_STEP_EXPONENT):
        rest = tl.where(exponents == NAN_SCALE, BF16_NANS, (exponents - first + 127) * BF16_EXPONENTS)
        pairs = multiply_pairs(pairs, rest[:, None])
    return tc.bitcast(pairs, tl.bfloat16)


@triton.jit
def read_keys(ring, stage, first: tl.constexpr):
    """The left operand of a product: 16 keys for each warp."""
    KEYS: tl.constexpr = 16 * tc.num_warps()
    payloads = ring.payloads.index(stage).slice(first, KEYS)
    if ring.FORMAT == "fp8":
        return permute_depth(payloads.load().to(operand_type(payloads.dtype)), "fp8")
    if ring.FORMAT == "bf16":  # Neighbouring lanes take keys 4 apart, whose pieces lie in different banks.
        return payloads.load().reshape(KEYS // 8, 2, 4, 4, 4, 4, 2).permute(0, 2, 1, 3, 5, 4, 6).reshape(KEYS, DEPTH)
    exponents = read_exponents(ring.scales.index(stage).slice(first, KEYS))  # First, or they wait for the load's fence.
    keys = decode_fp4(to_lanes(payloads.load(), 4), exponents)
    return keys.reshape(tc.num_warps(), 8, 4, 2, 16, 2).permute(0, 3, 1, 4, 2, 5).reshape(KEYS, DEPTH)
