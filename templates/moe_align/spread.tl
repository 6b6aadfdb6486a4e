"""A stable counting sort spread over many blocks, none of which waits for a block outside its cluster.

Each block places one span of the ids, and writes a share of the padding. For that it needs, for every bucket, the
count in all the ids and the count before its span. It gets them in one of three ways:

- It counts all the ids itself. Up to some thousands of ids that is quicker than any exchange.
- The blocks of a cluster each count a part, and read the other parts' counts from each other's shared memory.
- An earlier launch, `count`, has left the counts of the parts in global memory.

With parts, a block counts only from the start of its part to the start of its span. Ids, padding and labels all go to
different addresses, so the stores need no order.
"""

import triton
import triton.language as tl
import tilecast.language as tc

from buckets import divide, equal_lanes, fill, load_ids, make_reader, make_writer, to_buckets, to_label
from lib.scan import LANES, warp_inclusive_sum

WORDS = 4  # In one 16-byte access.


@tc.thread
def zeroed(COUNT: tl.constexpr):
    """At least COUNT words of shared memory, all zero after the next barrier."""
    VECTORS: tl.constexpr = triton.cdiv(COUNT, WORDS)
    memory = tc.shared(tl.uint32, VECTORS * WORDS)
    for first in tl.static_range(0, VECTORS, tc.num_threads()):
        vector = first + tc.thread_id()
        tl.store(memory + vector * WORDS + tl.arange(0, WORDS), 0, mask=vector < VECTORS)
    return memory


@tc.thread
def batch_at(begin, BATCH: tl.constexpr):
    return begin + tc.thread_id().to(tl.uint32) + tl.arange(0, BATCH) * tc.num_threads()


@tc.thread
def tally(reader, first_batch, begin, end, histogram, split, DROPPED: tl.constexpr):
    """Counts the ids from `begin` to `end`, of which the caller has loaded `first_batch`, to overlap that wait.

    With a `split`, the ids from that index on go to a second histogram, which starts at DROPPED + WORDS.
    """
    BATCH: tl.constexpr = first_batch.shape[0]
    batch = first_batch
    while begin < end:
        bucket = to_buckets(reader, batch, DROPPED)
        if split is not None:
            bucket += tl.where(batch_at(begin, BATCH) < split, 0, DROPPED + WORDS)
        begin += BATCH * tc.num_threads()
        if begin < end:
            batch = load_ids(reader, batch_at(begin, BATCH), end)
        tl.atomic_add(histogram + bucket, 1)


@tc.thread
def count_part(reader, part, part_ids, SLOTS: tl.constexpr, BATCH: tl.constexpr):
    """Returns this part's histogram in shared memory. The caller must place a barrier before reading it."""
    begin = tl.minimum(part * part_ids, reader[2])
    end = tl.minimum(begin + part_ids, reader[2])
    first_batch = load_ids(reader, batch_at(begin, BATCH), end)
    histogram = zeroed(SLOTS + 1)
    tc.barrier()
    tally(reader, first_batch, begin, end, histogram, None, SLOTS)
    return histogram


@tc.thread
def add_parts(parts, my_part, slot):
    """`parts` points to each part's histogram. Returns the sums over the parts before `my_part`, and over all."""
    counts = [tl.load(histogram + slot) for histogram in parts]
    before = tl.zeros(slot.shape, tl.uint32)
    total = tl.zeros(slot.shape, tl.uint32)
    for part in tl.static_range(len(parts)):
        before += tl.where(part < my_part, counts[part], 0)
        total += counts[part]
    return before, total


@tc.thread
def lay_out(before, total, slot, cursors, ends, bases, divisor):
    """Turns counts into places in the output, for the buckets of one warp.

    Places are relative to the warp's first bucket, and each warp adds its length to the bases of all later warps. So
    one barrier completes the scan.
    """
    padded = divide(total + (divisor[0] - 1), divisor)[0] * divisor[0]
    length = tl.sum(padded)
    tl.atomic_add(bases + 1 + tc.lane_id(), tc.redux_add(length), mask=tc.lane_id() >= tc.warp_id())
    start = (warp_inclusive_sum(length) - length) + (tl.cumsum(padded, axis=0) - padded)
    tl.store(cursors + slot, start + before)
    tl.store(ends + slot, start + total)


@tc.thread
def announce(warp_counts, bucket, SLOTS: tl.constexpr, RANKERS: tl.constexpr):
    """Writes this warp's byte in each of its buckets' rows. Returns the id's rank in the warp, and its bucket's count."""
    equal = equal_lanes(bucket, SLOTS)
    rank = tc.popcount(equal & tc.lanes_below()).to(tl.uint32)
    count = tc.popcount(equal).to(tl.uint32)
    tl.store(warp_counts.to(tl.pointer_type(tl.uint8)) + bucket * RANKERS + tc.warp_id(), count, mask=rank == 0)
    return rank, count


