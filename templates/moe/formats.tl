"""The formats of the experts' weights: how they are multiplied, where their scales are, and what inputs they need."""

import tilecast.language as tc
import triton
import triton.language as tl

from lib.floats import fp8_scale

GROUP = 128  # The columns that share a scale, in FP8 inputs and in `fp8_block` weights.
LEAST_AMAX = 1e-10


def is_fp8(weight_format):
    return weight_format in ("fp8_block", "fp8_channel")


def is_four_bit(weight_format):
    return weight_format in ("mxfp4", "int4")


@triton.jit
def start_product(weights, inputs, total=None, WEIGHTS_RIGHT: tl.constexpr = False):
    """Starts `total + weights inputs^T` on two shared tiles, or with WEIGHTS_RIGHT its transposition.

    The tensor cores take these weights as they are stored. Those of 4 bits go through four_bit.tl instead."""
    if WEIGHTS_RIGHT:
        return tc.async_dot(inputs, weights.T, total)
    else:
        return tc.async_dot(weights, inputs.T, total)


@triton.jit
def scale_pointers(scales, expert, rows, group, FORMAT: tl.constexpr):
    """To the scales of these rows of an expert's matrix, in one group of columns."""
    first = scales.pointer + expert.to(tl.int64) * scales.strides[0]
    if FORMAT == "fp8_block":
        return first + rows // GROUP * scales.strides[1] + group
    else:
        return first + rows * scales.strides[1]


@triton.jit
def quantize(values, amax):
    """Gives float32 values in e4m3, and the scale of their group, whose largest magnitude is `amax`."""
    scale = fp8_scale(amax, LEAST_AMAX, "f32")
    return (values * tl.div_rn(1.0, scale)).to(tl.float8e4nv), scale
