"""The largest score in each group of neighbouring columns, found by the whole GPU before one block ranks the groups."""

import triton.language as tl
import tilecast.language as tc

from .addressing import read_length


@tc.thread
def find_maxima(scores, scores_stride0, lengths, most, maxima, maxima_stride, SHORT: tl.constexpr, GROUP: tl.constexpr):
    """The grid is (rows, any). Rows of at most SHORT columns need no maxima."""
    row = tl.program_id(0).to(tl.int64)
    length = read_length(lengths, row, most)
    first = tl.program_id(1) * tc.num_threads() + tc.thread_id()
    groups = tl.where(length > SHORT, tl.cdiv(length, GROUP), 0)
    tc.launch_dependents()
    for group in tl.range(first, groups, tl.num_programs(1) * tc.num_threads(), loop_unroll_factor=1):
        columns = group * GROUP + tl.arange(0, GROUP)
        if (group + 1) * GROUP <= length:
            values = tl.load(scores + row * scores_stride0 + columns)
        else:
            values = tl.load(scores + row * scores_stride0 + columns, mask=columns < length, other=-float("inf"))
        tl.store(maxima + row * maxima_stride + group, tl.maximum(tl.max(values), -float("inf")))
