"""One block's slice of a row of logits, which it passes over in batches.

A resident slice is read from global memory once and then lives in shared memory. A streamed one is read again by each
pass. Either way the first pass leaves peaks, each the maximum of some of a thread's elements, by which later passes
skip the batches that hold nothing for them. With a small k that is nearly all of them.
"""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.cluster import own_rank
from .order import INFINITY, apply_cut, least_kept
from lib.scan import LANES

LOADS_IN_FLIGHT = 16
MOST_PEAKS = 8192  # For one block.

# A thread takes `batches` times `vectors` vectors of `width` elements, `step` elements apart, of a slice of `size`.
# With `whole_vectors`, each is 16 aligned bytes and none crosses the row's end. Each run of `peak_batches` batches
# shares one of the thread's `peaks`. With 256 threads, a width of 4 and 2 vectors, `step` is 1024, and thread 1 has:
#   batch 0: elements 4 to 7, and 1028 to 1031
#   batch 1: elements 2052 to 2055, and 3076 to 3079
Layout = namedtuple(
    "Layout",
    ["vocab", "width", "vectors", "batches", "step", "size", "resident", "whole_vectors", "peak_batches", "peaks"],
)

# `source` is the whole row, and `first` the slice's first column. `copy` is the resident slice. `thread` is the one
# whose elements are meant, and `peak` their maximum. With several peaks for each thread, they are in `peaks`.
# `owners` is room for share_work, and between its uses for two words for each lane. `patches` may be None.
Row = namedtuple("Row", ["layout", "source", "first", "copy", "thread", "peak", "peaks", "owners", "patches"])
# A 16-bit copy cannot hold an adjusted logit. Where this `applies`, a NaN in the copy stands for the float32 at the
# same offset of `values`, in global memory.
Patches = namedtuple("Patches", ["applies", "values"])
# A lane's share of its warp's work: batches `first`, `first + stride`, ... of `row`.
Share = namedtuple("Share", ["row", "first", "stride"])


