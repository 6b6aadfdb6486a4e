"""FP8 quantisation of the hidden states, with one scale for each group of 128 values."""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from lib.floats import fp8_scale, to_fp8
from lib.scan import lanes_max

GROUP = 128
PER_LANE = 8  # One 16-byte load.
GROUP_LANES = GROUP // PER_LANE
LEAST_AMAX = 1e-10

Hidden = namedtuple("Hidden", ["values", "stride", "fp8", "fp8_stride", "scales", "token_stride", "group_stride"])


@tc.thread
def quantize_block(number, tokens, width, hidden, SCALE_FORMAT: tl.constexpr):
    """Block `number` takes the next groups, half a warp to each. There must be fewer than 2^31 groups."""
    row_groups = tl.cast(width // GROUP, tl.uint32)
    flat_group = (number * (tc.num_threads() // GROUP_LANES) + tc.thread_id() // GROUP_LANES).to(tl.uint32)
    token = (flat_group // row_groups).to(tl.int64)
    group = (flat_group % row_groups).to(tl.int64)
    part = tc.lane_id() % GROUP_LANES
    column = group * GROUP + part * PER_LANE + tl.arange(0, PER_LANE)

    x = tl.load(hidden.values + token * hidden.stride + column, mask=token < tokens).to(tl.float32)
    amax = lanes_max(tl.max(tl.abs(x)), GROUP_LANES)
    scale = fp8_scale(amax, LEAST_AMAX, SCALE_FORMAT)
    if token < tokens:
        tl.store(hidden.fp8 + token * hidden.fp8_stride + column, to_fp8(x, scale))
        tl.store(hidden.scales + token * hidden.token_stride + group * hidden.group_stride, scale, mask=part == 0)


@tc.thread
def quantize(
    hidden, hidden_stride0, hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0, hidden_scales_stride1,
    tokens, width, SCALE_FORMAT: tl.constexpr,
):
    tensors = Hidden(
        hidden, hidden_stride0, hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0,
        hidden_scales_stride1,
    )
    quantize_block(tl.program_id(0), tokens, width, tensors, SCALE_FORMAT)


@triton.jit
def reference(
    hidden, hidden_stride0, hidden_fp8, hidden_fp8_stride0, hidden_scales, hidden_scales_stride0, hidden_scales_stride1,
    width, SCALE_FORMAT: tl.constexpr,
):
    token = tl.program_id(0).to(tl.int64)
    for group in range(width // GROUP):
        column = group * GROUP + tl.arange(0, GROUP)
        x = tl.load(hidden + token * hidden_stride0 + column).to(tl.float32)
        scale = fp8_scale(tl.max(tl.abs(x)), LEAST_AMAX, SCALE_FORMAT)
        tl.store(hidden_fp8 + token * hidden_fp8_stride0 + column, to_fp8(x, scale))
        tl.store(hidden_scales + token * hidden_scales_stride0 + group * hidden_scales_stride1, scale)
