"""The function between an expert's two products, in float32. A NaN stays a NaN through every clamp."""

from collections import namedtuple

import triton
import triton.language as tl
from triton.language.extra import libdevice

from moe.scores import sigmoid

Activation = namedtuple("Activation", "name limit alpha beta linear_beta")

ROOT_OF_HALF = 0.7071067811865476
ROOT_OF_2_OVER_PI = 0.7978845608028654
GELU_CUBIC = 0.044715


def is_gated(activation):
    return activation.name != "relu2_no_mul"


@triton.jit
def w13_row(column, half, INTERMEDIATE: tl.constexpr, ACTIVATION: tl.constexpr):
    """The row of w13 that gives an activation its gate, where `half` is 0, or its other factor, where it is 1."""
    if ACTIVATION.name == "swigluoai":
        return 2 * column + half
    else:
        return half * INTERMEDIATE + column


@triton.jit
def at_most(x, limit):
    return tl.minimum(x, limit, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def at_least(x, limit):
    return tl.maximum(x, limit, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def soft_clamp(x, limit):
    return limit * libdevice.tanh(x * (1 / limit))


@triton.jit
def activate(gate, up, ACTIVATION: tl.constexpr):
    """`up` is not used by an activation that is not gated."""
    name: tl.constexpr = ACTIVATION.name
    limit: tl.constexpr = ACTIVATION.limit
    if limit > 0:
        up = at_least(at_most(up, limit), -limit)
    if name == "relu2_no_mul":
        positive = at_least(gate, 0.0)
        return positive * positive
    elif name == "gelu":
        return 0.5 * gate * (1.0 + tl.erf(gate * ROOT_OF_HALF)) * up
    elif name == "gelu_tanh":
        inner = ROOT_OF_2_OVER_PI * (gate + GELU_CUBIC * gate * gate * gate)
        return gate * sigmoid(2.0 * inner) * up
    elif name == "swiglustep":
        return at_most(gate * sigmoid(gate), limit) * up
    elif name == "situ":
        if ACTIVATION.linear_beta > 0:
            up = soft_clamp(up, ACTIVATION.linear_beta)
        return soft_clamp(gate, ACTIVATION.beta) * sigmoid(gate) * up
    else:
        if limit > 0:
            gate = at_most(gate, limit)
        if ACTIVATION.beta != 0:
            up += ACTIVATION.beta
        return gate * sigmoid(gate * ACTIVATION.alpha) * up
