"""Draws a row's token with a cluster of blocks: find the cut, then take the Gumbel maximum of what it keeps."""

import triton.language as tl
import tilecast.language as tc

from lib.cluster import cluster_max, cluster_sum, own_rank
from lib.sampling.cut import find_cut, start_search
from lib.sampling.filters import INFINITY, LARGEST
from lib.sampling.mass import make_scale, mass_of
from lib.sampling.noise import TOKENS_PER_COUNTER, gumbel, random_words, tempered
from lib.sampling.order import Cut, cut_at, is_kept, keep_from, keep_nothing, place_of
from lib.sampling.row import batch_columns, make_layout, may_keep, open_row, read_batch, write_batch
from request import log_probability, process, read_request


@tc.thread
def draw(search, cut, request):
    """The kept token with the highest score, and of equal ones the first."""
    row = search.row
    best, token = -INFINITY, 0
    for batch in range(row.layout.batches):
        if may_keep(row, batch, cut):
            x, columns = read_batch(row, batch), batch_columns(row, batch)
            x = tl.where(is_kept(cut, x, columns), x, -INFINITY)
            for first in tl.static_range(0, x.shape[0], TOKENS_PER_COUNTER):
                four = x[first : first + TOKENS_PER_COUNTER]
                if tl.max(four) > -INFINITY:
                    words = tc.tile(random_words(request.seed, request.position, columns[first] // TOKENS_PER_COUNTER))
                    scores = tempered(four, search.scale.top, request.filters.temperature)
                    scores += tl.where(request.greedy, 0.0, gumbel(words))
                    for i in tl.static_range(TOKENS_PER_COUNTER):
                        token = tl.where(scores[i] > best, columns[first + i], token)
                        best = tl.maximum(best, scores[i])
    return cut_at(~cluster_max(search.link, ~place_of(best, token))).column


@tc.thread
def kept_mass(search, cut, scale):
    row = search.row
    total = tl.zeros([], tl.uint64)
    for batch in range(row.layout.batches):
        if may_keep(row, batch, cut):
            x = read_batch(row, batch)
            total += tl.sum(mass_of(tl.where(is_kept(cut, x, batch_columns(row, batch)), x, -INFINITY), scale))
    return cluster_sum(search.link, total)


@tc.thread
def token_logprob(search, cut, temperature, token, MODE: tl.constexpr):
    if MODE == "raw":
        cut, temperature = keep_from(tl.full([], -LARGEST, tl.float32)), tl.full([], 1, tl.float32)
    top = search.scale.top
    x = tl.load(search.row.source + token).to(tl.float32)
    return log_probability(x, top, temperature, kept_mass(search, cut, make_scale(top, temperature)))


@tc.thread
def write_processed(row, target, cut, temperature):
    for batch in range(row.layout.batches):
        x = read_batch(row, batch, may_keep(row, batch, cut))
        write_batch(row, target, batch, process(x, is_kept(cut, x, batch_columns(row, batch)), temperature))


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
    processed_logits,
    processed_logits_stride0,
    VOCAB: tl.constexpr,
    TIES: tl.constexpr,
    LOGPROBS_MODE: tl.constexpr,
    WIDTH: tl.constexpr,
    BATCH: tl.constexpr,
    RESIDENT: tl.constexpr,
    COPIES: tl.constexpr,
):
    LAYOUT: tl.constexpr = make_layout(VOCAB, WIDTH, BATCH, RESIDENT, tc.num_threads(), tc.cluster_size())
    index = (tl.program_id(0) // tc.cluster_size()).to(tl.int64)
    row = open_row(logits + index * logits_stride0, LAYOUT, COPIES)
    request = read_request(index, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB)
    filters = request.filters
    search = start_search(row, filters.temperature)
    top = search.scale.top

    cut, token, logprob = keep_nothing(), 0, -INFINITY
    if ~request.padding & (top > -INFINITY):
        if request.greedy:
            cut = keep_from(top)
        else:
            cut = find_cut(search, filters, TIES)
        token = draw(search, cut, request)
        if request.greedy:
            cut = Cut(top, token)
        if logprobs is not None:
            logprob = token_logprob(search, cut, filters.temperature, token, LOGPROBS_MODE)

    if (own_rank() == 0) & (tc.thread_id() == 0):
        tl.store(tokens + index, token.to(tokens.dtype.element_ty))
        if logprobs is not None:
            tl.store(logprobs + index, logprob)
    if processed_logits is not None:
        write_processed(search.row, processed_logits + index * processed_logits_stride0, cut, filters.temperature)
