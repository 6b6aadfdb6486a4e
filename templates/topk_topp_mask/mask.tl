"""Masks a row in place with a cluster of blocks: find the cut, then write the row once."""

import triton.language as tl
import tilecast.language as tc

from lib.sampling.cut import find_cut, start_search
from lib.sampling.filters import INFINITY, any_filter, read_filters
from lib.sampling.order import keep_nothing
from lib.sampling.row import await_row, make_layout, open_row, read_kept, write_batch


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
    COPIES: tl.constexpr,
    EAGER: tl.constexpr,
):
    """With EAGER, a row is requested before its filters have arrived, though it may then not be needed."""
    LAYOUT: tl.constexpr = make_layout(VOCAB, WIDTH, BATCH, RESIDENT, tc.num_threads(), tc.cluster_size())
    index = (tl.program_id(0) // tc.cluster_size()).to(tl.int64)
    filters = read_filters(k, p, min_p, index, VOCAB)
    if not EAGER and not any_filter(filters):
        return
    row = open_row(logits + index * logits_stride0, LAYOUT, COPIES)
    if EAGER and not any_filter(filters):
        await_row(row)
        return

    search = start_search(row, filters.temperature)
    cut = keep_nothing()
    if search.scale.top > -INFINITY:
        cut = find_cut(search, filters, TIES)

    row = search.row
    for batch in range(LAYOUT.batches):
        write_batch(row, row.source, batch, read_kept(row, batch, cut))
