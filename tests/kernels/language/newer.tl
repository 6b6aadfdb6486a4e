"""What Triton added after 3.6, its less known names, and Inductor's helpers."""

import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers
from triton.language.extra import libdevice

from results import give


@triton.jit
def tiles_join_along_any_axis(out, ramp):
    x = tl.reshape(tl.load(ramp + tl.arange(0, 4)), 2, 2)
    give(out, tl.cat(x, x + 4, dim=1), tl.cat(x, x + 4), tl.squeeze(tl.unsqueeze(x, -1), -1)[None, None:None:None])
# gives: 0 1 4 5 2 3 6 7  0 1 2 3 4 5 6 7  0 1 2 3


@triton.jit
def newer_keywords(out, ramp):
    x = tl.load(ramp + tl.arange(0, 4))
    products = tl.cumprod((x + 10).to(tl.int8), dtype=tl.int32)
    give(out, tl.topk(3 - x, 2, descending=False), products, tl.expect_zero(tl.fdiv(x, 2.0, approx=True), x == 0))
# gives: 0 1  10 110 1320 17160  0 0.5 1 1.5


@triton.jit
def lesser_known_names(out, ramp):
    x = tl.load(ramp.to(tl.pi32_t) + tl.arange(0, 4))
    bits = (x + 0.0).to(tl.core.get_int_dtype(32, True), bitcast=True) >> 23
    found = hasattr(x, "dtype") + 2 * hasattr(x, "stride") + 4 * hasattr(tl, "squeeze") + getattr(tl, "absent", 8)
    count = 0
    while tl.condition((following := count + 1) < 3, disable_licm=True):
        count = following
    target = tl.target_info.cuda_capability_geq(8) and not tl.target_info.is_hip()
    give(out, x.logical_and(x < 3), (x == 0).logical_or(x & 2), bits, tl.standard._log2(64), found, count, target)
    are_pointers = [isinstance(kind, tl.pointer_type) for kind in (ramp.dtype, x.dtype)]
    give(out + 16, *are_pointers, isinstance(x.type, tl.block_type))
# gives: 0 1 1 0  1 0 1 1  0 127 128 128  6 13 2 1  1 0 1


@triton.jit
def steps_to_one(n, limit):
    steps = 0
    while n > 1 and steps < limit:
        n = 3 * n + 1 if n % 2 else n // 2
        steps += 1
    return steps


@triton.jit
def elements_take_their_own_paths(out, ramp):
    x = tl.load(ramp + tl.arange(0, 1024))
    sums, halves = tl.map_elementwise(lambda a, b, c: (a + b, b + c, c + a, a / 2, b / 2, c / 2), x * 0 + 1, pack=3)
    steps = tl.map_elementwise(steps_to_one, tl.load(ramp + tl.arange(0, 8)), 10)
    give(out, steps, tl.sum(sums), tl.sum(halves), tl.sum(tl.map_elementwise(lambda a, b: (a, b), x, pack=2) == x))
# gives: 0 0 1 7 2 5 8 10  2048 512 1024


@triton.jit
def a_flag_hands_data_to_another_block(out, work):  # grid: 2
    at = tl.arange(0, 256)
    if tl.atomic_add(work + 2, 1, sem="relaxed") == 0:  # The block that comes first.
        tl.store(work + 256 + at, at)
        tl.atomic_store(work, 7)
    else:
        tl.atomic_poll(work, 7)
        total = tl.sum(tl.load(work + 511 - at))
        in_time = tl.atomic_poll(work + tl.arange(0, 2), 7, timeout_ns=1000)
        give(out, total, in_time, tl.atomic_load(work + 257 + tl.arange(0, 2), sem="relaxed"), tl.atomic_load(work))
# gives: 32640 1 0 1 2 7


@triton.aggregate
class Line:
    """A docstring."""

    start: tl.tensor
    step: tl.constexpr = 0.1

    @triton.jit
    def at(self, position):
        return self.start + position * self.step

    @staticmethod
    @triton.jit
    def level(start):
        return Line(start, step=0)


@triton.aggregate
class Ray(Line):
    count: tl.constexpr

    @triton.constexpr_function
    def __init__(self, start, count):
        self.start = start
        self.count = 2 * count

    @triton.jit
    def points(self):
        return self.at(tl.arange(0, self.count).to(tl.float64))


@triton.jit
def aggregates_have_fields_and_methods(out, ramp):
    ray = Ray(tl.load(ramp + 1), 1)
    for _ in range(tl.load(ramp + 3)):
        ray = tl.core.aggregate_replace(ray, start=ray.start * 2)
    line = Line.level(ray.start)
    give(out, ray.points(), line.at(5), isinstance(ray, Line), isinstance(line, Ray))
# gives: 8 8.1 8 1 0


@triton.jit
def products_of_many_batches(out, ramp):
    x = tl.reshape(tl.load(ramp + tl.arange(0, 8)), 2, 2, 1, 2).to(tl.float32)
    give(out, tl.dot(x, tl.trans(x), input_precision="bf16x3"))
# gives: 1 13 41 85


@triton.jit
def floats_by_their_bits(out, ramp):
    x = tl.load(ramp + tl.arange(0, 4)) - 1.0
    least = libdevice.nextafter(x, 1.5)
    give(out, least > x, libdevice.ilogb(least), libdevice.ldexp(least, 149) == 1, *triton_helpers.frexp(x * 3))
# gives: 1 1 1 0  -1 -149 0 0  0 1 0 0  -0.75 0 0.75 0.75  2 0 2 3


@triton.jit
def inductors_helpers(out, ramp):
    i = tl.load(ramp + tl.arange(0, 4))
    x = tl.where(i == 2, float("nan"), i - 1.0)
    mean, m2, weight = triton_helpers.welford_reduce(i + 0.0, i * 0.0, i * 0.0, i * 0.0, True)
    moments = triton_helpers.welford(*triton_helpers.welford_reduce(i + 4.0, mean, m2, weight, False), 0)
    peaks = tl.where(i < 2, 1.0, float("-inf"))
    running = triton_helpers.online_softmax_combine(peaks, peaks > 0, peaks, False)
    softmax = triton_helpers.online_softmax_reduce(*running, 0, True)
    floors = triton_helpers.div_floor_integer(i - 3, 2), triton_helpers.remainder_integer(i - 3, 2)
    greater = triton_helpers.maximum(x, 0.5)
    places = triton_helpers.max_with_index(x, i, 0)[1], triton_helpers.min_with_index(i // 2, i, 0)[1]
    give(out, *moments, *softmax, *floors, greater != greater, *places, triton_helpers.select_one(x, i == 3, 0))
# gives: 3.5 42 8  1 4  -2 -1 -1 0  1 0 1 0  0 0 1 0  2 0 2
