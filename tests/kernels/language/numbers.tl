"""Types, promotion and the operators."""

import triton
import triton.language as tl

from results import give


@triton.jit
def division_rounds_toward_zero_but_constants_round_down(out, ramp):
    seven = tl.load(ramp + 7)
    folded = -7
    give(out, -seven // 2, -seven % 2, seven % -2, folded // 2, -7 // 2, -7 % 2, seven / 2, (seven + 0.5) % -2)
# gives: -3 -1 1 -3 -4 1 3.5 1.5


@triton.jit
def integers_wrap_and_shift_by_their_sign(out, ramp):
    one = tl.load(ramp + 1)
    byte = (one * 200).to(tl.uint8)
    give(out, byte + 100, byte.to(tl.int8), (one << 31) >> 31, (one << 31).to(tl.uint32) >> 31, -one < one.to(tl.uint32))
    give(out + 5, one * 0x7FFFFFFF + 1, one.to(tl.int64) << 40, ~one, (one > 0) + (one > 0), (one > 0) + 1, (-one).to(tl.uint32).to(tl.int64))
# gives: 44 -56 -1 1 0 -2147483648 1099511627776 -2 0 2 4294967295


@triton.jit
def constants_give_way_to_tiles(out, ramp):
    half = tl.load(ramp + 1).to(tl.bfloat16)
    named = 0.001
    tl.static_assert((half * 0.001).dtype == tl.bfloat16 and (half * named).dtype == tl.float32)
    tl.static_assert((half / half).dtype == tl.float32 and (half + half.to(tl.float16)).dtype == tl.float16)
    tl.static_assert((half.to(tl.int8) * 1.5).dtype == tl.float32 and (half + half.to(tl.int8)).dtype == tl.float32)
    tl.static_assert((half.to(tl.uint32) + half.to(tl.int64)).dtype == tl.int64 and (2**31).dtype == tl.uint32)
    give(out, half + 0.001, half + 2**-7, half > 0.9999, (half + tl.arange(0, 256).to(tl.bfloat16) * 3).max())
# gives: 1 1.0078125 1 764


@triton.jit
def nan_is_ignored_unless_propagated(out, ramp):
    zero = tl.load(ramp).to(tl.float32)
    nan = zero / zero
    row = tl.where(tl.arange(0, 256) % 3 == 0, nan, tl.arange(0, 256) % 100)
    give(out, tl.maximum(nan, 1), tl.minimum(2, nan), tl.maximum(nan, 1, tl.PropagateNan.ALL), nan != nan, nan <= nan)
    give(out + 5, nan.to(tl.int32), nan.to(tl.int1), tl.max(row), tl.argmax(row, 0), tl.argmin(row, 0), 1 / -zero)
# gives: 1 2 nan 1 0 0 1 99 199 100 inf


@triton.jit
def a_product_is_rounded_before_a_sum(out, ramp):
    x = 1 + tl.load(ramp + 1) * 2.0**-13
    give(out, x * x - (1 + 2.0**-12), tl.fma(x, x, -(1 + 2.0**-12)) * 2**26)
# gives: 0 1


@triton.jit
def tiles_join_and_split(out, ramp):
    x = tl.load(ramp + tl.arange(0, 4))
    even, odd = tl.split(tl.reshape(tl.load(ramp + tl.arange(0, 1024)), 512, 2))
    give(out, tl.interleave(x, x * 10), tl.cat(x, -x), tl.sum(odd - even), tl.reshape(x, 2, 2).T)
# gives: 0 0 1 10 2 20 3 30 0 1 2 3 0 -1 -2 -3 512 0 2 1 3
