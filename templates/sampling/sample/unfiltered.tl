"""Draws a token where a call has no filter, no adjustment and no other output. Every token then needs its noise, so a
thread runs the generator for a whole batch at once, and for the first batch while the row's top crosses the cluster."""

import tilecast.language as tc
import triton.language as tl

from draw import first_column, keep_best, may_win, no_best
from lib.cluster import await_peers, begin_gather, finish_gather, open_link, own_rank
from lib.order import key_to_float, order_key
from lib.scan import block_max, warp_max
from request import read_request
from sampling.filters import INFINITY
from sampling.noise import LEAST_NOISE, TOKENS_PER_COUNTER, gumbel, random_words, tempered
from sampling.row import batch_columns, batch_size, find_peaks, make_layout, open_row, read_batch


@tc.thread
def first_maximum(row, link, own_top):
    """Only the threads that hold their block's maximum look for its column. A row of nothing but -inf gives 0."""
    column = 0
    value = -INFINITY
    if (row.peak == own_top) & (own_top > -INFINITY):
        value = own_top
        column = row.layout.vocab
        for batch in range(row.layout.batches):
            columns = tl.where(read_batch(row, batch) == own_top, batch_columns(row, batch), row.layout.vocab)
            column = tl.minimum(column, tl.min(columns))
    return first_column(link, value, column)


@tc.thread
def batch_words(row, batch, request):
    """The generator's words, in a tile for each run of four tokens."""
    counters = batch_columns(row, batch)[::TOKENS_PER_COUNTER].to(tl.uint32) // TOKENS_PER_COUNTER
    words = random_words(request.seed, request.position, counters)
    return tc.tile([word[run] for run in range(counters.shape[0]) for word in words])


@tc.thread
def draw_from_all(row, link, own_top, request):
    exchange = begin_gather(link, order_key(own_top))
    words = batch_words(row, 0, request)
    tc.asm("// $0", None, tl.min(words))  # Keeps the generator ahead of the wait.
    top = key_to_float(warp_max(finish_gather(exchange, order_key(own_top))))
    best = no_best(LEAST_NOISE)
    for batch in tl.range(row.layout.batches, loop_unroll_factor=1):
        x = read_batch(row, batch)
        columns = batch_columns(row, batch)
        for first in tl.static_range(0, batch_size(row.layout), TOKENS_PER_COUNTER):
            run = x[first : first + TOKENS_PER_COUNTER]
            run_words = words[first : first + TOKENS_PER_COUNTER]
            if tc.any(may_win(best, run, run_words, top, request)):
                scores = tempered(run, top, request.inverse_temperature) + gumbel(run_words)
                best = keep_best(best, scores, columns[first : first + TOKENS_PER_COUNTER])
        if batch + 1 < row.layout.batches:
            words = batch_words(row, batch + 1, request)
    return tl.where(top > -INFINITY, first_column(link, best.score, best.token), 0)


@tc.thread
def sample(
    logits,
    logits_stride0,
    temperature,
    seed,
    position,
    requests,
    num_requests,
    tokens,
    VOCAB: tl.constexpr,
    WIDTH: tl.constexpr,
    BATCH_SIZE: tl.constexpr,
    RESIDENT: tl.constexpr,
):
    LAYOUT: tl.constexpr = make_layout(VOCAB, WIDTH, BATCH_SIZE, RESIDENT, True, tc.num_threads(), tc.cluster_size())
    index = (tl.program_id(0) // tc.cluster_size()).to(tl.int64)
    row = open_row(logits + index * logits_stride0, LAYOUT._replace(peak_batches=LAYOUT.batches, peaks=1))
    request = read_request(index, index, None, None, None, temperature, seed, position, requests, num_requests, VOCAB)
    link = open_link()
    row = find_peaks(row)
    own_top = key_to_float(block_max(order_key(row.peak)))
    await_peers()
    if request.greedy:
        token = first_maximum(row, link, own_top)
    else:
        token = draw_from_all(row, link, own_top, request)
    if (own_rank() == 0) & (tc.thread_id() == 0):
        tl.store(tokens + index, tl.where(request.padding, 0, token).to(tokens.dtype.element_ty))
