"""Decodes 4-bit weights, in the order in which checkpoints store them, into the left operand of the tensor cores.

A word has the codes of 8 columns, and one mask takes a code out of each of its halves. So a word gives four registers,
with the columns (0, 4), (1, 5), (2, 6) and (3, 7). Four lanes take the four words of a *segment* of 32 columns. The
tensor cores then meet the segment's columns in this order, into which the inputs are put beforehand:

    0 4 8 12 16 20 24 28   1 5 9 13 17 21 25 29   2 6 10 14 18 22 26 30   3 7 11 15 19 23 27 31

A weight is its code's value times its scale, rounded once to the inputs' type.
"""

import tilecast.language as tc
import triton
import triton.language as tl

WORD_CODES = 8
SEGMENT = 32
BOTH = 0x00010001  # Times 16 bits, it gives them in each half of a word.
BF16_NAN = 0x7FC0
BF16_2_TO_126 = 0x7E80


@triton.jit
def in_operand_order(values):
    """Reorders each segment along the last of two axes."""
    segments = tl.reshape(values, [values.shape[0], values.shape[1] // SEGMENT, 8, 4])
    return tl.reshape(tl.permute(segments, [0, 1, 3, 2]), values.shape)


@tc.thread
def fma_halves(a, b, c, DTYPE: tl.constexpr):
    """On words that each hold two numbers."""
    name: tl.constexpr = "bf16x2" if DTYPE == tl.bfloat16 else "f16x2"
    operands = [a, tl.cast(b, tl.uint32), tl.cast(c, tl.uint32)]
    return tl.inline_asm_elementwise(f"fma.rn.{name} $0, $1, $2, $3;", "=r,r,r,r", operands, tl.uint32, True, 1)


@tc.thread
def multiply_halves(a, b, DTYPE: tl.constexpr):
    return fma_halves(a, b, 0x8000 * BOTH, DTYPE)


@tc.thread
def spread(word, half: tl.constexpr):
    """One half of the word in both. Written so, it costs the instruction that reads it nothing."""
    name: tl.constexpr = "high" if half else "low"
    text: tl.constexpr = f"{{ .reg .b16 low, high; mov.b32 {{low, high}}, $1; mov.b32 $0, {{{name}, {name}}}; }}"
    return tl.inline_asm_elementwise(text, "=r,r", [word], tl.uint32, True, 1)


@tc.thread
def merge_bits(mask: tl.constexpr, inside, outside):
    """One instruction, which LLVM would take apart."""
    text: tl.constexpr = f"lop3.b32 $0, $1, $2, {mask}, 0xE4;"
    return tl.inline_asm_elementwise(text, "=r,r,r", [inside, outside], tl.uint32, True, 1)


@tc.thread
def tiny_e2m1(word):
    """The word's codes times 2^-126, in bfloat16, whose sign lies 6 bits further from the rest than a code's.

    The code 0b1011 is -1.5, and becomes 0x80C0. Two codes are stretched at once. With the signs in capitals, a half is

        word     DdddCcccBbbbAaaa
        lower    ..B...A..bbb.aaa
        upper    D...C..ddd.ccc..
    """
    lower = merge_bits(0x00FF * BOTH, word, word << 6)
    upper = merge_bits(0xF800 * BOTH, word, word >> 6)
    return tc.tile([lower << 6, lower << 2, upper << 4, upper]) & 0x81C0 * BOTH


@tc.thread
def mxfp4_with_small_scale(word, scales, place: tl.constexpr):
    """One factor holds both the scale and 2^126, which is finite for a scale below 2."""
    exponents = scales[place // 4] >> 8 * (place % 2) & 0xFF * BOTH
    factors = exponents * 0x80 + (126 << 7) * BOTH
    return multiply_halves(tiny_e2m1(word), spread(factors, place // 2 % 2), tl.bfloat16)


@tc.thread
def mxfp4_with_any_scale(word, scales, place: tl.constexpr):
    """A scale is 2^(exponent - 127), of which the least is subnormal. The exponent 255 means NaN."""
    exponent = scales[place // 4] >> 8 * (place % 4) & 0xFF
    scale = tl.where(exponent == 255, BF16_NAN, tl.maximum(exponent << 7, 0x40))
    values = multiply_halves(tiny_e2m1(word), BF16_2_TO_126 * BOTH, tl.bfloat16)
    return multiply_halves(values, scale * BOTH, tl.bfloat16)


@tc.thread
def int4_with_scale(word, scales, place: tl.constexpr, DTYPE: tl.constexpr):
    """In bfloat16, 0x4300 is 128 and its last bit is worth 1. So the code 3 makes 131, which less 136 is -5."""
    BASE: tl.constexpr = 0x4300 if DTYPE == tl.bfloat16 else 0x6400
    ONE: tl.constexpr = 0x3F80 if DTYPE == tl.bfloat16 else 0x3C00
    biased = merge_bits(0xF * BOTH, word >> 4 * tl.arange(0, 4).to(tl.uint32), tl.cast(BASE * BOTH, tl.uint32))
    values = fma_halves(biased, ONE * BOTH, (0x8000 + BASE + 8) * BOTH, DTYPE)
    return multiply_halves(values, spread(scales[place // 2], place % 2), DTYPE)


@tc.thread
def has_large_scale(scales):
    """Whether a lane of the warp has an `mxfp4` scale of 2 or more among its words. Trained models have few."""
    words = tl.reshape(scales, [scales.numel])
    union = words[0]
    for i in tl.static_range(1, words.shape[0]):
        union |= words[i]
    return tc.any(union & 0x80808080 != 0)


@tc.thread
def decode_word(word, scales, place: tl.constexpr, FORMAT: tl.constexpr, DTYPE: tl.constexpr, LARGE: tl.constexpr):
    """Gives its four registers. Its scale has that place among `scales`, which are packed into words too.

    LARGE must be set where `has_large_scale`."""
    if FORMAT == "int4":
        return int4_with_scale(word, scales, place, DTYPE)
    else:
        pairs = mxfp4_with_any_scale(word, scales, place) if LARGE else mxfp4_with_small_scale(word, scales, place)
        if DTYPE == tl.float16:
            pairs = tc.bitcast(tc.bitcast(pairs, tl.bfloat16).to(tl.float32).to(DTYPE), tl.uint32)
        return pairs


@tc.thread
def multiply_segment(sums, upper, lower, inputs, DTYPE: tl.constexpr):
    """Two steps of mma.sync. `upper` and `lower` are a decoded word of the rows g and g + 8."""
    for i in (0, 2):
        sums = tc.mma(tc.tile([upper[i], lower[i], upper[i + 1], lower[i + 1]]), inputs[i : i + 2], sums, DTYPE)
    return sums
