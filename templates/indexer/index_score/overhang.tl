"""The columns that lie past the table but within a row's length, where the scores are wider than the table."""

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import read_length


@tc.thread
def fill_overhang(lengths, max_length, scores, scores_stride0, capacity):
    """A block for each row. Without the table, publishing and selecting read these columns."""
    row = tl.program_id(0).to(tl.int64)
    first = tl.cast(max_length, tl.int32) + tc.thread_id()
    for column in range(first, read_length(lengths, row, capacity), tc.num_threads()):
        tl.store(scores + row * scores_stride0 + column, -float("inf"))
