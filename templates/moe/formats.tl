"""The formats of the experts' weights: where a weight's scale is, and how the inputs of a product are quantised."""

import triton
import triton.language as tl

from lib.floats import fp8_scale

GROUP = 128  # The columns that share a scale, in FP8 inputs and in `fp8_block` weights.
LEAST_AMAX = 1e-10


def is_fp8(weight_format):
    return weight_format in ("fp8_block", "fp8_channel")


@triton.jit
def scale_pointers(scales, expert, rows, group, FORMAT: tl.constexpr):
    """To the scales of these rows of an expert's matrix, in one group of columns."""
    first = scales.pointer + expert.to(tl.int64) * scales.strides[0]
    if FORMAT == "fp8_block":
        return first + rows // GROUP * scales.strides[1] + group
    else:
        return first + rows * scales.strides[1]


@triton.jit
def quantize(groups):
    """Takes float32 with a group along the last axis. Gives it in e4m3, and each group's scale."""
    scale = fp8_scale(tl.max(tl.abs(groups), axis=-1, keep_dims=True), LEAST_AMAX, "f32")
    return (groups * tl.div_rn(1.0, scale)).to(tl.float8e4nv), scale
