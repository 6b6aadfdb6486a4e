"""Draws a row's token with a cluster of blocks: find the cut, then take the Gumbel maximum of what it keeps."""

import tilecast.language as tc
import triton.language as tl

from lib.cluster import cluster_max, cluster_sum, own_rank
from lib.order import key_to_float, order_key
from sampling.cut import find_cut, open_search, start_search
from sampling.filters import INFINITY, LARGEST
from sampling.mass import make_scale, mass_of
from sampling.noise import LEAST_NOISE, TOKENS_PER_COUNTER, gumbel, noise_bound, random_words, tempered
from sampling.order import Cut, cut_at, is_kept, keep_from, keep_nothing, place_of
from sampling.row import (
    batch_size,
    element_offset,
    make_layout,
    may_keep,
    open_row,
    read,
    read_batch,
    read_kept,
    share_work,
    write_batch,
)
from lib.scan import warp_max
from request import log_probability, process, read_request


@tc.thread
def find_live_runs(share, first_batch, BATCHES: tl.constexpr, cut):
    """A bit for each run of four tokens of which the cut may keep one, in the lane's next BATCHES batches."""
    row = share.row
    RUNS: tl.constexpr = batch_size(row.layout) // TOKENS_PER_COUNTER
    live = tl.zeros([], tl.uint32)
    batch = first_batch
    shift = 0
    while (shift < BATCHES * RUNS) & (batch < row.layout.batches):
        if may_keep(row, batch, cut):
            peaks = tl.max(tl.reshape(read_batch(row, batch), [RUNS, TOKENS_PER_COUNTER]), axis=1)
            live |= tl.sum((peaks >= cut.value).to(tl.uint32) << tl.arange(0, RUNS).to(tl.uint32)) << shift
        shift += RUNS
        batch += share.stride
    return live


@tc.thread
def draw(search, cut, request):
    """The kept token with the highest score, and of equal ones the first.

    Each lane goes from one run of four tokens that has a kept one to the next, so that a sparse row costs few rounds of
    the generator. The exact noise is worked out only if it could reach `known`, a score that some token has.
    """
    share = share_work(search.row, cut)
    row = share.row
    top = search.scale.top
    BATCHES: tl.constexpr = 32 * TOKENS_PER_COUNTER // batch_size(row.layout)
    best, token, known = -INFINITY, 0, LEAST_NOISE
    first_batch = share.first
    while tc.any(first_batch < row.layout.batches):
        live = find_live_runs(share, first_batch, BATCHES, cut)
        while tc.any(live != 0):
            offset = element_offset(share, first_batch, tc.trailing_zeros(live) * TOKENS_PER_COUNTER)
            offset = tl.where(live != 0, offset, row.thread * row.layout.width)
            offsets = tl.multiple_of(offset, TOKENS_PER_COUNTER) + tl.arange(0, TOKENS_PER_COUNTER)
            x = read(row, offsets)
            columns = row.first + offsets
            counter = columns[0].to(tl.uint32) // TOKENS_PER_COUNTER
            words = tc.tile(random_words(request.seed, request.position, counter))
            may_win = tempered(tl.max(x), top, request.inverse_temperature) + noise_bound(tl.min(words)) >= known
            if tc.any(may_win & (live != 0)):
                scores = tempered(x, top, request.inverse_temperature) + tl.where(request.greedy, 0.0, gumbel(words))
                scores = tl.where(is_kept(cut, x, columns) & (live != 0), scores, -INFINITY)
                for i in tl.static_range(TOKENS_PER_COUNTER):
                    token = tl.where(scores[i] > best, columns[i], token)
                    best = tl.maximum(best, scores[i])
                known = tl.maximum(known, key_to_float(warp_max(order_key(best))))
            live &= live - 1
        first_batch += BATCHES * share.stride
    first_place = ~cluster_max(search.link, ~place_of(best, token))
    return cut_at(first_place).column


@tc.thread
def kept_mass(search, cut, scale):
    row = search.row
    total = tl.zeros([], tl.uint64)
    for batch in range(row.layout.batches):
        if may_keep(row, batch, cut):
            total += tl.sum(mass_of(read_kept(row, batch, cut), scale))
    return cluster_sum(search.link, total)


@tc.thread
def token_logprob(search, cut, temperature, token, MODE: tl.constexpr):
    if MODE == "raw":
        cut = keep_from(tl.full([], -LARGEST, tl.float32))
        temperature = tl.full([], 1, tl.float32)
    top = search.scale.top
    x = tl.load(search.row.source + token).to(tl.float32)
    return log_probability(x, top, temperature, kept_mass(search, cut, make_scale(top, temperature)))


@tc.thread
def write_processed(row, target, cut, temperature):
    for batch in range(row.layout.batches):
        write_batch(row, target, batch, process(read_kept(row, batch, cut), temperature))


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
    WHOLE_VECTORS: tl.constexpr,
    ROOMY: tl.constexpr,
):
    LAYOUT: tl.constexpr = make_layout(
        VOCAB, WIDTH, BATCH, RESIDENT, WHOLE_VECTORS, tc.num_threads(), tc.cluster_size()
    )
    index = (tl.program_id(0) // tc.cluster_size()).to(tl.int64)
    row = open_row(logits + index * logits_stride0, LAYOUT)
    request = read_request(index, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB)
    filters = request.filters
    search = start_search(open_search(row, ROOMY), filters.temperature)
    top = search.scale.top

    cut = keep_nothing()
    token = 0
    logprob = -INFINITY
    if ~request.padding & (top > -INFINITY):
        if request.greedy:
            cut = keep_from(top)
        else:
            cut = find_cut(search, filters, TIES, ROOMY)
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
