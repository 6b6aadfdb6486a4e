"""One block's slice of a row of logits, which it passes over in batches.

A resident slice is read from global memory once and then lives in shared memory. A streamed one is read again by each
pass. Either way the first pass leaves peaks, each the maximum of some of a thread's elements, by which later passes
skip the batches that hold nothing for them. With a small k that is nearly all of them.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import own_rank
from lib.sampling.order import INFINITY, apply_cut, least_kept

MOST_PEAKS = 8192  # For one block.

# A thread takes `batches` times `vectors` vectors of `width` elements. Within a batch, a block's vectors lie `step`
# elements apart. Each run of `peak_batches` batches shares a peak.
Layout = namedtuple("Layout", ["vocab", "width", "vectors", "batches", "step", "size", "resident", "peak_batches", "peaks"])

# `source` is the whole row, and `first` the slice's first column. `peak` is the thread's maximum; with several peaks
# for each thread they are in `peaks`. `held` is the resident copy.
Row = namedtuple("Row", ["layout", "source", "first", "held", "peak", "peaks"])


def ceiling(a, b):
    return (a + b - 1) // b


def make_layout(vocab, width, batch, resident, threads, blocks):
    """Batches hold at most `batch` elements, and are evened out so that little lies beyond the row's end."""
    steps = ceiling(vocab, blocks * threads * width)
    batches = ceiling(steps, batch // width)
    vectors = ceiling(steps, batches)
    peak_batches = batches if resident else ceiling(batches, MOST_PEAKS // threads)
    size = batches * vectors * threads * width
    return Layout(vocab, width, vectors, batches, threads * width, size, resident, peak_batches, ceiling(batches, peak_batches))


@tc.thread
def vector_offsets(layout, batch, vector):
    """Of one of this thread's vectors, from the start of the slice."""
    return (batch * layout.vectors + vector) * layout.step + tc.thread_id() * layout.width + tl.arange(0, layout.width)


@tc.thread
def element_offset(layout, element):
    """Of this thread's n-th element, counting through its batches."""
    vector, within = element.to(tl.uint32) // layout.width, element.to(tl.uint32) % layout.width
    return vector.to(tl.int32) * layout.step + tc.thread_id() * layout.width + within.to(tl.int32)


@tc.thread
def batch_columns(row, batch):
    return row.first + tc.tile([vector_offsets(row.layout, batch, vector) for vector in range(row.layout.vectors)])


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
def read(row, offsets, wanted=True):
    """Elements as float32, and -inf beyond the row. Unless `wanted`, they may be -inf too."""
    if row.layout.resident:
        return tl.load(row.held + offsets).to(tl.float32)
    else:
        return read_source(row, offsets, wanted).to(tl.float32)


@tc.thread
def read_batch(row, batch, wanted=True):
    return tc.tile([read(row, vector_offsets(row.layout, batch, vector), wanted) for vector in range(row.layout.vectors)])


@tc.thread
def write_batch(row, target, batch, x):
    """Stores a batch in the row that starts at `target`."""
    WIDTH: tl.constexpr = row.layout.width
    for vector in tl.static_range(row.layout.vectors):
        offsets = vector_offsets(row.layout, batch, vector)
        values = x[vector * WIDTH : (vector + 1) * WIDTH].to(target.dtype.element_ty)
        tl.store(target + row.first + offsets, values, mask=in_row(row, offsets))


@tc.thread
def read_peak(row, index):
    if row.layout.peaks == 1:
        return row.peak
    else:
        return tl.load(row.peaks + index * tc.num_threads() + tc.thread_id())


@tc.thread
def may_keep(row, batch, cut):
    """False only if the cut keeps none of this thread's elements of the batch."""
    return read_peak(row, batch // row.layout.peak_batches) >= least_kept(cut, batch_columns(row, batch)[0])


@tc.thread
def read_kept(row, batch, cut):
    """A batch with -inf for what the cut drops."""
    return apply_cut(cut, read_batch(row, batch, may_keep(row, batch, cut)), batch_columns(row, batch))


@tc.thread
def open_row(source, LAYOUT: tl.constexpr, COPIES: tl.constexpr):
    """Starts to read a resident slice. With COPIES, all vectors are whole and have 16 aligned bytes."""
    held = tc.shared(source.dtype.element_ty, LAYOUT.size) if LAYOUT.resident else None
    peaks = tc.shared(tl.float32, LAYOUT.peaks * tc.num_threads()) if LAYOUT.peaks > 1 else None
    row = Row(LAYOUT, source, own_rank() * LAYOUT.size, held, None, peaks)
    if LAYOUT.resident:
        vectors = [vector_offsets(LAYOUT, 0, step) for step in range(LAYOUT.batches * LAYOUT.vectors)]
        if COPIES:
            for offsets in vectors:
                if in_row(row, offsets)[0]:
                    tc.copy_async(held + offsets[0], source + row.first + offsets[0], 16)
                else:
                    tl.store(held + offsets, -INFINITY)
            tc.copy_commit()
        else:
            loaded = [read_source(row, offsets) for offsets in vectors]
            for step in tl.static_range(len(vectors)):
                tl.store(held + vectors[step], loaded[step])
    return row


@tc.thread
def await_row(row):
    if row.layout.resident:
        tc.copy_wait(0)


@tc.thread
def find_peaks(row):
    """The first pass. A peak is never NaN."""
    LAYOUT: tl.constexpr = row.layout
    await_row(row)
    highest = -INFINITY
    for index in range(LAYOUT.peaks):
        peak = -INFINITY
        for batch in range(index * LAYOUT.peak_batches, tl.minimum((index + 1) * LAYOUT.peak_batches, LAYOUT.batches)):
            peak = tl.maximum(peak, tl.max(read_batch(row, batch)))
        if LAYOUT.peaks > 1:
            tl.store(row.peaks + index * tc.num_threads() + tc.thread_id(), peak)
        highest = tl.maximum(highest, peak)
    return row._replace(peak=highest)
