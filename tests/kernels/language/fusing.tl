"""A launch with `fuse` rounds a product and its sum once. (1 + e)^2 is 1 + 2 e + e^2, and rounding loses the e^2."""

import triton
import triton.language as tl

from results import give


@triton.jit
def _what_is_left(out, ramp):
    near_one = 1 + tl.load(ramp + 1) * 2.0**-13
    rounded = 1 + 2.0**-12
    pair = tl.where(tl.arange(0, 256) % 128 == 0, near_one, 0.0)
    terms = pair * tl.where(tl.arange(0, 256) == 0, near_one, -near_one)
    results = near_one * near_one - rounded, rounded - near_one * near_one, -rounded + near_one * near_one, tl.sum(terms)
    give(out, *[result * 2.0**26 for result in results])


@triton.jit
def products_are_rounded(out, ramp):
    _what_is_left(out, ramp)
# gives: 0 0 0 0


@triton.jit
def products_are_fused(out, ramp):  # fuse: true
    _what_is_left(out, ramp)
# gives: 1 -1 1 1


@triton.jit
def quotients_keep_their_range(out, ramp):  # fuse: true
    one = tl.load(ramp + 1).to(tl.float32)
    huge, tiny = one * 2.0**127, one * 2.0**-140
    give(out, huge / huge, tiny / tiny, one / huge * 2.0**127, one / (one - 1), (one - 1) / (one - 1), one * 3 / 4)
# gives: 1 1 1 inf nan 0.75
