"""Triton kernels for the tests of `tilecast.capture`. Without a GPU, Triton's interpreter runs them."""

import os
from typing import NamedTuple

import triton
import triton.language as tl

import captured_helpers
from captured_helpers import shift as shift_far

# The compiler could not tell which of these holds, but the running program can.
if len(os.environ) > 0:  # noqa: SIM108
    STEP = tl.constexpr(3)
else:
    STEP = tl.constexpr(4)


class Window(NamedTuple):
    start: int
    size: int


@triton.jit
def shift(values):
    return values + STEP


@triton.jit
def double(values):
    return values * 2


@triton.jit
def scale_rows(x, y, bias, x_stride, factor, columns, BLOCK: tl.constexpr):
    offsets = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < columns
    values = tl.load(x + tl.program_id(0) * x_stride + offsets, mask=inside) * factor
    if bias is not None:
        values += tl.load(bias + offsets, mask=inside)
    captured_helpers.put(y + tl.program_id(0) * columns, offsets, shift(shift_far(values)), inside)


@triton.jit
def flag_negatives(x, flag):
    target = flag + 0
    if tl.load(x) < 0:
        tl.store(target, 1)


@triton.jit
def combine(total, parts, window, ACTIVATION: tl.constexpr, SHAPE: tl.constexpr, FILL: tl.constexpr):
    offsets = tl.arange(0, SHAPE[0])
    inside = offsets < window.size
    first = tl.load(parts[0] + window.start + offsets, mask=inside, other=FILL)
    tl.store(total + offsets, ACTIVATION(first + tl.load(parts[1] + offsets, mask=inside, other=0)))


@triton.jit
def copy_block(source, target):
    target.store([0, 0], source.load([8, 16]))


@triton.jit
def square(value, result):
    tl.store(result, tl.load(result) * 0 + value * value)


@triton.jit
def add(x, AMOUNT: tl.constexpr):
    tl.store(x, tl.load(x) + AMOUNT)


def adder(amount):
    amount = tl.constexpr(amount)

    @triton.jit
    def add(x):
        tl.store(x, tl.load(x) + amount)

    return add


def by_block_size(call, quantiles):
    """Runs a trial once, and makes each faster than the one before."""
    call()
    by_block_size.time /= 2
    return [by_block_size.time] * len(quantiles)


by_block_size.time = 1.0
CONFIGURATIONS = [triton.Config({"BLOCK": block}, num_warps=warps) for block, warps in ((32, 1), (128, 4), (64, 2))]


@triton.autotune(CONFIGURATIONS, key=[], do_bench=by_block_size)
@triton.heuristics({"EVEN": lambda arguments: arguments["count"] % arguments["BLOCK"] == 0})
@triton.jit
def negate(x, y, count, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if EVEN:
        tl.store(y + offsets, -tl.load(x + offsets))
    else:
        tl.store(y + offsets, -tl.load(x + offsets, mask=offsets < count), mask=offsets < count)
