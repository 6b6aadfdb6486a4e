"""Alignment in plain tile code: one block counts, then one block for each bucket gathers its ids in order.

A bucket is an id less `lowest_id`, which is -1 where that id keeps blocks of its own and 0 otherwise.
"""

import triton
import triton.language as tl

STEP = 512


@triton.jit
def mapped(expert, expert_map, num_experts):
    known = (expert >= 0) & (expert < num_experts)
    target = tl.load(expert_map + expert, mask=known, other=-1)
    return tl.where((target >= 0) & (target < num_experts), target, -1)


@triton.jit
def buckets_at(index, ids, ids_stride0, id_count, row_ids, expert_map, ignore_invalid, lowest_id, num_experts):
    """The buckets of the ids at these flat indices, or -1 for those that are dropped."""
    expert = tl.load(ids + index // row_ids * ids_stride0 + index % row_ids, mask=index < id_count, other=-2)
    expert = tl.where((expert >= lowest_id) & (expert < num_experts), expert, -2).to(tl.int32)
    if expert_map is not None:
        if ignore_invalid:
            expert = mapped(expert, expert_map, num_experts)
    return tl.where(expert >= lowest_id, expert - lowest_id, -1).to(tl.int32)


@triton.jit
def fill(target, start, end, value):
    for first in range(start, end, STEP):
        index = first + tl.arange(0, STEP)
        tl.store(target + index, value, mask=index < end)


@triton.jit
def count(
    ids, ids_stride0, id_count, row_ids, block, expert_map, ignore_invalid, lowest_id, num_experts, sorted_ids,
    capacity, expert_ids, label_count, padded_count, counts, starts, MOST_BUCKETS: tl.constexpr,
):
    """Finds each bucket's count and start, and fills the outputs' unused ends."""
    bucket = tl.arange(0, triton.next_power_of_2(MOST_BUCKETS))
    exists = bucket < MOST_BUCKETS
    tl.store(counts + bucket, 0, mask=exists)
    tl.debug_barrier()
    for first in range(0, id_count, STEP):
        index = first + tl.arange(0, STEP)
        found = buckets_at(
            index, ids, ids_stride0, id_count, row_ids, expert_map, ignore_invalid, lowest_id, num_experts
        )
        tl.atomic_add(counts + found, 1, mask=found >= 0, sem="relaxed")
    tl.debug_barrier()

    padded = tl.cdiv(tl.load(counts + bucket, mask=exists, cache_modifier=".cg").to(tl.int64), block) * block
    tl.store(starts + bucket, tl.cumsum(padded, axis=0) - padded, mask=exists)
    total = tl.sum(padded)
    tl.store(padded_count, total)
    fill(sorted_ids, total, capacity, id_count)
    fill(expert_ids, total // block, label_count, -1)


@triton.jit
def gather(
    ids, ids_stride0, id_count, row_ids, block, expert_map, ignore_invalid, lowest_id, num_experts, sorted_ids,
    expert_ids, counts, starts,
):
    bucket = tl.program_id(0)
    if tl.load(counts + bucket) == 0:
        return
    start = tl.load(starts + bucket).to(tl.int64)
    end = start
    for first in range(0, id_count, STEP):
        index = first + tl.arange(0, STEP)
        found = buckets_at(
            index, ids, ids_stride0, id_count, row_ids, expert_map, ignore_invalid, lowest_id, num_experts
        )
        member = (found == bucket).to(tl.int32)
        tl.store(sorted_ids + end + tl.cumsum(member, axis=0) - 1, index, mask=member != 0)
        end += tl.sum(member)

    label = (bucket + lowest_id).to(tl.int32)
    if expert_map is not None:
        if not ignore_invalid:
            label = mapped(label, expert_map, num_experts)
    fill(sorted_ids, end, tl.cdiv(end, block) * block, id_count)
    fill(expert_ids, start // block, tl.cdiv(end, block), label)
