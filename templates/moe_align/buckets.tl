"""What the fast variants share: reading ids as buckets, finding equal ones in a warp, and labelling blocks.

A bucket is an id less `lowest_id`, which is -1 where that id keeps blocks of its own and 0 otherwise. Dropped ids go
to a bucket above all others, so that no lane has to branch. Sizes are below 2^31 here, and are held as uint32.
"""

import triton.language as tl
import tilecast.language as tc

MISSING_ID = -2


@tc.thread
def make_reader(ids, row_layout, id_count, lowest_id, num_experts, expert_map, ignore_invalid):
    """`row_layout` is None for contiguous ids, or else (ids in a row, row stride)."""
    bucket_count = tl.cast(num_experts - lowest_id, tl.uint32)
    return ids, row_layout, tl.cast(id_count, tl.uint32), tl.cast(lowest_id, tl.int32), bucket_count, expert_map, ignore_invalid


@tc.thread
def make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, block, block_inverse):
    divisor = (tl.cast(block, tl.uint32), tl.cast(block_inverse, tl.uint32))
    return sorted_ids, tl.cast(capacity, tl.uint32), expert_ids, tl.cast(label_count, tl.uint32), padded_count, divisor


@tc.thread
def load_ids(reader, index, end):
    ids, row_layout = reader[:2]
    offset = index
    if row_layout is not None:
        row_ids = tl.maximum(tl.cast(row_layout[0], tl.uint32), 1)
        offset = (index // row_ids).to(tl.int64) * row_layout[1] + index % row_ids
    return tl.load(ids + offset, mask=index < end, other=MISSING_ID)


@tc.thread
def to_buckets(reader, ids, DROPPED: tl.constexpr):
    lowest_id, bucket_count, expert_map, ignore_invalid = reader[3:]
    shifted = (ids - lowest_id).to(tl.uint64 if ids.dtype == tl.int64 else tl.uint32)
    bucket = tl.where(shifted < bucket_count, shifted.to(tl.uint32), DROPPED)
    if expert_map is not None:
        if ignore_invalid:
            target = tl.load(expert_map + bucket, mask=bucket < bucket_count, other=-1).to(tl.uint32)
            bucket = tl.where(target < bucket_count, target, DROPPED)
    return bucket


@tc.thread
def to_label(reader, bucket):
    """What expert_ids says of the blocks of this bucket."""
    lowest_id, bucket_count, expert_map, ignore_invalid = reader[3:]
    label = bucket.to(tl.int32) + lowest_id
    if expert_map is not None:
        if not ignore_invalid:
            target = tl.load(expert_map + bucket, mask=bucket < bucket_count, other=-1)
            label = tl.where(target.to(tl.uint32) < bucket_count, target, -1)
    return label


@tc.thread
def divide(x, divisor):
    """Quotient and remainder. `divisor` is (d, (2^32 - 1) // d), so the first guess is at most 1 too low."""
    block, inverse = divisor
    quotient = tl.umulhi(x, inverse)
    remainder = x - quotient * block
    low = remainder >= block
    return tl.where(low, quotient + 1, quotient), tl.where(low, remainder - block, remainder)


def bit_length(value):
    return len([bit for bit in range(32) if value >> bit > 0])


@tc.thread
def equal_lanes(bucket, DROPPED: tl.constexpr):
    """The lanes with this lane's bucket. A ballot for each bit beats `match`, whose time grows with distinct values."""
    equal = tl.full((), 0xFFFFFFFF, tl.uint32)
    for bit in tl.static_range(bit_length(DROPPED)):
        is_set = (bucket & (1 << bit)) != 0
        votes = tc.ballot(is_set)
        equal &= tl.where(is_set, votes, ~votes)
    return equal


@tc.thread
def fill(target, start, end, step, value):
    index = start
    while index < end:
        tl.store(target + index, value)
        index += step
