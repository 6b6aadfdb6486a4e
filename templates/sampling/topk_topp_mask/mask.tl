"""Masks a row in place with a cluster of blocks: find the cut, then write the row once.

A multiprocessor takes a microsecond to store its slice. So where top-k leaves few and latency counts, the copy engine
overwrites the row with -inf while the search runs, and only the survivors are written afterwards.
"""

import tilecast.language as tc
import triton.language as tl

from lib.cluster import byte_size
from sampling.cut import find_cut, open_search, start_search
from sampling.filters import INFINITY, any_filter, read_filters
from sampling.order import keep_nothing
from sampling.row import make_layout, open_row, read_kept, share_work, write_batch

FEW_SURVIVORS = 256
BLANK_BYTES = 16384


@tc.thread
def row_index():
    """Everything waits for the filters at this index. If ptxas sees it widened, it multiplies, and for that loads their
    pointer in a way that takes 20 ns more."""
    return tc.asm("mov.b64 $0, {$1, 0};", tl.uint64, tl.program_id(0) // tc.cluster_size(), pure=True)


@tc.thread
def make_blank(DTYPE: tl.constexpr):
    """Shared memory full of -inf, which the copy engine may read after the next barrier."""
    SIZE: tl.constexpr = BLANK_BYTES // byte_size(DTYPE)
    VECTOR: tl.constexpr = 16 // byte_size(DTYPE)
    blank = tc.shared(DTYPE, SIZE)
    for first in tl.static_range(0, SIZE, tc.num_threads() * VECTOR):
        offsets = first + tc.thread_id() * VECTOR + tl.arange(0, VECTOR)
        tl.store(blank + offsets, -INFINITY, mask=offsets < SIZE)
    tc.fence_async()
    return blank


@tc.thread
def start_erasing(row, blank):
    """The engine's queue is short, so only a few large copies leave the warps free."""
    ELEMENT_BYTES: tl.constexpr = byte_size(blank.dtype.element_ty)
    SIZE: tl.constexpr = BLANK_BYTES // ELEMENT_BYTES
    end = tl.minimum(row.first + row.layout.size, row.layout.vocab)
    if tc.lane_id() == 0:
        for column in tl.range(row.first + tc.warp_id() * SIZE, end, tc.num_warps() * SIZE, loop_unroll_factor=1):
            size = tl.minimum(end - column, SIZE) * ELEMENT_BYTES
            tc.asm(
                "cp.async.bulk.global.shared::cta.bulk_group [$0], [$1], $2;", None, row.source + column, blank, size
            )
        tc.asm("cp.async.bulk.commit_group;", None)


@tc.thread
def write_survivors(row, cut):
    share = share_work(row, cut)
    if tc.lane_id() == 0:
        tc.asm("cp.async.bulk.wait_group 0;", None)
    tc.barrier()
    batch = share.first
    while batch < row.layout.batches:
        write_batch(share.row, row.source, batch, read_kept(share.row, batch, cut), SPARSE=True)
        batch += share.stride


@tc.thread
def mask(
    logits,
    logits_stride0,
    k,
    p,
    min_p,
    VOCAB: tl.constexpr,
    TIES: tl.constexpr,
    WIDTH: tl.constexpr,
    BATCH: tl.constexpr,
    RESIDENT: tl.constexpr,
    WHOLE_VECTORS: tl.constexpr,
    ROOMY: tl.constexpr,
    MAY_ERASE: tl.constexpr,
):
    LAYOUT: tl.constexpr = make_layout(
        VOCAB, WIDTH, BATCH, RESIDENT, WHOLE_VECTORS, tc.num_threads(), tc.cluster_size()
    )
    ERASES: tl.constexpr = MAY_ERASE and RESIDENT and WHOLE_VECTORS and tc.supports("bulk_copy")
    index = row_index()
    filters = read_filters(k, p, min_p, index, VOCAB)
    if not any_filter(filters):
        return
    row = open_row(logits + index.to(tl.int64) * logits_stride0, LAYOUT)
    blank = make_blank(logits.dtype.element_ty) if ERASES else None
    opening = open_search(row, ROOMY)
    erasing = ERASES and (filters.k > 0) & (filters.k <= FEW_SURVIVORS)
    if erasing:
        start_erasing(row, blank)
    search = start_search(opening, filters.temperature)
    row = search.row
    cut = keep_nothing()
    if search.scale.top > -INFINITY:
        cut = find_cut(search, filters, TIES, ROOMY)

    if erasing:
        write_survivors(row, cut)
    else:
        for batch in range(LAYOUT.batches):
            write_batch(row, row.source, batch, read_kept(row, batch, cut))
