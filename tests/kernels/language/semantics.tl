"""Triton's finer rules: the types of literals, conversions, remainders, and NaN in a sort."""

import math
from collections import namedtuple

import triton
import triton.language as tl

from results import give

Gain = namedtuple("Gain", "factor WIDTH")


@triton.jit
def hundred():
    return 100


@triton.jit
def gains():
    return Gain(100, 2), 300.0


@triton.constexpr_function
def bare_hundred():
    return 100


@triton.jit
def a_returned_number_has_its_own_type(out, ramp):
    three = tl.load(ramp + 3).to(tl.int8)
    half = tl.load(ramp + 300).to(tl.float16)
    give(out, three * hundred(), three * gains()[0].factor, half * gains()[1], three * tl.cdiv(200, 2), -hundred() // 3)
    give(out + 5, tl.where(three > 0, hundred(), three) * 3, three * bare_hundred())
# gives: 300 300 90000 300 -33 300 44


@triton.jit
def numbers_in_an_assigned_tuple_have_their_own_types_and_stay_known(out, ramp):
    three = tl.load(ramp + 3).to(tl.int8)
    pair = (100, 0.5)
    BARE: tl.constexpr = (100, 0.5)
    gain = Gain(three, 2)
    for _ in range(three):
        gain = Gain(gain.factor + 1, gain.WIDTH)
    give(out, three * pair[0], three * BARE[0], tl.full([gain.WIDTH], gain.factor, tl.int32), three if three < 0 else 300)
# gives: 300 44 6 6 300


@triton.jit
def fma_and_umulhi_type_their_literals_first(out, ramp):
    half = tl.load(ramp + 300).to(tl.float16)
    brain = tl.load(ramp + 17).to(tl.bfloat16)
    give(out, tl.fma(half, half, 1.0), tl.fma(2.0**8, half, half), tl.fma(brain, brain, 0.5), tl.fma(half, half, 1))
    give(out + 4, tl.umulhi(tl.load(ramp + 6), 2**31))
# gives: 90001 77100 289.5 inf 3


@triton.jit
def anything_but_zero_is_true_in_memory(out, ramp, work):
    flags = work.to(tl.pointer_type(tl.int1))
    i = tl.load(ramp + tl.arange(0, 2))
    tl.store(flags + i, i * 256)
    tl.store(flags + 2 + i, i * 0.25)
    tl.store(flags + 4 + i, i.to(tl.int64) << 40)
    tl.store(flags + 6 + i, (i * 7).to(tl.int8))
    tl.debug_barrier()
    give(out, tl.load(work.to(tl.pointer_type(tl.uint8)) + tl.arange(0, 8)), tl.load(flags + i, i == 0, other=256))
# gives: 0 1 0 1 0 1 0 1 0 1


@triton.jit
def floats_saturate_at_narrow_integers(out, ramp):
    x = tl.join(200.0, -60000.0) * tl.load(ramp + 1)
    for dtype in (tl.float32, tl.float64, tl.float16, tl.bfloat16):
        give(out, x.to(dtype).to(tl.int8), (x * 2).to(dtype).to(tl.uint8), (x * -0.03).to(dtype).to(tl.int8) < 0)
        out += 6
    give(out, tl.full((), 1000.0, tl.int8))
# gives: 127 -128 255 0 1 0 127 -128 255 0 1 0 127 -128 255 0 1 0 127 -128 255 0 1 0 127


@triton.jit
def float_remainders_are_exact(out, ramp):
    one = tl.load(ramp + 1).to(tl.float32)
    give(out, one * 123456792 % 1001, one * -1e10 % 7, one * 2.0**127 % -3, one * 2.0**100 % (one * 2.0**-100 * 2.0**-49))
    give(out + 4, one.to(tl.float64) * 2.0**1000 % 7, one * 5 % math.inf, one % (one - 1), one * math.inf % 2, 1 / (one * -4 % 2))
    give(out + 9, 1e22 % 7.0, -1.0 % 4, 1 // 0.1)
# gives: 459 -4 2 0 2 5 nan nan -inf 4 3 9


@triton.jit
def softmax_normalises_along_its_axis(out, ramp):
    rows = tl.load(ramp + tl.arange(0, 2))[:, None] + tl.zeros((2, 2), tl.float32)
    give(out, tl.softmax(rows, 1, ieee_rounding=True), tl.softmax(rows.T, ieee_rounding=True))
    give(out + 8, tl.sum(tl.softmax(tl.cat(rows.ravel(), rows.ravel()).reshape(2, 4) * 0, -1), 1))
# gives: 0.5 0.5 0.5 0.5 0.5 0.5 0.5 0.5 1 1


@triton.jit
def only_float16_and_fp8_products_heed_out_dtype(out, ramp):
    tile = tl.zeros((32, 32), tl.float32) + tl.load(ramp + 64)
    for dtype in (tl.bfloat16, tl.float32, tl.float16, tl.float8e4nv):
        give(out, tl.max(tl.dot(tile.to(dtype), tile.to(dtype), out_dtype=tl.float16)))
        out += 1
# gives: 131072 131072 inf inf


@triton.jit
def a_sort_keeps_every_element_and_nan_is_largest(out, ramp):
    i = tl.load(ramp + tl.arange(0, 4))
    negative_nan = (i | -1).to(tl.float32, bitcast=True)
    x = tl.where(i == 1, negative_nan, tl.where(i == 2, -math.inf, 3.0 - i))
    for dtype in (tl.float32, tl.float64, tl.bfloat16):
        give(out, tl.sort(x.to(dtype)))
        out += 4
    zeros = ((i & 1) << 31).to(tl.float32, bitcast=True)
    give(out, tl.topk(x, 2), 1 / tl.sort(zeros), tl.sort(tl.maximum(x, -2, True).to(tl.float8e4nv), descending=True).to(tl.float32))
# gives: -inf 0 3 nan -inf 0 3 nan -inf 0 3 nan nan 3 -inf -inf inf inf nan 3 0 -2


@triton.jit
def a_descriptor_heeds_its_last_stride(out, ramp):
    give(out, tl.make_tensor_descriptor(ramp, [8], [2], [4]).load([4]))
# gives: 8 10 12 14


@triton.jit
def a_cast_that_changes_nothing_takes_any_rounding(out, ramp):
    x = tl.load(ramp + 1).to(tl.float32)
    give(out, x.to(tl.float32, "rtz"), x.to(tl.int32, "rtz", bitcast=True))
# gives: 1 0x3F800000


@triton.jit
def the_middle_of_a_chained_comparison_runs_once(out, ramp, work):
    inside = -1 < tl.atomic_add(work, 1) < 1
    give(out, inside, tl.atomic_add(work, 0))
# gives: 1 1


@triton.jit
def an_f_string_follows_its_formats(out, ramp):
    flipped = tl.inline_asm_elementwise(f"xor.b32 $0, $1, 0x{16:x};", "=r,r", [tl.load(ramp + 1)], tl.int32, True, 1)
    give(out, flipped, f"{255:#06x}|{-7:04d}|{'a':3}|{2.5:>6.2f}|{1.0}|{1 / 3}" == "0x00ff|-007|a  |  2.50|1.0|0.3333333333333333")
# gives: 17 1
