"""Constants of float32, and the scales of FP8 quantisation."""

import triton
import triton.language as tl

INFINITY = float("inf")
LARGEST = 3.4028234663852886e38
LEAST_NORMAL = 1.1754943508222875e-38
LOG2_E = 1.4426950408889634
LN_2 = 0.6931471805599453
FRACTION_BITS = 23
FP8_LARGEST = 448.0


@triton.jit
def exponent_above(x):
    """The biased exponent of the least power of two that is at least x. Any fraction carries into the exponent:
    4.0 gives 127 + 2, and 4.5 gives 127 + 3."""
    return (x.to(tl.int32, bitcast=True) + ((1 << FRACTION_BITS) - 1)) >> FRACTION_BITS


@triton.jit
def power_of_two(biased_exponent):
    return (biased_exponent << FRACTION_BITS).to(tl.float32, bitcast=True)


@triton.jit
def fp8_scale(amax, LEAST_AMAX: tl.constexpr, SCALE_FORMAT: tl.constexpr):
    """The scale of values whose largest magnitude is `amax`. With "ue8m0" it is rounded up to a power of two."""
    scale = tl.div_rn(tl.maximum(amax, LEAST_AMAX), FP8_LARGEST)
    if SCALE_FORMAT == "ue8m0":
        scale = power_of_two(exponent_above(scale))
    return scale


@triton.jit
def to_fp8(x, scale):
    """The conversion saturates and keeps NaN, which a clamp before it would lose."""
    return tl.div_rn(x, scale).to(tl.float8e4nv)
