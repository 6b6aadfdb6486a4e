"""Products with FP8 operands through `mma.sync`, which takes them as float16."""

import tilecast.language as tc
import triton.language as tl

from lib.floats import FRACTION_BITS, power_of_two
from lib.scan import LANES, lanes_max, warp_max

BIAS = 127
HIGHEST = 14  # Twice 2^14 is still a float16.


@tc.thread
def widen(words):
    """Each word of four e4m3 becomes two words of two float16, exactly."""
    return tc.bitcast(tc.bitcast(words, tl.float8e4nv).to(tl.float16), tl.uint32)


@tc.thread
def fit_float16(values, COUNT: tl.constexpr):
    """Scales the values of COUNT lanes by a power of two, so that the largest lies between 2^14 and 2^15. Gives them as
    float16, and the factor that undoes it: [3, -100] gives [768, -25600] and 2^-8."""
    bits = tl.max(tl.abs(values)).to(tl.int32, bitcast=True)
    largest = warp_max(bits) if COUNT == LANES else lanes_max(bits, COUNT)
    shift = tl.maximum(largest >> FRACTION_BITS, HIGHEST + 1) - BIAS - HIGHEST
    return (values * power_of_two(BIAS - shift)).to(tl.float16), power_of_two(BIAS + shift)
