"""Alignment of at most 32 * PER_LANE ids, in registers alone and in a time that does not depend on the experts.

Every warp of the grid sorts all the ids by itself, and then writes whole blocks of the output that no other warp
touches. Sorting is a few ballots: they tell each id which others are in its bucket, and which are in a lower one.
"""

import triton.language as tl
import tilecast.language as tc

from buckets import bit_length, divide, fill, load_ids, make_reader, make_writer, to_buckets, to_label
from lib.scan import LANES


@tc.thread
def compare_all(bucket, DROPPED: tl.constexpr):
    """Element [i, j] of the results marks the lanes whose bucket[j] is equal to, and lower than, this lane's bucket[i]."""
    PER_LANE: tl.constexpr = bucket.shape[0]
    equal = tl.full((PER_LANE, PER_LANE), 0xFFFFFFFF, tl.uint32)
    lower = tl.zeros((PER_LANE, PER_LANE), tl.uint32)
    for bit in tl.static_range(bit_length(DROPPED)):
        is_set = (bucket & (1 << bit)) != 0
        clear = ~tc.ballot(is_set)[None, :]
        mine = tl.where(is_set, tl.full((), 0xFFFFFFFF, tl.uint32), 0)[:, None]
        equal &= clear ^ mine
        lower = (lower & clear) | (mine & (lower | clear))
    return equal, lower


@tc.thread
def align_few(reader, writer, worker, workers, MOST_BUCKETS: tl.constexpr, PER_LANE: tl.constexpr):
    """Called by `workers` warps, of which this one is number `worker`."""
    id_count = reader[2]
    sorted_ids, capacity, expert_ids, label_count, padded_count, divisor = writer
    lane = tc.lane_id().to(tl.uint32)
    part = tl.arange(0, PER_LANE)
    index = part * LANES + lane
    bucket = to_buckets(reader, load_ids(reader, index, id_count), MOST_BUCKETS)
    label = to_label(reader, bucket)
    kept = bucket < MOST_BUCKETS

    equal, lower = compare_all(bucket, MOST_BUCKETS)
    earlier = tl.where(part[None, :] < part[:, None], equal, tl.where(part[None, :] == part[:, None], equal & tc.lanes_below(), 0))
    block_in_bucket, place = divide(tl.sum(tc.popcount(earlier), axis=1).to(tl.uint32), divisor)
    opens_block = kept & (place == 0)
    openers = tc.ballot(opens_block)
    my_block = tl.sum(tc.popcount(lower & openers[None, :]), axis=1).to(tl.uint32) + block_in_bucket
    if (worker == 0) & (lane == 0):
        tl.store(padded_count, tl.sum(tc.popcount(openers)) * divisor[0])

    number = worker.to(tl.uint32)
    while number < label_count:
        start = number * divisor[0]
        member = kept & (my_block == number)
        members = tl.sum(tc.popcount(tc.ballot(member))).to(tl.uint32)
        tl.store(sorted_ids + (start + place), index, mask=member)
        tl.store(expert_ids + number + tl.zeros_like(part), label, mask=member & opens_block)
        tl.store(expert_ids + number, -1, mask=(members == 0) & (lane == 0))
        fill(sorted_ids, start + members + lane, tl.minimum(start + divisor[0], capacity), LANES, id_count)
        number += workers


@tc.thread
def align(
    ids, id_count, lowest_id, num_experts, expert_map, ignore_invalid, sorted_ids, capacity, expert_ids, label_count,
    padded_count, short_block, block_inverse, MOST_BUCKETS: tl.constexpr, LIMIT: tl.constexpr, DEPENDENT: tl.constexpr,
):
    if DEPENDENT:
        tc.launch_dependents()
    reader = make_reader(ids, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    worker = tl.program_id(0) * tc.num_warps() + tc.warp_id()
    align_few(reader, writer, worker, tl.num_programs(0) * tc.num_warps(), MOST_BUCKETS, LIMIT // LANES)
