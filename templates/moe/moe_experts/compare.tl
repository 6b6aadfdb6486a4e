"""For `check`: whether each row of the output is close to the reference's, in the L2 norm."""

import triton
import triton.language as tl

from moe.formats import is_fp8

COLUMNS = 512
TOLERANCE = 0.015
FP8_TOLERANCE = 0.08  # Variants round the activations in different ways, and e4m3 is out by up to 6 %.


@triton.jit
def rows_agree(output, expected_output, output_stride0, mismatches, WIDTH: tl.constexpr, WEIGHT_FORMAT: tl.constexpr):
    """An element that is NaN in both counts as equal."""
    start = tl.program_id(0).to(tl.int64) * output_stride0
    error = 0.0
    norm = 0.0
    for first in range(0, WIDTH, COLUMNS):
        columns = first + tl.arange(0, COLUMNS)
        got = tl.load(output + start + columns, columns < WIDTH).to(tl.float32)
        expected = tl.load(expected_output + start + columns, columns < WIDTH).to(tl.float32)
        equal = (got == expected) | ((got != got) & (expected != expected))
        error += tl.sum(tl.where(equal, 0.0, (got - expected) * (got - expected)))
        norm += tl.sum(tl.where(tl.abs(expected) < float("inf"), expected * expected, 0.0))
    tolerance: tl.constexpr = FP8_TOLERANCE if is_fp8(WEIGHT_FORMAT) else TOLERANCE
    if not error <= tolerance * tolerance * norm:
        tl.atomic_add(mismatches, WIDTH)
