"""The k largest of a row by bisection, a pass for each bit: the reference of publishing and selecting."""

import triton.language as tl
import tilecast.language as tc

from lib.order import NEGATIVE_INFINITY_KEY, nan_as_lowest, order_key
from lib.scan import block_exclusive_sum, block_sum


@tc.thread
def read_key(read, row, i):
    return order_key(nan_as_lowest(read(row, i)))


@tc.thread
def count_from(read, row, count, least):
    found = 0
    for i in tl.range(tc.thread_id(), count, tc.num_threads(), loop_unroll_factor=1):
        found += (read_key(read, row, i) >= least).to(tl.int32)
    tc.barrier()
    return block_sum(found)


@tc.thread
def choose_plainly(read, row, count, k, chosen, TAKE_LOWEST: tl.constexpr):
    """Lists in `chosen`, rising, the i below `count` with the k largest `read(row, i)`, and returns how many they are.
    Ties go to the lowest i. NaN counts as -inf, which is only taken with TAKE_LOWEST. Ends with a barrier."""
    threshold = tl.to_tensor(0).to(tl.uint32)
    for bit in tl.range(31, -1, -1, loop_unroll_factor=1):
        trial = threshold | (1 << bit).to(tl.uint32)
        if count_from(read, row, count, trial) >= k:
            threshold = trial
    threshold = tl.maximum(threshold, NEGATIVE_INFINITY_KEY + (0 if TAKE_LOWEST else 1))
    ties_left = k - count_from(read, row, count, threshold + 1)
    taken = 0
    for first in tl.range(0, count, tc.num_threads(), loop_unroll_factor=1):
        i = first + tc.thread_id()
        key = tl.zeros_like(threshold)
        if i < count:
            key = read_key(read, row, i)
        ties_before, ties = block_exclusive_sum((key == threshold).to(tl.int32))
        take = key > threshold or (key == threshold and ties_before < ties_left)
        before, total = block_exclusive_sum(take.to(tl.int32))
        tl.store(chosen + taken + before, i, mask=take)
        taken += total
        ties_left -= ties
    tc.barrier()
    return taken