def make_layout(vocab, width, batch, resident, whole_vectors, threads, blocks):
    """Batches hold at most `batch` elements, and are evened out so that little lies beyond the row's end."""
    steps = triton.cdiv(vocab, blocks * threads * width)
    batches = triton.cdiv(steps, batch // width)
    vectors = triton.cdiv(steps, batches)
    peak_batches = batches if resident else triton.cdiv(batches, MOST_PEAKS // threads)
    step = threads * width
    peaks = triton.cdiv(batches, peak_batches)
    size = batches * vectors * step
    return Layout(vocab, width, vectors, batches, step, size, resident, whole_vectors, peak_batches, peaks)


def batch_size(layout):
    return layout.vectors * layout.width


@tc.thread
def vector_offsets(row, batch, vector):
    """Of one of the thread's vectors, from the start of the slice."""
    LAYOUT: tl.constexpr = row.layout
    return (batch * LAYOUT.vectors + vector) * LAYOUT.step + row.thread * LAYOUT.width + tl.arange(0, LAYOUT.width)


@tc.thread
def batch_columns(row, batch):
    return row.first + tc.tile([vector_offsets(row, batch, vector) for vector in range(row.layout.vectors)])


@tc.thread
def share_work(row, cut):
    """Where the cut keeps elements of only a few of a warp's threads, all its lanes divide those threads' batches.

    Three such owners round up to four slots. Lane l then works for the owner in slot l % 4, on every 8th batch from
    l // 4 on, and the lanes of slot 3 have nothing to do."""
    owners = row.owners + tc.warp_id() * LANES
    lane = tc.lane_id()
    is_owner = row.peak >= cut.value
    owner_bits = tc.ballot(is_owner)
    count = tc.popcount(owner_bits).to(tl.int32)
    owner, first, stride = lane, 0, 1
    if count <= LANES // 2:
        if is_owner:
            tl.store(owners + tc.popcount(owner_bits & tc.lanes_below()), lane.to(tl.uint8))
        tc.sync_warp()
        slot_bits = 32 - tc.leading_zeros(tl.maximum(count, 1) - 1).to(tl.int32)
        slot = lane & ((1 << slot_bits) - 1)
        owner = tl.load(owners + slot, mask=slot < count, other=0).to(tl.int32)
        first = tl.where(slot < count, lane >> slot_bits, row.layout.batches)
        stride = LANES >> slot_bits
    owners_row = row._replace(thread=tc.warp_id() * LANES + owner, peak=tc.shuffle(row.peak, owner))
    return Share(owners_row, first, stride)


@tc.thread
def element_offset(share, first_batch, element):
    """Of the lane's n-th element, counting through its share of the batches from `first_batch` on."""
    LAYOUT: tl.constexpr = share.row.layout
    element = element.to(tl.uint32)
    batch = first_batch + (element // batch_size(LAYOUT)).to(tl.int32) * share.stride
    vector = (element % batch_size(LAYOUT) // LAYOUT.width).to(tl.int32)
    return vector_offsets(share.row, batch, vector)[0] + (element % LAYOUT.width).to(tl.int32)


@tc.thread
def in_row(row, offsets):
    if row.layout.size * tc.cluster_size() == row.layout.vocab:
        return tl.full(offsets.shape, True, tl.int1)
    else:
        return row.first + offsets < row.layout.vocab


@tc.thread
def read_source(row, offsets, wanted=True):
    return tl.load(row.source + row.first + offsets, mask=in_row(row, offsets) & wanted, other=-INFINITY)


@tc.thread
def read_unpatched(row, offsets, wanted):
    if row.layout.resident:
        return tl.load(row.copy + offsets).to(tl.float32)
    else:
        return read_source(row, offsets, wanted).to(tl.float32)


@tc.thread
def apply_patches(row, x, offsets, wanted):
    if row.patches is not None:
        if row.patches.applies & wanted:
            x = tl.load(row.patches.values + offsets, mask=x != x, other=x)
    return x


@tc.thread
def read(row, offsets, wanted=True):
    """Elements as float32, and -inf beyond the row. Unless `wanted`, they may be -inf too."""
    return apply_patches(row, read_unpatched(row, offsets, wanted), offsets, wanted)


@tc.thread
def read_batch(row, batch, wanted=True):
    offsets = [vector_offsets(row, batch, vector) for vector in range(row.layout.vectors)]
    x = tc.tile([read_unpatched(row, each, wanted) for each in offsets])
    return apply_patches(row, x, tc.tile(offsets), wanted)


def is_packed(row):
    """Whether the copy has two elements in a word."""
    return row.layout.resident and row.copy.dtype.element_ty != tl.float32


@tc.thread
def load_pairs(row, offsets):
    return tc.bitcast(tl.load(row.copy + offsets), tl.uint32)


@tc.thread
def pair_max(row, a, b):
    """Of words that hold two elements each. A NaN is ignored."""
    TYPE: tl.constexpr = "bf16x2" if row.copy.dtype.element_ty == tl.bfloat16 else "f16x2"
    return tc.asm(f"max.{TYPE} $0, $1, $2;", tl.uint32, a, b, pure=True)


@tc.thread
def batch_peak(row, batch):
    if is_packed(row) and row.patches is None and row.layout.width > 1:
        pairs = tc.tile([load_pairs(row, vector_offsets(row, batch, vector)) for vector in range(row.layout.vectors)])
        highest = pairs[0]
        for i in tl.static_range(1, pairs.shape[0]):
            highest = pair_max(row, highest, pairs[i])
        return tl.max(tc.bitcast(tc.tile([highest]), row.copy.dtype.element_ty).to(tl.float32))
    else:
        return tl.max(read_batch(row, batch))


@tc.thread
def write_batch(row, target, batch, x, SPARSE: tl.constexpr = False):
    """Stores a batch in the row that starts at `target`. With SPARSE it leaves out vectors of nothing but -inf."""
    WIDTH: tl.constexpr = row.layout.width
    for vector in tl.static_range(row.layout.vectors):
        offsets = vector_offsets(row, batch, vector)
        values = x[vector * WIDTH : (vector + 1) * WIDTH]
        wanted = tl.max(values) > -INFINITY if SPARSE else True
        tl.store(target + row.first + offsets, values.to(target.dtype.element_ty), mask=in_row(row, offsets) & wanted)


@tc.thread
def read_peak(row, index):
    if row.layout.peaks == 1:
        return row.peak
    else:
        return tl.load(row.peaks + index * tc.num_threads() + row.thread)


@tc.thread
def may_keep(row, batch, cut):
    """False only if the cut keeps none of this thread's elements of the batch."""
    return read_peak(row, batch // row.layout.peak_batches) >= least_kept(cut, batch_columns(row, batch)[0])


@tc.thread
def read_kept(row, batch, cut):
    """A batch with -inf for what the cut drops."""
    return apply_cut(cut, read_batch(row, batch, may_keep(row, batch, cut)), batch_columns(row, batch))


@tc.thread
def fetch(row, offsets, BYTES: tl.constexpr):
    """Starts to copy one aligned vector into the resident slice."""
    if in_row(row, offsets)[0]:
        tc.copy_async(row.copy + offsets[0], row.source + row.first + offsets[0], BYTES)
    else:
        tl.store(row.copy + offsets, -INFINITY)


@tc.thread
def make_row(source, copy, LAYOUT: tl.constexpr):
    peaks = tc.shared(tl.float32, LAYOUT.peaks * tc.num_threads()) if LAYOUT.peaks > 1 else None
    owners = tc.shared(tl.uint8, max(tc.num_threads(), 8 * LANES))
    return Row(LAYOUT, source, own_rank() * LAYOUT.size, copy, tc.thread_id(), None, peaks, owners, None)


@tc.thread
def fetch_row(row):
    """Starts to read a resident slice."""
    LAYOUT: tl.constexpr = row.layout
    DTYPE: tl.constexpr = row.source.dtype.element_ty
    if LAYOUT.resident and LAYOUT.whole_vectors:
        for batch in tl.static_range(LAYOUT.batches):
            for vector in tl.static_range(LAYOUT.vectors):
                fetch(row, vector_offsets(row, batch, vector), 16)
            tc.copy_commit()
    elif LAYOUT.resident and DTYPE == tl.float32:
        for step in tl.range(LAYOUT.size // tc.num_threads(), loop_unroll_factor=LOADS_IN_FLIGHT):
            fetch(row, tc.tile([step * tc.num_threads() + tc.thread_id()]), 4)
        tc.copy_commit()
    elif LAYOUT.resident:  # There is no asynchronous copy of two bytes.
        for first in range(0, LAYOUT.size, LOADS_IN_FLIGHT * tc.num_threads()):
            offsets = first + tl.arange(0, LOADS_IN_FLIGHT) * tc.num_threads() + tc.thread_id()
            inside = offsets < LAYOUT.size
            tl.store(row.copy + offsets, read_source(row, offsets, inside), mask=inside)


@tc.thread
def open_row(source, LAYOUT: tl.constexpr):
    copy = tc.shared(source.dtype.element_ty, LAYOUT.size) if LAYOUT.resident else None
    row = make_row(source, copy, LAYOUT)
    fetch_row(row)
    return row


@tc.thread
def find_peaks(row):
    """The first pass. A peak is never NaN."""
    LAYOUT: tl.constexpr = row.layout
    highest = -INFINITY
    if LAYOUT.resident and LAYOUT.whole_vectors:
        for batch in tl.static_range(LAYOUT.batches):  # Each as soon as it has arrived.
            tc.copy_wait(LAYOUT.batches - 1 - batch)
            highest = tl.maximum(highest, batch_peak(row, batch))
        return row._replace(peak=highest)
    if LAYOUT.resident:
        tc.copy_wait(0)
        tc.barrier()  # Other threads fetched this one's elements.
    for index in range(LAYOUT.peaks):
        peak = -INFINITY
        for batch in range(index * LAYOUT.peak_batches, tl.minimum((index + 1) * LAYOUT.peak_batches, LAYOUT.batches)):
            peak = tl.maximum(peak, batch_peak(row, batch))
        if LAYOUT.peaks > 1:
            tl.store(row.peaks + index * tc.num_threads() + tc.thread_id(), peak)
        highest = tl.maximum(highest, peak)
    return row._replace(peak=highest)
