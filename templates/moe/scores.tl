"""The scores and weights of MoE routing. Every variant calls these, so all give the same bits.

A score is NaN where its logit is, which lets the NaN rank last; `normalise` takes scores with that NaN made 0.
"""

import triton
import triton.language as tl
import tilecast.language as tc

from lib.floats import LARGEST, LEAST_NORMAL, LOG2_E

# ln(1 + t) / t on [0, 1], highest power first. In float32 the product with t is within 1.8e-7 relative.
LOG1P_COEFFICIENTS = (
    0.00536478404, -0.0300656334, 0.0792042837, -0.137537807, 0.191536456, -0.248571619, 0.33321321, -0.499996483, 1.0
)

# Adding one of these rounds a small float to a multiple of the unit, and leaves the count of units in its low bits.
# For example, 4.0 + 3 * 2^-21 has the bits 0x40800003.
COARSE_UNIT = 2.0**-21
COARSE_ROUNDER = 4.0
COARSE_ROUNDER_BITS = 0x40800000
FINE_UNIT = 2.0**-41
FINE_ROUNDER = 1.5 * 2.0**-18
FINE_ROUNDER_BITS = 0x36C00000


@triton.jit
def sigmoid(x):
    return tc.rcp(1.0 + tc.ex2(x * -LOG2_E))


@triton.jit
def sqrt_softplus(x):
    """softplus(x) is max(x, 0) + ln(1 + e^-|x|), which neither overflows nor cancels."""
    t = tc.ex2(tl.abs(x) * -LOG2_E)
    ratio = tl.fma(t, LOG1P_COEFFICIENTS[0], LOG1P_COEFFICIENTS[1])
    for coefficient in LOG1P_COEFFICIENTS[2:]:
        ratio = tl.fma(ratio, t, coefficient)
    return tl.sqrt(tl.fma(ratio, t, tl.minimum(tl.maximum(x, 0.0), LARGEST)))


@triton.jit
def softmax_term(x, peak):
    """e^(x - peak) for the row's largest logit `peak`, with +inf counted as the largest finite value."""
    finite_peak = tl.minimum(tl.maximum(peak, -LARGEST), LARGEST)
    return tc.ex2((tl.minimum(x, LARGEST, propagate_nan=tl.PropagateNan.ALL) - finite_peak) * LOG2_E)


@triton.jit
def split_term(term):
    """A softmax term as two integers. Their sums over up to 1024 experts are exact, and so the same in any order."""
    term = tl.maximum(term, 0.0)
    coarse = term + COARSE_ROUNDER
    fine = (term - (coarse - COARSE_ROUNDER)) + FINE_ROUNDER
    return coarse.to(tl.uint32, bitcast=True) - COARSE_ROUNDER_BITS, fine.to(tl.int32, bitcast=True) - FINE_ROUNDER_BITS


@triton.jit
def inverse_total(coarse, fine):
    """1 / the sum of a row's terms, from the sums of their two parts. Only a row of zero terms sums to less than 1."""
    return tc.rcp(tl.maximum(tl.fma(fine.to(tl.float32), FINE_UNIT, coarse.to(tl.float32) * COARSE_UNIT), 1.0))


def needs_total(scoring, has_bias, renormalize, epsilon):
    """Whether the softmax's denominator shows in the result. Where it would cancel, every variant takes it as 1."""
    return scoring == "softmax" and (has_bias or not renormalize or epsilon != 0)


@triton.jit
def score(logit, peak, inverse, SCORING: tl.constexpr):
    """Only the softmax uses the row's `peak` and its `inverse` total."""
    if SCORING == "softmax":
        result = softmax_term(logit, peak) * inverse
    elif SCORING == "sigmoid":
        result = sigmoid(logit)
    else:
        result = sqrt_softplus(logit)
    return result


@triton.jit
def normalise(chosen, total, EPSILON: tl.constexpr):
    """`total` is the sum of the chosen scores, added as a tree of neighbours in the order of their slots."""
    if EPSILON != 0:
        total += EPSILON
    return chosen * tl.where(total >= LEAST_NORMAL, tc.rcp(total), 0.0)
