"""One source for Triton and for tilecast: every operator on every pair of types, on awkward values."""

import triton
import triton.language as tl

COUNT: tl.constexpr = tl.constexpr(256)
TYPES: tl.constexpr = tl.constexpr(12)
RESULTS: tl.constexpr = tl.constexpr(24)


@triton.constexpr_function
def type_at(index):
    integers = [tl.int1, tl.int8, tl.uint8, tl.int16, tl.int32, tl.uint32, tl.int64, tl.uint64]
    return (integers + [tl.float16, tl.bfloat16, tl.float32, tl.float64])[index]


@triton.jit
def operand(integers, reals, index: tl.constexpr):
    if type_at(index).is_floating():
        return tl.load(reals + tl.arange(0, COUNT)).to(type_at(index))
    else:
        return tl.load(integers + tl.arange(0, COUNT)).to(type_at(index))


@triton.jit
def record(values, kinds, slot: tl.constexpr, x):
    """Stores a result without loss, and a number for its type."""
    if x.dtype.is_floating():
        tl.store(values + slot * COUNT + tl.arange(0, COUNT), x.to(tl.float64).to(tl.int64, bitcast=True))
        tl.store(kinds + slot, 1000 + x.dtype.fp_mantissa_width)
    else:
        tl.store(values + slot * COUNT + tl.arange(0, COUNT), x.to(tl.int64))
        tl.store(kinds + slot, x.dtype.int_bitwidth + 100 * x.dtype.is_int_signed())


@triton.jit
def with_tile(values, kinds, a, b):
    record(values, kinds, 0, a + b)
    record(values, kinds, 1, a - b)
    record(values, kinds, 2, a * b)
    record(values, kinds, 3, a < b)
    record(values, kinds, 4, a >= b)
    record(values, kinds, 5, a != b)
    record(values, kinds, 6, tl.minimum(a, b))
    record(values, kinds, 7, tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL))
    record(values, kinds, 8, tl.where(a == a, a, b))
    if a.dtype.is_floating() or b.dtype.is_floating():
        record(values, kinds, 9, a / b)
    else:
        record(values, kinds, 10, a ^ b)
        if a.dtype.is_int_signed() == b.dtype.is_int_signed():
            divisor = tl.where((b == 0) | (~b == 0), 1, b).to(b.dtype)
            record(values, kinds, 11, a // divisor)
            record(values, kinds, 12, a % divisor)
        if a.dtype != tl.int1 and b.dtype != tl.int1:
            record(values, kinds, 13, a >> (b & 7))
            record(values, kinds, 14, a << (b & 7))
    if b.dtype.is_floating() or not a.dtype.is_floating():
        record(values, kinds, 15, a.to(b.dtype))


@triton.jit
def with_constants(values, kinds, a):
    named = 0.1
    record(values, kinds, 16, a + 1)
    record(values, kinds, 17, a * 0.1)
    record(values, kinds, 18, a * named)
    record(values, kinds, 19, a > 0.1)
    record(values, kinds, 20, tl.maximum(a, 1))
    record(values, kinds, 21, -a)
    record(values, kinds, 22, tl.max(tl.reshape(a, 16, 16), 1)[:, None].broadcast_to(16, 16).reshape(COUNT))
    record(values, kinds, 23, tl.sum(tl.reshape(a, 128, 2), 1)[:, None].broadcast_to(128, 2).reshape(COUNT))


@triton.jit
def rules(integers, reals, values, kinds, FIRST: tl.constexpr):
    a = operand(integers, reals, FIRST)
    with_constants(values, kinds, a)
    for second in tl.static_range(TYPES):
        b = operand(integers + COUNT, reals + COUNT, second)
        with_tile(values + second * RESULTS * COUNT, kinds + second * RESULTS, a, b)
