"""A stable counting sort spread over many blocks, none of which waits for a block outside its cluster.

Each block places one span of the ids, and writes a share of the padding. For that it needs, for every bucket, the
count in all the ids and the count before its span. It gets them in one of three ways:

- It counts all the ids itself. Up to some thousands of ids that is quicker than any exchange.
- The blocks of a cluster each count a part, and read the other parts' counts from each other's shared memory.
- An earlier launch, `count`, has left the counts of the parts in global memory.

With parts, a block counts only from the start of its part to the start of its span. Ids, padding and labels all go to
different addresses, so the stores need no order.
"""

from collections import namedtuple

import triton
import triton.language as tl
import tilecast.language as tc

from buckets import equal_lanes, fill, in_blocks, load_ids, make_reader, make_writer, to_buckets, to_label, u32
from buckets import warp_fill, whole_blocks
from lib.scan import LANES, warp_inclusive_sum

WORDS = 4  # In one 16-byte access.

# `slots` is the buckets rounded up to whole warps of `per_thread`, and also the number of the bucket for dropped ids.
# `rankers` warps place one id a lane in each pass. A thread loads `batch` ids at once when it counts, and `one_batch`
# and `one_pass` promise that no loop is needed.
Plan = namedtuple("Plan", ["slots", "per_thread", "rankers", "batch", "parts", "one_batch", "one_pass"])
# In shared memory. `cursors` and `ends` first count the ids before the span and the rest. Then they say where each
# bucket's next id goes and where its last ends, from `bases[w]` for the buckets that warp w scans; `bases[32]` is the
# total. `warp_counts` has a byte for each bucket and ranking warp.
Tables = namedtuple("Tables", ["cursors", "ends", "bases", "warp_counts"])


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
def make_tables(PLAN: tl.constexpr):
    cursors = zeroed(2 * (PLAN.slots + WORDS))
    ends = cursors + PLAN.slots + WORDS
    return Tables(cursors, ends, zeroed(LANES + 1), zeroed((PLAN.slots + 1) * PLAN.rankers // 4))


@tc.thread
def batch_at(begin, BATCH: tl.constexpr):
    return begin + u32(tc.thread_id()) + tl.arange(0, BATCH) * tc.num_threads()


@tc.thread
def count_batch(reader, batch, begin, histogram, split, PLAN: tl.constexpr):
    bucket = to_buckets(reader, batch, PLAN.slots)
    if split is not None:
        bucket += tl.where(batch_at(begin, PLAN.batch) < split, 0, PLAN.slots + WORDS)
    tl.atomic_add(histogram + bucket, 1)


@tc.thread
def count_ids(reader, batch, begin, end, histogram, split, PLAN: tl.constexpr):
    """Counts the ids from `begin` to `end`. The caller loads the first `batch`, so as to overlap that wait.

    With a `split`, the ids from that index on go to a second histogram, as in Tables.
    """
    STEP: tl.constexpr = PLAN.batch * tc.num_threads()
    if not PLAN.one_batch:
        while begin + STEP < end:
            following = load_ids(reader, batch_at(begin + STEP, PLAN.batch), end)
            count_batch(reader, batch, begin, histogram, split, PLAN)
            batch = following
            begin += STEP
    count_batch(reader, batch, begin, histogram, split, PLAN)


@tc.thread
def count_part(reader, part, part_ids, PLAN: tl.constexpr):
    """Returns this part's histogram in shared memory. The caller must place a barrier before reading it."""
    begin = tl.minimum(part * part_ids, reader.id_count)
    end = tl.minimum(begin + part_ids, reader.id_count)
    first_batch = load_ids(reader, batch_at(begin, PLAN.batch), end)
    histogram = zeroed(PLAN.slots + 1)
    tc.barrier()
    count_ids(reader, first_batch, begin, end, histogram, None, PLAN)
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
def scan_counts(tables, writer, slot, before, total):
    """Turns one warp's counts into places. It adds its length to all later bases, so one barrier ends the scan."""
    padded = whole_blocks(total, writer)
    length = tl.sum(padded)
    tl.atomic_add(tables.bases + 1 + tc.lane_id(), tl.where(tc.lane_id() >= tc.warp_id(), tc.redux_add(length), 0))
    start = (warp_inclusive_sum(length) - length) + (tl.cumsum(padded, axis=0) - padded)
    tl.store(tables.cursors + slot, start + before)
    tl.store(tables.ends + slot, start + total)


@tc.thread
def base_of(tables, bucket, PLAN: tl.constexpr):
    return tl.load(tables.bases + bucket // (PLAN.per_thread * LANES))


@tc.thread
def my_byte(tables, bucket, PLAN: tl.constexpr):
    return tables.warp_counts.to(tl.pointer_type(tl.uint8)) + bucket * PLAN.rankers + tc.warp_id()


@tc.thread
def rank_in_warp(tables, bucket, PLAN: tl.constexpr):
    """Writes this warp's count of each of its buckets. Returns the id's rank among its equals here, and that count."""
    equal = equal_lanes(bucket, PLAN.slots)
    rank = u32(tc.popcount(equal & tc.lanes_below()))
    count = u32(tc.popcount(equal))
    tl.store(my_byte(tables, bucket, PLAN), count, mask=rank == 0)
    return rank, count


@tc.thread
def in_earlier_warps(tables, bucket, PLAN: tl.constexpr):
    """Sums the bytes below this warp's. A word times 0x01010101 has the sum of its bytes on top.

    Warp 6 multiplies word 0 by 0x01010101, and word 1 by 0x01010000, which takes only the bytes of warps 4 and 5."""
    word = tl.arange(0, PLAN.rankers // 4)
    counts = tl.load(tables.warp_counts + bucket * (PLAN.rankers // 4) + word)
    partial = tl.full((), 0x01010100, tl.uint32) << (24 - tc.warp_id() % 4 * 8)
    is_earlier = word < tc.warp_id() // 4
    selector = tl.where(word == tc.warp_id() // 4, partial, 0)
    selector = tl.where(is_earlier, 0x01010101, selector)
    return tl.sum((counts * selector) >> 24)


@tc.thread
def place_id(tables, writer, index, bucket, label, rank, PLAN: tl.constexpr):
    """The id that opens a block also labels it."""
    if bucket < PLAN.slots:
        place = tl.load(tables.cursors + bucket) + base_of(tables, bucket, PLAN)
        place += in_earlier_warps(tables, bucket, PLAN) + rank
        tl.store(writer.sorted_ids + place, index)
        number, place_in_block = in_blocks(place, writer)
        tl.store(writer.expert_ids + number, label, mask=place_in_block == 0)


@tc.thread
def write_padding(tables, reader, writer, number, blocks, PLAN: tl.constexpr):
    """The warps of the grid share the buckets' last blocks, and its threads share the outputs' unused ends."""
    total = tl.load(tables.bases + LANES)
    warp = number * tc.num_warps() + tc.warp_id()
    for bucket in tl.range(warp, reader.bucket_count, u32(blocks * tc.num_warps()), loop_unroll_factor=1):
        end = tl.load(tables.ends + bucket) + base_of(tables, bucket, PLAN)
        warp_fill(writer.sorted_ids, end, whole_blocks(end, writer), reader.id_count)

    thread = number * tc.num_threads() + tc.thread_id()
    threads = blocks * tc.num_threads()
    tl.store(writer.padded_count, total, mask=thread == 0)
    fill(writer.sorted_ids, total + thread, writer.capacity, threads, reader.id_count)
    fill(writer.expert_ids, in_blocks(total, writer)[0] + thread, writer.label_count, threads, -1)


@tc.thread
def align_span(reader, writer, number, blocks, span, part_counts, part_ids, PLAN: tl.constexpr):
    """Called by `blocks` blocks, of which this one is `number`. `span` is a multiple of the ids in a pass.

    With several parts, `part_ids` is a multiple of `span`. If `part_counts` is None, the cluster counts them.
    """
    PASS: tl.constexpr = PLAN.rankers * LANES
    IN_CLUSTER: tl.constexpr = PLAN.parts > 1 and part_counts is None
    thread = u32(tc.thread_id())
    slot = thread * PLAN.per_thread + tl.arange(0, PLAN.per_thread)
    scans = tc.warp_id() < PLAN.slots // (PLAN.per_thread * LANES)
    ranks = tc.warp_id() < PLAN.rankers

    # Start the loads: of this thread's id in the span, of the first ids to count, and of an earlier launch's counts.
    start = tl.minimum(number * span, reader.id_count)
    stop = tl.minimum(start + span, reader.id_count)
    my_part = start // part_ids if PLAN.parts > 1 else u32(0)
    begin = my_part * part_ids
    end = start if PLAN.parts > 1 else reader.id_count
    my_id = load_ids(reader, start + thread, tl.where(ranks, stop, 0))
    first_batch = load_ids(reader, batch_at(begin, PLAN.batch), end)
    before = tl.zeros(slot.shape, tl.uint32)
    total = tl.zeros(slot.shape, tl.uint32)
    if part_counts is not None:
        if scans:
            before, total = add_parts([part_counts + part * PLAN.slots for part in range(PLAN.parts)], my_part, slot)

    tables = make_tables(PLAN)
    if IN_CLUSTER:
        my_counts = count_part(reader, u32(tc.cluster_rank()), part_ids, PLAN)
        tc.cluster_arrive()
    else:
        tc.barrier()

    # Count the ids, and rank the span's first pass within each warp.
    count_ids(reader, first_batch, begin, end, tables.cursors, start if PLAN.parts == 1 else None, PLAN)
    bucket = to_buckets(reader, my_id, PLAN.slots)
    label = to_label(reader, bucket)
    rank = u32(0)
    count = u32(0)
    if ranks and start < stop:
        rank, count = rank_in_warp(tables, bucket, PLAN)
    if IN_CLUSTER:
        tc.cluster_wait()
        if scans:
            before, total = add_parts([tc.remote(my_counts, part) for part in range(PLAN.parts)], my_part, slot)
    if not PLAN.one_pass:
        my_id = load_ids(reader, start + PASS + thread, tl.where(ranks, stop, 0))
    tc.barrier()

    # Turn the counts into each bucket's place in the output.
    if scans:
        counted = tl.load(tables.cursors + slot)
        if PLAN.parts == 1:
            total = counted + tl.load(tables.ends + slot)
        scan_counts(tables, writer, slot, before + counted, total)
    tc.barrier()
    if IN_CLUSTER:
        tc.cluster_arrive(relaxed=True)  # This block has read the others' counts, so they may exit.

    # Write the span's ids, a pass at a time.
    place_id(tables, writer, start + thread, bucket, label, rank, PLAN)
    if not PLAN.one_pass:
        for first in tl.range(start + PASS, stop, PASS, loop_unroll_factor=1):
            tc.barrier()
            if ranks:
                if rank == 0:
                    tl.atomic_add(tables.cursors + bucket, count)
                    tl.store(my_byte(tables, bucket, PLAN), 0)
                tc.sync_warp()
                bucket = to_buckets(reader, my_id, PLAN.slots)
                label = to_label(reader, bucket)
                my_id = load_ids(reader, first + PASS + thread, stop)
                rank, count = rank_in_warp(tables, bucket, PLAN)
            tc.barrier()
            place_id(tables, writer, first + thread, bucket, label, rank, PLAN)

    write_padding(tables, reader, writer, number, blocks, PLAN)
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
    part = u32(tl.program_id(0))
    histogram = count_part(reader, part, u32(part_ids), Plan(SLOTS, None, None, BATCH, None, False, None))
    tc.barrier()
    for first in tl.static_range(0, SLOTS, WORDS * tc.num_threads()):
        slot = first + tc.thread_id() * WORDS + tl.arange(0, WORDS)
        if slot[0] < SLOTS:
            tl.store(part_counts + part * SLOTS + slot, tl.load(histogram + slot))


@tc.thread
def align_counted(
    sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse, ids, ids_stride0, row_ids,
    id_count, lowest_id, num_experts, expert_map, ignore_invalid, part_counts, part_ids, span, SLOTS: tl.constexpr,
    PER_THREAD: tl.constexpr, RANKERS: tl.constexpr, BATCH: tl.constexpr, PARTS: tl.constexpr, STRIDED: tl.constexpr,
    DEPENDENT: tl.constexpr,
):
    """The launch after `count`."""
    PLAN: tl.constexpr = Plan(SLOTS, PER_THREAD, RANKERS, BATCH, PARTS, False, False)
    if DEPENDENT:
        tc.launch_dependents()
    row_layout = (row_ids, ids_stride0) if STRIDED else None
    reader = make_reader(ids, row_layout, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    number = u32(tl.program_id(0))
    blocks = u32(tl.num_programs(0))
    align_span(reader, writer, number, blocks, u32(span), part_counts, u32(part_ids), PLAN)


@tc.thread
def align(
    sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse, ids, id_count, lowest_id,
    num_experts, expert_map, ignore_invalid, part_ids, SLOTS: tl.constexpr, PER_THREAD: tl.constexpr,
    RANKERS: tl.constexpr, BATCH: tl.constexpr, LIMIT: tl.constexpr, DEPENDENT: tl.constexpr,
):
    """At most LIMIT ids in one launch, with a block for each pass and a part for each block of a cluster."""
    PARTS: tl.constexpr = tc.cluster_size()
    PLAN: tl.constexpr = Plan(SLOTS, PER_THREAD, RANKERS, BATCH, PARTS, PARTS * BATCH * tc.num_threads() >= LIMIT, True)
    if DEPENDENT:
        tc.launch_dependents()
    reader = make_reader(ids, None, id_count, lowest_id, num_experts, expert_map, ignore_invalid)
    writer = make_writer(sorted_ids, capacity, expert_ids, label_count, padded_count, short_block, block_inverse)
    number = u32(tl.program_id(0))
    blocks = u32(tl.num_programs(0))
    align_span(reader, writer, number, blocks, RANKERS * LANES, None, u32(part_ids), PLAN)
