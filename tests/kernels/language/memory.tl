"""Atomics, and the order of a block's accesses."""

import triton
import triton.language as tl

from results import give


@triton.jit
def an_atomic_runs_once_for_each_element(out, work):
    first = tl.atomic_add(work, 5)
    second = tl.atomic_add(work, 5)
    olds = tl.atomic_add(work + 1 + tl.arange(0, 512) % 4, 1, mask=tl.arange(0, 512) < 510)
    swapped = tl.atomic_cas(work, 10, 3)
    tl.atomic_max(work + 5 + tl.arange(0, 2), tl.arange(0, 2) * 2 - 1)
    tl.atomic_xor(work, 6)
    give(out, first, second, swapped, tl.sum(olds), tl.load(work + tl.arange(0, 8)))
# gives: 0 5 10 32258 5 128 128 127 127 0 1 0


@triton.jit
def float_atomics_order_negative_numbers(out, work):
    floats = work.to(tl.pointer_type(tl.float32))
    values = tl.arange(0, 64) - 70.5
    tl.store(floats + tl.arange(0, 4), -100.0)
    tl.atomic_max(floats + tl.zeros_like(tl.arange(0, 64)), values)
    tl.atomic_max(floats + 1 + tl.zeros_like(tl.arange(0, 64)), values + 10)
    tl.atomic_min(floats + 2, -200.0)
    tl.atomic_add(floats + 3, 0.25)
    give(out, tl.load(floats + tl.arange(0, 4)))
# gives: -7.5 2.5 -200 -99.75


@triton.jit
def a_block_sees_its_own_accesses_in_order(out, ramp, work):  # num_warps: 8
    total = tl.zeros([1024], tl.int32)
    for turn in range(tl.load(ramp + 3)):
        counter = tl.load(work)
        tl.store(work, counter + 1)
        total += counter + tl.load(work)
    give(out, tl.min(total), tl.max(total))
# gives: 9 9


@triton.jit
def masks_and_bools_reach_memory(out, ramp, work):
    flags = work.to(tl.pointer_type(tl.int1))
    columns = tl.arange(0, 8)
    tl.store(flags + columns, tl.load(ramp + columns) % 3 == 0, mask=columns < 6)
    give(out, tl.load(flags + columns, mask=columns != 1, other=True), tl.load(ramp + 8 + (tl.arange(0, 1024) - 4) % 8).sum())
# gives: 1 1 0 1 0 0 0 0 11744


@triton.jit
def neighbouring_floats_are_added_together(out, work):
    columns = tl.arange(0, 1024)
    floats, halves = work.to(tl.pointer_type(tl.float32)), (work + 1024).to(tl.pointer_type(tl.float16))
    for _ in range(2):
        tl.atomic_add(floats + columns, columns * 0.5, mask=columns < 1000)
        tl.atomic_add(halves + columns, columns % 7, sem="relaxed")
        tl.atomic_add(halves + tl.arange(0, 256), 1)
    tl.debug_barrier()
    give(out, tl.sum(tl.load(floats + columns)), tl.load(floats + 996 + tl.arange(0, 8)), tl.load(halves + 252 + tl.arange(0, 8)))
# gives: 499500 996 997 998 999 0 0 0 0 2 4 6 8 8 10 12 0


@triton.jit
def a_load_starts_early_but_not_before_a_store(out, ramp, work):  # num_warps: 8
    columns = tl.arange(0, 1024)
    first = tl.sum(tl.load(ramp + columns))
    tl.store(tl.where(first < 0, ramp, work) + columns, first)
    second = tl.max(tl.load(ramp + 1024 + columns))
    give(out, tl.min(tl.load(work + 1023 - columns)), second + tl.load(ramp + second))
# gives: 523776 4094


@triton.jit
def a_loop_moves_whole_tiles(out, ramp):
    pointers, indices = ramp + tl.arange(0, 4) * 100, tl.arange(0, 4)
    for turn in range(tl.load(ramp + 5)):
        pointers += turn
        indices += -2
    give(out, tl.load(pointers), indices)
# gives: 10 110 210 310 -10 -9 -8 -7


@triton.jit
def a_turn_that_never_comes_may_divide_by_zero(out, ramp):  # num_stages: 2
    square = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)
    turns, total = tl.load(ramp + 4), tl.zeros((16, 16), tl.float32)
    for turn in range(turns):
        tile = tl.load(ramp + 12 // (turns - turn) * 16 + square).to(tl.float32)
        total += tl.dot(tile, (square % 17 == 0).to(tl.float32))
    give(out, tl.min(total))
# gives: 400
