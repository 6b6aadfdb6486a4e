"""The noise of a draw. Requests replay from it, so it must never change: docs/sampling.md defines it."""

import triton
import triton.language as tl
import tilecast.language as tc

from lib.floats import LN_2

PHILOX_ROUNDS = 10
PHILOX_MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
PHILOX_KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
TOKENS_PER_COUNTER = 4
BELOW_ONE = 1 - 2.0**-24
LEAST_NOISE = -2.82  # Just under the noise of BELOW_ONE.
ROUNDING_MARGIN = 1e-3
SERIES_END = 1 / 16  # Below this, 1 - u has lost too many of u's bits.
# A draft may have been drawn with the same seed and position, so its test and its replacement have other noise.
DRAW_STREAM = 0
RESIDUAL_STREAM = 1
ACCEPTANCE_STREAM = 2


@triton.jit
def halves(x):
    """The low and high words of a 64-bit integer."""
    return x.to(tl.uint32), (x >> 32).to(tl.uint32)


@triton.jit
def random_words(seed, position, counter, stream=DRAW_STREAM):
    """The words of tokens 4 * counter to 4 * counter + 3, from Philox4x32-10."""
    key0, key1 = halves(seed)
    zero = tl.zeros_like(counter).to(tl.uint32)
    position_low, position_high = halves(position)
    word0 = counter.to(tl.uint32)
    word1 = zero + stream
    word2 = zero + position_low
    word3 = zero + position_high
    for _ in tl.static_range(PHILOX_ROUNDS):
        low0, high0 = halves(word0.to(tl.uint64) * PHILOX_MULTIPLIERS[0])
        low1, high1 = halves(word2.to(tl.uint64) * PHILOX_MULTIPLIERS[1])
        word0 = high1 ^ word1 ^ key0
        word1 = low1
        word2 = high0 ^ word3 ^ key1
        word3 = low0
        key0 += PHILOX_KEY_STEPS[0]
        key1 += PHILOX_KEY_STEPS[1]
    return word0, word1, word2, word3


@triton.jit
def word_of(seed, position, columns, stream):
    """The word of each of some tokens."""
    words = random_words(seed, position, columns // TOKENS_PER_COUNTER, stream)
    word = words[0]
    for i in tl.static_range(1, TOKENS_PER_COUNTER):
        word = tl.where(columns % TOKENS_PER_COUNTER == i, words[i], word)
    return word


@triton.jit
def fast_log(x):
    return tc.lg2(x) * LN_2


@triton.jit
def uniform(word):
    return tl.fma(word.to(tl.float32), 2.0**-32, 2.0**-33)


@triton.jit
def noise_bound(word):
    """At least gumbel(word), since -log1p(-u) >= u, and far cheaper. It falls as the word rises."""
    return ROUNDING_MARGIN - fast_log(uniform(word))


@triton.jit
def gumbel(word):
    """-ln(-log1p(-u)) for u = (word + 1/2) / 2^32. The largest noise comes from the least u, where floats are dense."""
    u = tl.minimum(uniform(word), BELOW_ONE)
    series = tl.fma(u, 1 / 5, 1 / 4)
    for term in (3, 2, 1):
        series = tl.fma(u, series, 1 / term)
    return -fast_log(tl.where(u < SERIES_END, u * series, -fast_log(1 - u)))


@triton.jit
def tempered(x, top, inverse_temperature):
    """(x - top) / temperature, which is 0 for +inf."""
    return tl.where(x == top, 0.0, (x - top) * inverse_temperature)
