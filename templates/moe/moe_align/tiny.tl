"""Alignment of a handful of ids, with one thread for each place of the output.

The guard makes a block at least as long as the list of ids, so every bucket in use takes exactly one. Each thread sorts
all the ids in its own registers and picks the one that lands on its place. Nothing crosses lanes, and nothing loops.
"""

import triton.language as tl
import tilecast.language as tc

from buckets import load_ids, make_reader, to_buckets, to_label, u32
from lib.network import sort_rising


@tc.thread
def align(
    ids, sorted_ids, expert_ids, padded_count, capacity, short_block, id_count, lowest_id, num_experts, expert_map,
    ignore_invalid, MOST_BUCKETS: tl.constexpr, LIMIT: tl.constexpr, DEPENDENT: tl.constexpr,
):
    if DEPENDENT:
        tc.launch_dependents()
    reader = make_reader(ids, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    my_block = u32(tl.program_id(0))
    my_place = u32(tl.program_id(1) * tc.num_threads() + tc.thread_id())
    index = tl.arange(0, LIMIT)
    unsorted = to_buckets(reader, load_ids(reader, index, reader.id_count), MOST_BUCKETS)
    key = sort_rising(unsorted * LIMIT + index)  # The index keeps equal buckets in order.
    bucket = key // LIMIT

    block = u32(0)
    place = u32(0)
    used = u32(0)
    my_id = reader.id_count
    my_bucket = u32(MOST_BUCKETS)
    for rank in tl.static_range(LIMIT):
        if rank > 0:
            opens = bucket[rank] != bucket[rank - 1]
            block = block + u32(opens)
            place = tl.where(opens, 0, place + 1)
        kept = bucket[rank] < MOST_BUCKETS
        mine = kept & (block == my_block) & (place == my_place)
        my_id = tl.where(mine, key[rank] % LIMIT, my_id)
        my_bucket = tl.where(mine, bucket[rank], my_bucket)
        used = tl.where(kept, block + 1, used)

    position = my_block * u32(short_block) + my_place
    tl.store(sorted_ids + position, my_id, mask=(my_place < u32(short_block)) & (position < u32(capacity)))
    label = tl.where(my_bucket < MOST_BUCKETS, to_label(reader, my_bucket), -1)
    tl.store(expert_ids + my_block, label, mask=my_place == 0)
    tl.store(padded_count, used * u32(short_block), mask=position == 0)
