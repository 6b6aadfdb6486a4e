"""sample and verify in plain tile code, a block for each row."""

import triton
import triton.language as tl

from drafts import Residual, accepts, no_residual, noise_stream, read_chain, read_draft, residual_scores
from request import process, read_request
from sampling.adjustments import penalty_entry, read_biases, read_mask, read_penalties
from sampling.filters import INFINITY, LARGEST
from sampling.mass import make_scale
from sampling.noise import gumbel, tempered, word_of
from sampling.plain import (
    BLOCK,
    AdjustedRow,
    column_bits,
    find_last_place,
    find_top,
    place_of,
    read_block,
    read_logits,
    weigh_through,
)
from softmax import join_limbs, log_probability, make_softmax, term_limbs

NO_PLACE = 2**62


@triton.jit
def last_place_of(x, VOCAB: tl.constexpr):
    """Keeps everything from `x` up."""
    return place_of(tl.full([], x, tl.float32), VOCAB - 1, VOCAB)


@triton.jit
def apply_filters(row, filters, scale, VOCAB: tl.constexpr, TIES: tl.constexpr, TOP_P_OF: tl.constexpr):
    if TOP_P_OF == "kept":
        return find_last_place(row, filters, scale, VOCAB, TIES)
    else:
        by_p = find_last_place(row, filters._replace(k=0, min_p=0.0), scale, VOCAB, TIES)
        return tl.minimum(by_p, find_last_place(row, filters._replace(p=1.0), scale, VOCAB, TIES))


@triton.jit
def find_softmax(row, last, top, inverse_temperature, VOCAB: tl.constexpr):
    sums = tl.zeros([BLOCK], tl.uint64)
    for first in range(0, VOCAB, BLOCK):
        x, _, places = read_block(row, first, VOCAB)
        sums += tl.where(places <= last, join_limbs(*term_limbs(x, top, inverse_temperature)), 0)
    return make_softmax(top, inverse_temperature, tl.sum(sums))


@triton.jit
def draw(row, last, top, request, residual, VOCAB: tl.constexpr):
    """The kept token with the highest score, and of equal ones the first."""
    best = tl.full([BLOCK], -INFINITY, tl.float32)
    tokens = tl.zeros([BLOCK], tl.int32)
    for first in range(0, VOCAB, BLOCK):
        x, columns, places = read_block(row, first, VOCAB)
        scores = residual_scores(residual, tempered(x, top, request.inverse_temperature), columns, places <= last)
        noise = gumbel(word_of(request.seed, request.position, columns, noise_stream(residual)))
        scores += tl.where(request.greedy, 0.0, noise)
        better = (places <= last) & (scores > best)
        best = tl.where(better, scores, best)
        tokens = tl.where(better, columns, tokens)
    return tl.min(tl.where(best == tl.max(best), tokens, VOCAB))


@triton.jit
def test_draft(row, last, top, request, draft, draft_row, VOCAB: tl.constexpr):
    inverse = request.inverse_temperature
    draft_top = find_top(draft_row, VOCAB)
    q = find_softmax(draft_row, last_place_of(-LARGEST, VOCAB), draft_top, inverse, VOCAB)
    p = find_softmax(row, last, top, inverse, VOCAB)
    x = read_logits(row, draft, True)
    log_p = tl.where(place_of(x, draft, VOCAB) <= last, log_probability(x, p), -INFINITY)
    is_accepted = accepts(request, log_p, read_logits(draft_row, draft, True), q)
    has_q = draft_top > -INFINITY
    return has_q & is_accepted, Residual(has_q & ~is_accepted, draft_row, q, p.log_total)


@triton.jit
def next_place(row, after, VOCAB: tl.constexpr):
    least = tl.full([BLOCK], NO_PLACE, tl.int64)
    for first in range(0, VOCAB, BLOCK):
        _, _, places = read_block(row, first, VOCAB)
        least = tl.minimum(least, tl.where(places > after, places, NO_PLACE))
    return tl.min(least)


@triton.jit
def find_top_tokens(row, last, softmax, VOCAB: tl.constexpr, TOP: tl.constexpr):
    slots = tl.arange(0, 32)
    ids = tl.full([32], -1, tl.int32)
    logprobs = tl.full([32], -INFINITY, tl.float32)
    place = tl.full([], -1, tl.int64)
    for slot in tl.range(TOP, loop_unroll_factor=1):
        place = next_place(row, place, VOCAB)
        if place > last:
            break
        column = (place & ((1 << column_bits(VOCAB)) - 1)).to(tl.int32)
        ids = tl.where(slots == slot, column, ids)
        logprobs = tl.where(slots == slot, log_probability(read_logits(row, column, True), softmax), logprobs)
    return ids, logprobs


@triton.jit
def fill_unused(ids, VOCAB: tl.constexpr):
    slots = tl.arange(0, 32)
    for token in tl.range(min(VOCAB, 32), loop_unroll_factor=1):
        if tl.sum((ids == token).to(tl.int32)) == 0:
            ids = tl.where(slots == tl.sum((ids >= 0).to(tl.int32)), token, ids)
    return ids


