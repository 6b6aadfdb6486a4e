"""Ends each chain at its first token that differs from the draft, and pads the outputs after it."""

import tilecast.language as tc
import triton
import triton.language as tl

from sampling.filters import INFINITY
from sampling.sample.drafts import read_chain

BLOCK = 1024


@triton.jit
def fill_row(table, offset, value, SIZE: tl.constexpr):
    if SIZE > 0 and table is not None:
        WIDTH: tl.constexpr = min(triton.next_power_of_2(SIZE), BLOCK)
        for first in range(0, SIZE, WIDTH):
            columns = first + tl.arange(0, WIDTH)
            tl.store(table + offset + columns, value, mask=columns < SIZE)


@triton.jit
def finish(
    starts,
    drafts,
    rows,
    tokens,
    tokens_stride0,
    counts,
    logprobs,
    processed_logits,
    processed_logits_stride0,
    top_ids,
    top_ids_stride0,
    top_logprobs,
    top_logprobs_stride0,
    ranks,
    VOCAB: tl.constexpr,
    TOP: tl.constexpr,
    STEPS: tl.constexpr,
):
    index = tl.program_id(0).to(tl.int64)
    chain = read_chain(starts, index, rows, STEPS)
    steps = tl.arange(0, triton.next_power_of_2(STEPS + 1))
    has_draft = steps < chain.length - 1
    own_tokens = tokens + index * tokens_stride0 + steps
    own_drafts = tl.load(drafts + chain.first + steps, mask=has_draft)
    tc.wait_for_predecessor()  # That is the launch that draws the tokens, which has waited for all before it.
    differs = tl.load(own_tokens, mask=has_draft) != own_drafts
    count = tl.min(tl.where(differs, steps + 1, chain.length))
    tl.store(counts + index, count)
    tl.store(own_tokens, -1, mask=(steps >= count) & (steps <= STEPS))
    for row in tl.range(chain.first + count, chain.first + chain.length, loop_unroll_factor=1):
        fill_row(logprobs, row, -INFINITY, 1)
        fill_row(ranks, row, 0, 1)
        fill_row(top_ids, row * top_ids_stride0, -1, TOP)
        fill_row(top_logprobs, row * top_logprobs_stride0, -INFINITY, TOP)
        fill_row(processed_logits, row * processed_logits_stride0, -INFINITY, VOCAB)
