"""Draws a row's token with a cluster of blocks: adjust the row, find the cut, then draw from what it keeps.

verify runs the same kernel, with `starts`. A launch has a cluster for each chain and each of some steps, which
end before `end_step`.

The parameters that every call reads come first. A further line of the constant cache would cost a trip to memory.
"""

import tilecast.language as tc
import triton.language as tl

from adjust import adjust, fill_copy, refill_copy
from choose import Draft, choose_token, make_draft_row
from drafts import read_chain, read_draft, was_rejected
from lib.cluster import own_rank
from request import process, read_request
from sampling.adjustments import penalty_entry, read_biases, read_mask, read_penalties
from sampling.cut import make_search, share_top, start_search
from sampling.filters import INFINITY, LARGEST
from sampling.order import keep_from, keep_nothing
from sampling.row import Patches, find_peaks, is_packed, make_layout, make_row, open_row, read_kept, write_batch
from softmax import log_probability
from statistics import TopRow, find_rank, find_softmax, logit_at, write_top, write_unused


@tc.thread
def keep_all():
    return keep_from(tl.full([], -LARGEST, tl.float32))


@tc.thread
def open_adjustable_row(source, aligned, scratch, LAYOUT: tl.constexpr, RESIDENT: tl.constexpr):
    """`scratch` is the row's part of the workspace."""
    own_scratch = scratch + own_rank() * LAYOUT.size
    row = make_row(source, tc.shared(source.dtype.element_ty, LAYOUT.size) if RESIDENT else own_scratch, LAYOUT)
    fill_copy(row, aligned, RESIDENT)
    if is_packed(row):
        row = row._replace(patches=Patches(tl.zeros([], tl.int1), own_scratch))
    return row


@tc.thread
def restore_raw(search, is_masked, aligned, RESIDENT: tl.constexpr):
    """Starts over with the logits as they were given."""
    tc.barrier()
    refill_copy(search.row, is_masked, aligned, RESIDENT)
    return start_search(share_top(search, find_peaks(search.row), False), tl.full([], 1, tl.float32))


@tc.thread
def write_processed(row, target, cut, request):
    for batch in range(row.layout.batches):
        write_batch(row, target, batch, process(read_kept(row, batch, cut), request.filters.temperature))


