"""Counter-based random numbers: Philox (Salmon and others, SC11), with the streams that Triton gives."""

import math

import triton
import triton.language as tl

# By word size: the two multipliers of a round, and what the two keys grow by.
CONSTANTS_32 = (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85)
CONSTANTS_64 = (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)


@triton.jit
def philox_impl(c0, c1, c2, c3, k0, k1, n_rounds: tl.constexpr = 10):
    constants: tl.constexpr = CONSTANTS_32 if c0.dtype == tl.uint32 else CONSTANTS_64
    for _ in tl.static_range(n_rounds):
        c0, c1, c2, c3 = (
            tl.umulhi(c2, constants[1]) ^ c1 ^ k0,
            c2 * constants[1],
            tl.umulhi(c0, constants[0]) ^ c3 ^ k1,
            c0 * constants[0],
        )
        k0 = k0 + constants[2]
        k1 = k1 + constants[3]
    return c0, c1, c2, c3


@triton.jit
def philox(seed, c0, c1, c2, c3, n_rounds: tl.constexpr = 10):
    tl.static_assert(seed.dtype.is_int(), "a seed is an integer")
    word: tl.constexpr = tl.uint32 if c0.dtype.primitive_bitwidth == 32 else tl.uint64
    seed = seed.to(tl.uint64)
    high_key = seed >> 32 if word == tl.uint32 else 0
    counters = [counter.to(word, bitcast=True) for counter in (c0, c1, c2, c3)]
    return philox_impl(*counters, seed.to(word), high_key.to(word), n_rounds)


@triton.jit
def randint4x(seed, offset, n_rounds: tl.constexpr = 10):
    zero = tl.zeros(offset.shape, tl.uint32)
    high = (offset >> 32).to(tl.uint32) if offset.dtype.primitive_bitwidth == 64 else zero
    return philox(seed, offset.to(tl.uint32), high, zero, zero, n_rounds)


@triton.jit
def uint_to_uniform_float(x):
    """From 0 up to 1. The scale is the float32 just under 2^-31 or 2^-63, so that rounding never gives 1."""
    bits: tl.constexpr = x.dtype.primitive_bitwidth
    signed = x.to(tl.int32 if bits == 32 else tl.int64, bitcast=True)
    return (signed ^ signed >> (bits - 1)) * ((1 - 2.0**-24) * 2.0 ** (1 - bits))


@triton.jit
def rand4x(seed, offsets, n_rounds: tl.constexpr = 10):
    return [uint_to_uniform_float(word) for word in randint4x(seed, offsets, n_rounds)]


@triton.jit
def pair_uniform_to_normal(u1, u2):
    """The Box-Muller transform."""
    radius = tl.sqrt(-2.0 * tl.log(tl.maximum(u1, 1e-7)))
    return radius * tl.cos(u2 * (2 * math.pi)), radius * tl.sin(u2 * (2 * math.pi))


@triton.jit
def randn4x(seed, offset, n_rounds: tl.constexpr = 10):
    uniform = rand4x(seed, offset, n_rounds)
    return pair_uniform_to_normal(*uniform[:2]) + pair_uniform_to_normal(*uniform[2:])


@triton.jit
def randint(seed, offset, n_rounds: tl.constexpr = 10):
    return randint4x(seed, offset, n_rounds)[0]


@triton.jit
def rand(seed, offset, n_rounds: tl.constexpr = 10):
    return uint_to_uniform_float(randint(seed, offset, n_rounds))


@triton.jit
def randn(seed, offset, n_rounds: tl.constexpr = 10):
    return randn4x(seed, offset, n_rounds)[0]
