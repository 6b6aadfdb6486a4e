"""A logit's probability mass as an integer, so that sums do not depend on their order.

The mass is exp((x - top) / temperature) * TOP_MASS, written as `weight << (OCTAVES - octave)`. `octave` counts whole
halvings below the top, up to OCTAVES, and `weight` has 17 bits. Masses of one octave thus add up in 32 bits, for which
shared memory has atomics, and 2^20 masses of any size add up in 64. For example, a logit with 3/16 of the top's
probability lies in octave 2, and has the weight 3/4 * TOP_WEIGHT.

Rounding the weight costs at most 2^-17 of a mass, or 2^-43 of the top's in the last octave, and float32 a further
4e-6. The share of any prefix of a row is therefore within 6e-6 of the exact one.

Clamps and conversions are saturating, truncating and subnormal multiplications: Hopper runs those at two to eight times
the rate of minimum, maximum and convert.
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from lib.floats import LOG2_E

OCTAVES = 25
BINS_PER_OCTAVE = 32
LAST_BIN = OCTAVES * BINS_PER_OCTAVE  # Holds everything deeper, too.
DEEPEST = 64  # Octaves at which the depth saturates. The mass is 0 well before.
TOP_WEIGHT = 131056  # Below 2^17 with room for rounding, so that 2^15 weights fit 32 bits.
TOP_MASS = TOP_WEIGHT << OCTAVES
WEIGHTS_PER_WORD = 1 << 15
WHOLE_NUMBERS = 2.0**23  # From here on a float32 has no fraction.
SUBNORMAL_STEP = 2.0**-149  # The bits of n times this are the integer n.

Scale = namedtuple("Scale", ["top", "rate"])


@triton.jit
def make_scale(top, temperature):
    """The rate has the bits of a float32 division. Those share a subroutine, and once lanes may call it apart, ptxas
    takes the warp to be divergent after every call. The factors of 2 keep LLVM from narrowing this one."""
    dividend = tl.full([], LOG2_E / DEEPEST, tl.float32).to(tl.float64)
    return Scale(top, (2 * dividend / temperature.to(tl.float64) * 0.5).to(tl.float32))


@triton.jit
def multiply(MODE: tl.constexpr, x, factor):
    return tl.inline_asm_elementwise(f"mul.{MODE}.f32 $0, $1, $2;", "=f,f,f", [x, factor], tl.float32, True, 1)


@triton.jit
def depth_of(x, scale):
    """How far below the top `x` lies, from 0 to 1. Saturation takes the NaN of inf - inf to 0, and so `x` must not be
    NaN itself."""
    return multiply("rn.sat", scale.top - x, scale.rate)


@triton.jit
def binned_depth(depth):
    """From 0 at the top to 1 in the last octave."""
    return multiply("rn.sat", depth, tl.full([], DEEPEST / OCTAVES, tl.float32))


@triton.jit
def bin_of(x, scale):
    """From 0 to LAST_BIN, and never lower for a lower logit. Divided by BINS_PER_OCTAVE it is the octave."""
    bins = tl.full([], LAST_BIN * SUBNORMAL_STEP, tl.float32)
    return multiply("rz", binned_depth(depth_of(x, scale)), bins).to(tl.int32, bitcast=True)


@triton.jit
def bin_width(scale):
    """In logits, roughly."""
    return 1 / (scale.rate * (DEEPEST * BINS_PER_OCTAVE))


@triton.jit
def weight_of(x, scale):
    depth = depth_of(x, scale)
    operands = [binned_depth(depth), tl.full([], OCTAVES, tl.float32), tl.full([], WHOLE_NUMBERS, tl.float32)]
    truncated = tl.inline_asm_elementwise("fma.rz.f32 $0, $1, $2, $3;", "=f,f,f,f", operands, tl.float32, True, 1)
    octave = truncated - WHOLE_NUMBERS
    exponent = tl.fma(depth, tl.full([], -DEEPEST, tl.float32), octave)
    fraction = tc.ex2(exponent)
    return (fraction * (TOP_WEIGHT * SUBNORMAL_STEP)).to(tl.uint32, bitcast=True)


@triton.jit
def octave_shift(octave):
    return tl.maximum(OCTAVES - octave, 0).to(tl.uint64)


@triton.jit
def mass_of(x, scale):
    octave = bin_of(x, scale).to(tl.uint32) // BINS_PER_OCTAVE
    return weight_of(x, scale).to(tl.uint64) << (OCTAVES - octave).to(tl.uint64)


@triton.jit
def share_of(total, p):
    """The least mass that is not below p * total, and at least 1. Takes p < 1."""
    fraction = (p * 2.0**32).to(tl.uint32).to(tl.uint64)
    low = ((total & 0xFFFFFFFF) * fraction + 0xFFFFFFFF) >> 32
    return tl.maximum((total >> 32) * fraction + low, 1)