@tc.thread
def in_earlier_warps(warp_counts, bucket, RANKERS: tl.constexpr):
    """Sums the bytes below this warp's. A word times 0x01010101 has the sum of its bytes on top."""
    word = tl.arange(0, RANKERS // 4)
    counts = tl.load(warp_counts + bucket * (RANKERS // 4) + word)
    partial = tl.full((), 0x01010100, tl.uint32) << (24 - tc.warp_id() % 4 * 8)
    selector = tl.where(word < tc.warp_id() // 4, 0x01010101, tl.where(word == tc.warp_id() // 4, partial, 0))
    return tl.sum((counts * selector) >> 24)


@tc.thread
def write_padding(writer, id_count, bucket_count, ends, bases, number, blocks, WARP_SLOTS: tl.constexpr):
    """The warps of the grid take turns at the buckets' last blocks, and its threads at the outputs' unused ends."""
    sorted_ids, capacity, expert_ids, label_count, padded_count, divisor = writer
    total = tl.load(bases + LANES)
    bucket = number * tc.num_warps() + tc.warp_id()
    while bucket < bucket_count:
        end = tl.load(ends + bucket) + tl.load(bases + bucket // WARP_SLOTS)
        padded_end = divide(end + (divisor[0] - 1), divisor)[0] * divisor[0]
        fill(sorted_ids, end + tc.lane_id(), padded_end, LANES, id_count)
        bucket += blocks * tc.num_warps()

    thread = number * tc.num_threads() + tc.thread_id()
    fill(sorted_ids, total + thread, capacity, blocks * tc.num_threads(), id_count)
    fill(expert_ids, divide(total, divisor)[0] + thread, label_count, blocks * tc.num_threads(), -1)
    tl.store(padded_count, total, mask=thread == 0)


@tc.thread
def align_span(
    reader, writer, number, blocks, span, table, part_ids, SLOTS: tl.constexpr, PER_THREAD: tl.constexpr,
    RANKERS: tl.constexpr, BATCH: tl.constexpr, PARTS: tl.constexpr,
):
    """Called by `blocks` blocks, of which this one is `number`.

    RANKERS warps place an id each at a time, and `span` is a multiple of that many. With more than one part, `part_ids`
    is a multiple of `span`, and the counts are in `table` or, if that is None, come from the cluster.
    """
    CHUNK: tl.constexpr = RANKERS * LANES
    WARP_SLOTS: tl.constexpr = PER_THREAD * LANES
    IN_CLUSTER: tl.constexpr = PARTS > 1 and table is None
    id_count, bucket_count = reader[2], reader[4]
    sorted_ids, expert_ids, divisor = writer[0], writer[2], writer[5]
    thread = tc.thread_id().to(tl.uint32)
    slot = thread * PER_THREAD + tl.arange(0, PER_THREAD)
    scans = tc.warp_id() < SLOTS // WARP_SLOTS
    ranks = tc.warp_id() < RANKERS

    start = tl.minimum(number * span, id_count)
    stop = tl.minimum(start + span, id_count)
    my_part = start // part_ids if PARTS > 1 else 0
    begin = my_part * part_ids if PARTS > 1 else tl.zeros((), tl.uint32)
    end = start if PARTS > 1 else id_count
    my_id = load_ids(reader, start + thread, tl.where(ranks, stop, 0))
    first_batch = load_ids(reader, batch_at(begin, BATCH), end)
    before = tl.zeros((PER_THREAD,), tl.uint32)
    total = tl.zeros((PER_THREAD,), tl.uint32)
    if table is not None:
        if scans:
            before, total = add_parts([table + part * SLOTS for part in range(PARTS)], my_part, slot)

    cursors = zeroed(2 * (SLOTS + WORDS))
    ends = cursors + SLOTS + WORDS
    warp_counts = zeroed((SLOTS + 1) * RANKERS // 4)
    bases = zeroed(LANES + 1)
    if IN_CLUSTER:
        part_counts = count_part(reader, tc.cluster_rank().to(tl.uint32), part_ids, SLOTS, BATCH)
        tc.cluster_arrive()
    else:
        tc.barrier()

    tally(reader, first_batch, begin, end, cursors, start if PARTS == 1 else None, SLOTS)
    bucket = to_buckets(reader, my_id, SLOTS)
    label = to_label(reader, bucket)
    rank = tl.zeros((), tl.uint32)
    count = tl.zeros((), tl.uint32)
    if ranks:
        rank, count = announce(warp_counts, bucket, SLOTS, RANKERS)
    if IN_CLUSTER:
        tc.cluster_wait()
        if scans:
            before, total = add_parts([tc.remote(part_counts, part) for part in range(PARTS)], my_part, slot)
    tc.barrier()

    if scans:
        counted = tl.load(cursors + slot)
        if PARTS == 1:
            total = counted + tl.load(ends + slot)
        lay_out(before + counted, total, slot, cursors, ends, bases, divisor)
    tc.barrier()
    if IN_CLUSTER:
        tc.cluster_arrive(relaxed=True)  # This block has read the others' counts, so they may exit.

    while start < stop:
        if ranks and bucket < SLOTS:
            place = tl.load(cursors + bucket) + tl.load(bases + bucket // WARP_SLOTS)
            place += in_earlier_warps(warp_counts, bucket, RANKERS) + rank
            tl.store(sorted_ids + place, start + thread)
            block_number, place_in_block = divide(place, divisor)
            tl.store(expert_ids + block_number, label, mask=place_in_block == 0)
        start += CHUNK
        if start < stop:
            my_id = load_ids(reader, start + thread, tl.where(ranks, stop, 0))
            tc.barrier()
            if ranks:
                if rank == 0:
                    tl.atomic_add(cursors + bucket, count)
                    tl.store(warp_counts.to(tl.pointer_type(tl.uint8)) + bucket * RANKERS + tc.warp_id(), 0)
                tc.sync_warp()
                bucket = to_buckets(reader, my_id, SLOTS)
                label = to_label(reader, bucket)
                rank, count = announce(warp_counts, bucket, SLOTS, RANKERS)
            tc.barrier()

    write_padding(writer, id_count, bucket_count, ends, bases, number, blocks, WARP_SLOTS)
    if IN_CLUSTER:
        tc.cluster_wait()


@tc.thread
def count(
    ids, ids_stride0, row_ids, id_count, lowest_id, num_experts, expert_map, ignore_invalid, part_counts, part_ids,
    SLOTS: tl.constexpr, BATCH: tl.constexpr, STRIDED: tl.constexpr, DEPENDENT: tl.constexpr,
):
    """Each block counts one part."""
    if DEPENDENT:
        tc.launch_dependents()
    row_layout = (row_ids, ids_stride0) if STRIDED else None
    reader = make_reader(ids, row_layout, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    part = tl.program_id(0).to(tl.uint32)
    histogram = count_part(reader, part, tl.cast(part_ids, tl.uint32), SLOTS, BATCH)
    tc.barrier()
    for first in tl.static_range(0, SLOTS, WORDS * tc.num_threads()):
        slot = first + tc.thread_id() * WORDS
        if slot < SLOTS:
            tl.store(part_counts + part * SLOTS + slot + tl.arange(0, WORDS), tl.load(histogram + slot + tl.arange(0, WORDS)))


@tc.thread
def align_counted(
    ids, ids_stride0, row_ids, id_count, lowest_id, num_experts, expert_map, ignore_invalid, sorted_ids, capacity,
    expert_ids, label_count, padded_count, short_block, block_inverse, part_counts, part_ids, span, SLOTS: tl.constexpr,
    PER_THREAD: tl.constexpr, RANKERS: tl.constexpr, BATCH: tl.constexpr, PARTS: tl.constexpr, STRIDED: tl.constexpr,
    DEPENDENT: tl.constexpr,
):
    """The launch after `count`."""
    if DEPENDENT:
        tc.launch_dependents()
    row_layout = (row_ids, ids_stride0) if STRIDED else None
    reader = make_reader(ids, row_layout, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    align_span(
        reader, writer, tl.program_id(0).to(tl.uint32), tl.num_programs(0).to(tl.uint32), tl.cast(span, tl.uint32),
        part_counts, tl.cast(part_ids, tl.uint32), SLOTS, PER_THREAD, RANKERS, BATCH, PARTS,
    )


@tc.thread
def align(
    ids, id_count, lowest_id, num_experts, expert_map, ignore_invalid, sorted_ids, capacity, expert_ids, label_count,
    padded_count, short_block, block_inverse, part_ids, SLOTS: tl.constexpr, PER_THREAD: tl.constexpr,
    RANKERS: tl.constexpr, BATCH: tl.constexpr, DEPENDENT: tl.constexpr,
):
    """The whole job in one launch, with a block for every RANKERS * 32 ids and a part for each block of a cluster."""
    if DEPENDENT:
        tc.launch_dependents()
    reader = make_reader(ids, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    align_span(
        reader, writer, tl.program_id(0).to(tl.uint32), tl.num_programs(0).to(tl.uint32), RANKERS * LANES, None,
        tl.cast(part_ids, tl.uint32), SLOTS, PER_THREAD, RANKERS, BATCH, tc.cluster_size(),
    )
