"""topk_topp_mask in plain tile code, a block for each row."""

import triton
import triton.language as tl

from sampling.filters import INFINITY, any_filter, read_filters
from sampling.mass import make_scale
from sampling.plain import BLOCK, find_last_place, find_top, read_block


@triton.jit
def mask(logits, logits_stride0, k, p, min_p, VOCAB: tl.constexpr, TIES: tl.constexpr):
    index = tl.program_id(0).to(tl.int64)
    row = logits + index * logits_stride0
    filters = read_filters(k, p, min_p, index, VOCAB)
    if not any_filter(filters):
        return
    last = find_last_place(row, filters, make_scale(find_top(row, VOCAB), filters.temperature), VOCAB, TIES)
    for first in range(0, VOCAB, BLOCK):
        _, columns, places = read_block(row, first, VOCAB)
        tl.store(row + columns, -INFINITY, mask=(columns < VOCAB) & (places > last))
