"""Ranges count as Python's do, at the ends of their types and with steps of either sign."""

import tilecast.language as tc
import triton
import triton.language as tl

from results import give


@triton.jit
def walk(start, stop, step):
    """The number of turns, and how far the last one is from the start. A wrapped counter is cut off."""
    turns, last = 0, start.to(tl.int64)
    for position in range(start, stop, step):
        turns += 1
        last = position.to(tl.int64)
        if turns == 50:
            break
    return turns, last - start.to(tl.int64)


@triton.jit
def a_run_time_step_has_either_sign(out, ramp):
    one = tl.load(ramp + 1)
    give(out, *walk(20, 2, -3 * one), *walk(2, 20, -3 * one), *walk(2, 20, 3 * one), *walk(20, 2, 3 * one), *walk(2, 20, one - 1))
# gives: 6 -15 0 0 6 15 0 0 0 0


@triton.jit
def a_counter_stops_at_the_end_of_int32(out, ramp):
    top = tl.load(ramp) + (2**31 - 1)
    give(
        out,
        *walk(0, top - 1000, 2**29),
        *walk(0, 2**31 - 1, 2**30),
        *walk(top - 5, top, 4),
        *walk(-top - 1, top, 2**30),
        *walk(0, -top - 1, -(2**30) - 1),
        *walk(top, -top, -top - 1),
        *walk(-top - 1, -top + 1, top),
    )
# gives: 4 0x60000000 2 0x40000000 2 4 4 0xC0000000 2 -0x40000001 2 -0x80000000 1 0


@triton.jit
def a_counter_stops_at_the_end_of_other_types(out, ramp):
    zero = tl.load(ramp)
    wide = zero.to(tl.int64) + (2**63 - 1)
    unsigned = ~zero.to(tl.uint32)
    give(out, *walk(wide - 10, wide, 8), *walk(-wide + 9, -wide - 1, -8), *walk(unsigned - 10, unsigned, 8))
# gives: 2 8 2 -8 2 8


@triton.jit
def unsigned_bounds_count_down_and_past_zero(out, ramp):
    five = tl.load(ramp + 5).to(tl.uint32)
    minus_two = -tl.load(ramp + 2)
    give(out, *walk(five, 0, -1), *walk(five, -1, -1), *walk(five, 0, minus_two), walk(minus_two, five, 1)[0])
    give(out + 7, *walk(five.to(tl.uint64), -1, -2))
# gives: 5 -4 6 -5 3 -4 7 3 -4


@triton.jit
def a_pipelined_loop_stops_at_the_end_of_int32(out, ramp, work):
    side = tl.arange(0, 16)
    square = work.to(tl.pointer_type(tl.float32)) + side[:, None] * 16 + side
    total = tl.zeros((16, 16), tl.float32)
    ones = total + tl.load(ramp + 1)
    tl.store(square, ones)
    tl.debug_barrier()
    for _ in range(0, tl.load(ramp) + (2**31 - 1), 2**29):
        total = tl.dot(tl.load(square), ones, total)
    give(out, tl.max(total))
# gives: 64


@tc.thread
def a_thread_stops_at_the_end_of_int32(out, ramp):  # num_warps: 1
    top = tl.load(ramp) + (2**31 - 1)
    give(out, *walk(0, top, 2**29), *walk(0, -top, 2**29), *walk(top, 0, -(2**30)))
# gives: 4 0x60000000 0 0 2 -0x40000000
