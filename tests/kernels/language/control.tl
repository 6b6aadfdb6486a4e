"""Branches, loops, calls and what runs at compile time."""

import math
from collections import namedtuple

import triton
import triton.language as tl

from results import give

try:
    from a_module_that_is_not_there import LIMIT
except ImportError:
    LIMIT = 5

if LIMIT > 3:
    LOW, HIGH = 1, {"host": "code"}
    STEP: tl.constexpr = tl.constexpr(3)
else:
    STEP = 100

Span = namedtuple("Span", "start count WIDTH", defaults=[4])


class HostCode:
    def launch(self, *args, **options):
        with open(f"{self!r:>{10}}") as file:
            return {line: 1j for line in file}


@triton.jit
def sign(x):
    if x < 0:
        return -1
    for _ in range(x):
        return 1
    return 0


@triton.jit
def returns_leave_branches_and_loops(out, ramp):
    three = tl.load(ramp + 3)
    give(out, sign(-three), sign(three), sign(three - 3), 10 if three > 2 else 20.5)
    if three == 3:
        return
    give(out, 99)
# gives: -1 1 0 10


@triton.jit
def loops_break_and_continue(out, ramp):
    total = 0
    for i in range(tl.load(ramp + 20), 0, -STEP):
        if i % 2 == 0:
            continue
        if i < LIMIT + 1:
            break
        total += i
    steps = 0
    while True:
        found = steps * steps
        if found > total:
            break
        steps += 1
    unrolled = 0
    for j in tl.static_range(10):
        if j == steps:
            break
        if tl.load(ramp + j) == 2:
            continue
        unrolled += j
    give(out, total, found, unrolled, j)
# gives: 28 36 13 6


@triton.jit
def carried_variables_widen(out, ramp):
    total = 0
    span = Span(ramp, 0)
    a, b = 0, 1
    for _ in tl.range(tl.load(ramp + 3), loop_unroll_factor=2):
        total += tl.load(span.start + tl.arange(0, span.WIDTH)) * 0.5
        span = span._replace(start=span.start + span.WIDTH, count=span.count + 1)
        a, b = b, a + b
    give(out, total, span.count, a, b)
# gives: 6 7.5 9 10.5 3 2 3


def primes_below(end):
    found = []
    for n in range(2, end):
        if all(n % p for p in found):
            found.append(n)
    return found


@triton.jit
def python_runs_at_compile_time(out):
    primes: tl.constexpr = primes_below(12)
    tl.static_assert(f"{primes[::-2]} {tl.float16}" == "(11, 5, 2) fp16" and 1 < 2 <= 2 != 3 and "a" not in ("b", None))
    give(out, *[i * p for i, p in enumerate(primes) if i], triton.next_power_of_2(17), math.ceil(math.log2(9)), -(2**2))
# gives: 3 10 21 44 32 4 -4


@triton.jit
def an_absent_tensor_is_none(out, ramp, missing):
    give(out, missing is None, ramp is None, tl.load(missing) if missing is not None else 5)
# gives: 1 0 5