@tc.thread
def sample(
    logits,
    logits_stride0,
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
    ranks,
    processed_logits,
    top_ids,
    top_logprobs,
    processed_logits_stride0,
    rows,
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
    top_ids_stride0,
    top_logprobs_stride0,
    aligned_tables,
    VOCAB: tl.constexpr,
    TIES: tl.constexpr,
    LOGPROBS_MODE: tl.constexpr,
    TOP: tl.constexpr,
    FILL_TOP: tl.constexpr,
    ORDER: tl.constexpr,
    TOP_P_OF: tl.constexpr,
    WIDTH: tl.constexpr,
    BATCH_SIZE: tl.constexpr,
    RESIDENT: tl.constexpr,
    WHOLE_VECTORS: tl.constexpr,
    ROOMY: tl.constexpr,
    ADJUSTS: tl.constexpr,
    scratch=None,
    SCRATCH_STRIDE: tl.constexpr = 0,
    starts=None,
    batch=None,
    drafts=None,
    draft_logits=None,
    draft_logits_stride0=None,
    draft_rows=None,
    draft_count=None,
    tokens_stride0=None,
    end_step=None,
    STEPS: tl.constexpr = 0,
    DRAFT_RESIDENT: tl.constexpr = False,
):
    LAYOUT: tl.constexpr = make_layout(
        VOCAB, WIDTH, BATCH_SIZE, RESIDENT or ADJUSTS, WHOLE_VECTORS, tc.num_threads(), tc.cluster_size()
    )
    VERIFIES: tl.constexpr = STEPS > 0

    # Find the row, and start to read it.
    index = (tl.program_id(0) // tc.cluster_size()).to(tl.int64)
    own_request = index
    if VERIFIES:
        tc.launch_dependents()
        first_step = end_step.to(tl.int32) - tl.num_programs(1)
        step = first_step + tl.program_id(1)
        chain = read_chain(starts, index, rows, STEPS)
        tokens += index * tokens_stride0
        if step >= chain.length:
            return
        if was_rejected(chain, tokens, drafts, first_step):
            return
        tokens += step
        index = chain.first + step
        own_request = tl.where(num_requests == batch, own_request, index)
        earlier_drafts = drafts + chain.first
    else:
        tokens += index
        step = 0
        earlier_drafts = None
    source = logits + index * logits_stride0
    aligned = aligned_tables != 0
    if ADJUSTS:
        row = open_adjustable_row(source, aligned, scratch + index * SCRATCH_STRIDE, LAYOUT, RESIDENT)
    else:
        row = open_row(source, LAYOUT)
    request = read_request(index, own_request, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB)
    if ADJUSTS:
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
    draft = None
    if VERIFIES:
        drafted, draft_index, has_logits = read_draft(chain, step, drafts, draft_rows, draft_count, VOCAB)
        draft_row = make_draft_row(draft_logits + draft_index * draft_logits_stride0, LAYOUT, DRAFT_RESIDENT)
        draft = Draft(drafted, has_logits & ~request.greedy, draft_row)
    search = make_search(row, ROOMY)

    # Adjust it, and find its top.
    is_adjusted = False
    if ADJUSTS:
        row, is_adjusted = adjust(row, mask, biases, penalties, aligned, ORDER)
    else:
        row = find_peaks(row)
    search = start_search(share_top(search, row), request.filters.temperature)
    is_live = ~request.padding & (search.scale.top > -INFINITY)

    # Draw the token. Where it is the only output, only block 0 has to know it.
    wants_top = TOP > 0 and (top_ids is not None or top_logprobs is not None)
    wants_statistics = wants_top or logprobs is not None or ranks is not None
    wants_more = wants_statistics or processed_logits is not None
    may_leave = (own_rank() != 0) & ~wants_more
    cut = keep_nothing()
    token = 0
    if is_live:
        cut, token = choose_token(search, request, draft, is_adjusted, may_leave, TIES, TOP_P_OF, ROOMY)
    is_writer = (own_rank() == 0) & (tc.thread_id() == 0)
    tl.store(tokens, token.to(tokens.dtype.element_ty), mask=is_writer)
    if not wants_more:
        return
    if processed_logits is not None:
        write_processed(search.row, processed_logits + index * processed_logits_stride0, cut, request)
    if not wants_statistics:
        return

    # Describe the token and its rivals.
    inverse_temperature = request.inverse_temperature
    if LOGPROBS_MODE == "raw":
        search = search._replace(row=search.row._replace(patches=None))
        if ADJUSTS and is_adjusted & is_live:
            search = restore_raw(search, mask.applies, aligned, RESIDENT)
        is_adjusted = False
        inverse_temperature = tl.full([], 1, tl.float32)
    if LOGPROBS_MODE != "processed":
        cut = keep_all()
    if TOP > 0:
        own_ids = top_ids + index * top_ids_stride0
        own_logprobs = top_logprobs + index * top_logprobs_stride0
        top_row = TopRow(top_ids is not None, own_ids, top_logprobs is not None, own_logprobs)
    logprob = -INFINITY
    rank = 0
    listed = 0
    used_ids = tl.zeros([], tl.uint32)
    if is_live:
        x = logit_at(search, token, is_adjusted)
        softmax = find_softmax(search, cut if LOGPROBS_MODE == "processed" else None, inverse_temperature)
        logprob = log_probability(x, softmax)
        if ranks is not None:
            rank = find_rank(search, cut, x)
        if TOP > 0 and wants_top:
            listed, used_ids = write_top(search, cut, softmax, top_row, TOP)
    if logprobs is not None:
        tl.store(logprobs + index, logprob, mask=is_writer)
    if ranks is not None:
        tl.store(ranks + index, rank, mask=is_writer)
    if TOP > 0 and wants_top & (own_rank() == 0):
        write_unused(top_row, listed, used_ids, VOCAB, TOP, FILL_TOP)
