"""Floats as unsigned integers of the same order, for integer reductions, radix digits and packed keys."""

import triton
import triton.language as tl

SIGN_BIT = 0x80000000
NEGATIVE_INFINITY_KEY = 0x007FFFFF
INFINITY_KEY = 0xFF800000


@triton.jit
def order_key(x):
    """A uint32 that compares as the float `x` does, with -0 equal to 0.

    A positive float gets its sign bit set, and a negative one has all its bits inverted:
         1.0  0x3F800000 -> 0xBF800000
        -1.0  0xBF800000 -> 0x407FFFFF

    A NaN lands outside [NEGATIVE_INFINITY_KEY, INFINITY_KEY], on either side, unless it went through `nan_as_lowest`.
    """
    bits = (x.to(tl.float32) + 0.0).to(tl.int32, bitcast=True)  # Adding zero turns -0 into 0.
    return bits.to(tl.uint32, bitcast=True) ^ ((bits >> 31).to(tl.uint32, bitcast=True) | SIGN_BIT)


@triton.jit
def falling_key(x):
    """The largest float has the least key."""
    return ~order_key(x)


@triton.jit
def nan_as_lowest(x):
    return tl.maximum(x, -float("inf"))


@triton.jit
def key_to_float(key):
    """The float32 whose order_key is `key`."""
    negative = (~key.to(tl.int32, bitcast=True)) >> 31
    return (key ^ (negative.to(tl.uint32, bitcast=True) | SIGN_BIT)).to(tl.float32, bitcast=True)
