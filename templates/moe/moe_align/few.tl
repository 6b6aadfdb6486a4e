"""Alignment of at most 32 * PER_LANE ids, in registers alone and in a time that does not depend on the experts.

Every warp of the grid sorts all the ids by itself, and then writes whole blocks of the output that no other warp
touches. Sorting is a few ballots: they tell each id which others are in its bucket, and which are in a lower one.
"""

import triton.language as tl
import tilecast.language as tc

from buckets import ALL_LANES, ballot_bit, bit_length, in_blocks, load_ids, make_reader, make_writer, to_buckets
from buckets import to_label, u32, warp_fill
from lib.scan import LANES


@tc.thread
def compare_all(bucket, DROPPED: tl.constexpr):
    """Element [i, j] of the results marks the lanes whose bucket[j] equals, and is below, this lane's bucket[i].

    With one bucket a lane, and 2, 7, 2 and 3 in lanes 0 to 3, lane 3 gets 0b1000 and 0b0101. The bits are compared
    from the lowest up, so a higher bit that differs overrules the lower ones."""
    PER_LANE: tl.constexpr = bucket.shape[0]
    equal = tl.full((PER_LANE, PER_LANE), ALL_LANES, tl.uint32)
    lower = tl.zeros((PER_LANE, PER_LANE), tl.uint32)
    for bit in tl.static_range(bit_length(DROPPED)):
        ballots = [ballot_bit(bucket[part], bit) for part in range(PER_LANE)]
        clear = ~tc.tile([ballot[0] for ballot in ballots])[None, :]
        mine = tc.tile([ballot[1] for ballot in ballots])[:, None]
        equal &= clear ^ mine
        lower = (lower & clear) | (mine & (lower | clear))
    return equal, lower


@tc.thread
def count_lanes(masks):
    return u32(tl.sum(tc.popcount(masks), axis=len(masks.shape) - 1))


@tc.thread
def align_few(reader, writer, worker, workers, MOST_BUCKETS: tl.constexpr, PER_LANE: tl.constexpr):
    """Called by `workers` warps, of which this one is number `worker`."""
    lane = u32(tc.lane_id())
    part = tl.arange(0, PER_LANE)
    index = part * LANES + lane
    bucket = to_buckets(reader, load_ids(reader, index, reader.id_count), MOST_BUCKETS)
    label = to_label(reader, bucket)
    kept = bucket < MOST_BUCKETS

    # An id's rank in its bucket gives its block in that bucket, and its place there. Lower buckets' blocks come first.
    equal, lower = compare_all(bucket, MOST_BUCKETS)
    earlier = tl.where(part[None, :] < part[:, None], equal, 0)
    earlier = tl.where(part[None, :] == part[:, None], equal & tc.lanes_below(), earlier)
    block_in_bucket, place = in_blocks(count_lanes(earlier), writer)
    is_first = kept & (place == 0)
    first_lanes = tc.ballot(is_first)
    my_block = count_lanes(lower & first_lanes[None, :]) + block_in_bucket

    # Write this warp's blocks: their ids, their label and their padding.
    for number in tl.range(u32(worker), writer.label_count, u32(workers), loop_unroll_factor=1):
        start = number * writer.block
        member = kept & (my_block == number)
        members = count_lanes(tc.ballot(member))
        tl.store(writer.sorted_ids + (start + place), index, mask=member)
        tl.store(writer.expert_ids + number + tl.zeros_like(part), label, mask=member & is_first)
        tl.store(writer.expert_ids + number, -1, mask=(members == 0) & (lane == 0))
        end = tl.minimum(start + writer.block, writer.capacity)
        warp_fill(writer.sorted_ids, start + members, end, reader.id_count)
    tl.store(writer.padded_count, count_lanes(first_lanes) * writer.block, mask=(worker == 0) & (lane == 0))


@tc.thread
def align(
    sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse, ids, id_count, lowest_id,
    num_experts, expert_map, ignore_invalid, MOST_BUCKETS: tl.constexpr, LIMIT: tl.constexpr, DEPENDENT: tl.constexpr,
):
    if DEPENDENT:
        tc.launch_dependents()
    reader = make_reader(ids, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    worker = tl.program_id(0) * tc.num_warps() + tc.warp_id()
    align_few(reader, writer, worker, tl.num_programs(0) * tc.num_warps(), MOST_BUCKETS, LIMIT // LANES)
