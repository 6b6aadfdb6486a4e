"""A row's softmax, for log-probabilities. Its sum is an integer, so it does not depend on the order of its terms."""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.floats import INFINITY, LOG2_E
from sampling.noise import fast_log, tempered

# A term, from 0 to 1, counts in units of 2^-42, as two limbs of 21 bits. Adding a larger float rounds a number to that
# float's last place, and leaves the count of those places in the sum's low bits:
#   0.75 + 4.0 has the bits of 4.0, plus 0.75 * 2^21
LIMB_BITS = 21
HIGH_BASE, HIGH_BASE_BITS = 4.0, 0x40800000
LOW_BASE, LOW_BASE_BITS = 3 * 2.0**-20, 0x36400000  # What the high limb leaves over may be negative.

Softmax = namedtuple("Softmax", ["top", "inverse_temperature", "log_total"])


@triton.jit
def term_limbs(x, top, inverse_temperature):
    """Of exp((x - top) / temperature). NaN counts as -inf, and the NaN of inf - inf as 0."""
    term = tc.ex2(tl.minimum((tl.maximum(x, -INFINITY) - top) * (inverse_temperature * LOG2_E), 0.0))
    high = term + HIGH_BASE
    low = term - (high - HIGH_BASE) + LOW_BASE
    return high.to(tl.int32, bitcast=True) - HIGH_BASE_BITS, low.to(tl.int32, bitcast=True) - LOW_BASE_BITS


@triton.jit
def join_limbs(high, low):
    return ((high.to(tl.int64) << LIMB_BITS) + low).to(tl.uint64)


@triton.jit
def make_softmax(top, inverse_temperature, total):
    return Softmax(top, inverse_temperature, fast_log(total.to(tl.float32) * 2.0 ** (-2 * LIMB_BITS)))


@triton.jit
def log_probability(x, softmax):
    return tempered(x, softmax.top, softmax.inverse_temperature) - softmax.log_total