@triton.jit
def sample(
    logits,
    logits_stride0,
    rows,
    k,
    p,
    min_p,
    temperature,
    seed,
    position,
    requests,
    num_requests,
    tokens,
    logprobs,
    processed_logits,
    processed_logits_stride0,
    allowed,
    allowed_stride0,
    allowed_rows,
    masks,
    bias_ids,
    bias_ids_stride0,
    bias_values,
    bias_values_stride0,
    bias_counts,
    most_biases,
    repetition,
    frequency,
    presence,
    prompt_mask,
    prompt_mask_stride0,
    output_counts,
    output_counts_stride0,
    penalty_rows,
    penalty_entries,
    top_ids,
    top_ids_stride0,
    top_logprobs,
    top_logprobs_stride0,
    ranks,
    VOCAB: tl.constexpr,
    TIES: tl.constexpr,
    LOGPROBS_MODE: tl.constexpr,
    TOP: tl.constexpr,
    FILL_TOP: tl.constexpr,
    ORDER: tl.constexpr,
    TOP_P_OF: tl.constexpr,
    starts=None,
    batch=None,
    drafts=None,
    draft_logits=None,
    draft_logits_stride0=None,
    draft_rows=None,
    draft_count=None,
    tokens_stride0=None,
    STEPS: tl.constexpr = 0,
):
    VERIFIES: tl.constexpr = STEPS > 0
    index = tl.program_id(0).to(tl.int64)
    own_request = index
    step = tl.program_id(1)
    earlier_drafts = None
    if VERIFIES:
        chain = read_chain(starts, index, rows, STEPS)
        if step >= chain.length:
            return
        tokens += index * tokens_stride0 + step
        index = chain.first + step
        own_request = tl.where(num_requests == batch, own_request, index)
        earlier_drafts = drafts + chain.first
    else:
        tokens += index
    request = read_request(index, own_request, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB)
    filters = request.filters
    mask = read_mask(index, allowed, allowed_stride0, allowed_rows, masks)
    biases = read_biases(
        request.index, bias_ids, bias_ids_stride0, bias_values, bias_values_stride0, bias_counts, most_biases
    )
    penalties = read_penalties(
        penalty_entry(index, request.index, penalty_rows, penalty_entries),
        repetition,
        frequency,
        presence,
        prompt_mask,
        prompt_mask_stride0,
        output_counts,
        output_counts_stride0,
        earlier_drafts,
        step,
    )
    row = AdjustedRow(logits + index * logits_stride0, mask, biases, penalties, ORDER)
    top = find_top(row, VOCAB)
    is_live = ~request.padding & (top > -INFINITY)

    last = tl.full([], -1, tl.int64)
    token = 0
    if is_live:
        last = last_place_of(top, VOCAB)
        if not request.greedy:
            last = apply_filters(row, filters, make_scale(top, filters.temperature), VOCAB, TIES, TOP_P_OF)
        is_accepted = False
        residual = None
        if VERIFIES:
            token, draft_index, has_draft_logits = read_draft(chain, step, drafts, draft_rows, draft_count, VOCAB)
            draft_row = draft_logits + draft_index * draft_logits_stride0
            residual = no_residual(draft_row)
            if has_draft_logits & ~request.greedy:
                is_accepted, residual = test_draft(row, last, top, request, token, draft_row, VOCAB)
        if not is_accepted:
            token = draw(row, last, top, request, residual, VOCAB)
        if request.greedy:
            last = place_of(top, token, VOCAB)
    tl.store(tokens, token.to(tokens.dtype.element_ty))
    if processed_logits is not None:
        target = processed_logits + index * processed_logits_stride0
        for first in range(0, VOCAB, BLOCK):
            x, columns, places = read_block(row, first, VOCAB)
            processed = process(tl.where(places <= last, x, -INFINITY), filters.temperature)
            tl.store(target + columns, processed.to(target.dtype.element_ty), mask=columns < VOCAB)
    if logprobs is None and ranks is None and top_ids is None and top_logprobs is None:
        return

    described = row.logits if LOGPROBS_MODE == "raw" else row
    inverse = request.inverse_temperature
    if LOGPROBS_MODE == "raw":
        top = find_top(described, VOCAB)
        inverse = tl.full([], 1, tl.float32)
    if LOGPROBS_MODE != "processed":
        last = tl.where(is_live, last_place_of(-LARGEST, VOCAB), -1)
    softmax = find_softmax(described, last, top, inverse, VOCAB)
    x = read_logits(described, token, True)
    if logprobs is not None:
        tl.store(logprobs + index, tl.where(is_live, log_probability(x, softmax), -INFINITY))
    if ranks is not None:
        rank = weigh_through(described, tl.minimum(last, last_place_of(x, VOCAB)), None, VOCAB)
        tl.store(ranks + index, rank.to(tl.int32))
    if TOP > 0:
        ids, values = find_top_tokens(described, last, softmax, VOCAB, TOP)
        if FILL_TOP:
            ids = fill_unused(ids, VOCAB)
        slots = tl.arange(0, 32)
        if top_ids is not None:
            tl.store(top_ids + index * top_ids_stride0 + slots, ids, mask=slots < TOP)
        if top_logprobs is not None:
            tl.store(top_logprobs + index * top_logprobs_stride0 + slots, values, mask=slots < TOP)
