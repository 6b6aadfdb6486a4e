"""What the fast variants share: reading ids as buckets, finding equal ones in a warp, and labelling blocks.

A bucket is an id less `lowest_id`, which is -1 where that id keeps blocks of its own and 0 otherwise. Dropped ids go
to a bucket above all others, so that no lane has to branch. Sizes are below 2^31 here, and are held as uint32.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.scan import LANES

MISSING_ID = -2
ALL_LANES = 0xFFFFFFFF

Reader = namedtuple("Reader", ["ids", "row_layout", "id_count", "lowest_id", "bucket_count", "expert_map", "map_first"])
Writer = namedtuple(
    "Writer", ["sorted_ids", "capacity", "expert_ids", "label_count", "padded_count", "block", "inverse"]
)


@tc.thread
def u32(size):
    return tl.cast(size, tl.uint32)


@tc.thread
def make_reader(ids, row_layout, id_count, lowest_id, num_experts, expert_map, ignore_invalid):
    """`row_layout` is None for contiguous ids, or else (ids in a row, row stride)."""
    lowest_id = tl.cast(lowest_id, tl.int32)
    return Reader(ids, row_layout, u32(id_count), lowest_id, u32(num_experts - lowest_id), expert_map, ignore_invalid)


@tc.thread
def make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, block, block_inverse):
    return Writer(sorted_ids, u32(capacity), expert_ids, u32(label_count), padded_count, u32(block), u32(block_inverse))


@tc.thread
def load_ids(reader, index, end):
    offset = index
    if reader.row_layout is not None:
        row_ids = tl.maximum(u32(reader.row_layout[0]), 1)
        offset = (index // row_ids).to(tl.int64) * reader.row_layout[1] + index % row_ids
    return tl.load(reader.ids + offset, mask=index < end, other=MISSING_ID)


@tc.thread
def to_buckets(reader, ids, DROPPED: tl.constexpr):
    shifted = (ids - reader.lowest_id).to(tl.uint64 if ids.dtype == tl.int64 else tl.uint32)
    bucket = tl.where(shifted < reader.bucket_count, u32(shifted), DROPPED)
    if reader.expert_map is not None:
        if reader.map_first:
            target = u32(tl.load(reader.expert_map + bucket, mask=bucket < reader.bucket_count, other=-1))
            bucket = tl.where(target < reader.bucket_count, target, DROPPED)
    return bucket


@tc.thread
def to_label(reader, bucket):
    """What expert_ids says of the blocks of this bucket."""
    label = bucket.to(tl.int32) + reader.lowest_id
    if reader.expert_map is not None:
        if not reader.map_first:
            target = tl.load(reader.expert_map + bucket, mask=bucket < reader.bucket_count, other=-1)
            label = tl.where(u32(target) < reader.bucket_count, target, -1)
    return label


@tc.thread
def in_blocks(x, writer):
    """Quotient and remainder by the block size. Its inverse is (2^32 - 1) // block, so the guess is at most 1 low."""
    quotient = tl.umulhi(x, writer.inverse)
    remainder = x - quotient * writer.block
    low = remainder >= writer.block
    return tl.where(low, quotient + 1, quotient), tl.where(low, remainder - writer.block, remainder)


@tc.thread
def whole_blocks(x, writer):
    """`x` rounded up to a multiple of the block size."""
    last = x + (writer.block - 1)
    guess = tl.umulhi(last, writer.inverse) * writer.block
    return tl.where(guess < x, guess + writer.block, guess)


def bit_length(value):
    return len([bit for bit in range(32) if value >> bit > 0])


@tc.thread
def ballot_bit(bucket, BIT: tl.constexpr):
    """The lanes that have this bit set, and all ones if this lane does.

    Plain code takes twice the instructions. Testing the bit with `and` would be shorter still, but ptxas 13.0 then
    loads seven predicates at once, and fails where it needs an eighth.
    """
    return tc.asm(
        "{ .reg .pred set; bfe.s32 $1, $2, $3, 1; setp.lt.s32 set, $1, 0; vote.sync.ballot.b32 $0, set, 0xffffffff; }",
        [tl.uint32, tl.uint32], bucket, BIT,
    )


@tc.thread
def equal_lanes(bucket, DROPPED: tl.constexpr):
    """The lanes with this lane's bucket. If lanes 0 to 3 have the buckets 2, 7, 2 and 3, lane 0 gets 0b0101."""
    equal = tl.full((), ALL_LANES, tl.uint32)
    for bit in tl.static_range(bit_length(DROPPED)):
        votes, mine = ballot_bit(bucket, bit)
        equal &= ~(votes ^ mine)
    return equal


@tc.thread
def fill(target, start, end, step, value):
    for index in tl.range(start, end, u32(step), loop_unroll_factor=1):
        tl.store(target + index, value)


@tc.thread
def warp_fill(target, start, end, value):
    """For a block's padding, which seldom needs a second round."""
    for first in tl.range(start, end, 2 * LANES, loop_unroll_factor=1):
        index = first + u32(tc.lane_id()) + tl.arange(0, 2) * LANES
        tl.store(target + index, value, mask=index < end)
