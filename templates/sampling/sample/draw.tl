"""Takes the Gumbel maximum of what a cut keeps: the token with the highest score, and of equal ones the first.

With a `residual`, which is None in a kernel without drafts, the scores are those of max(p - q, 0).
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from drafts import least_score, noise_stream, residual_scores
from lib.cluster import cluster_max
from lib.order import key_to_float, order_key
from lib.scan import block_max, warp_max
from sampling.candidates import candidate_places
from sampling.filters import INFINITY
from sampling.noise import TOKENS_PER_COUNTER, gumbel, noise_bound, random_words, tempered, word_of
from sampling.order import cut_at, is_kept, place_of
from sampling.row import batch_size, element_offset, may_keep, read, read_batch, share_work

# A thread's best token so far. `known` is a score that some token of the row reaches.
Best = namedtuple("Best", ["score", "token", "known"])


@tc.thread
def no_best(known):
    return Best(tl.full([], -INFINITY, tl.float32), tl.zeros([], tl.int32), tl.full([], known, tl.float32))


@tc.thread
def may_win(best, x, words, top, request):
    """Whether the exact noise of a run of tokens is worth working out."""
    return tempered(tl.max(x), top, request.inverse_temperature) + noise_bound(tl.min(words)) >= best.known


@tc.thread
def keep_best(best, scores, columns):
    """For a whole warp. Each thread must offer its columns in rising order."""
    score, token, known = best
    for i in tl.static_range(scores.shape[0]):
        token = tl.where(scores[i] > score, columns[i], token)
        score = tl.maximum(score, scores[i])
    return Best(score, token, tl.maximum(known, key_to_float(warp_max(order_key(score)))))


@tc.thread
def first_column(link, value, column):
    """The column that goes with the cluster's highest value, and of several the lowest."""
    return cut_at(~cluster_max(link, ~place_of(value, column))).column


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
def draw_from_row(search, cut, request, residual):
    """Each lane goes from one run of four tokens that has a kept one to the next, so that a sparse row costs few rounds
    of the generator."""
    share = share_work(search.row, cut)
    row = share.row
    top = search.scale.top
    BATCHES: tl.constexpr = 32 * TOKENS_PER_COUNTER // batch_size(row.layout)
    best = no_best(least_score(residual))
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
            words = tc.tile(random_words(request.seed, request.position, counter, noise_stream(residual)))
            if tc.any(may_win(best, x, words, top, request) & (live != 0)):
                kept = is_kept(cut, x, columns) & (live != 0)
                scores = residual_scores(residual, tempered(x, top, request.inverse_temperature), columns, kept)
                scores += tl.where(request.greedy, 0.0, gumbel(words))
                best = keep_best(best, tl.where(kept, scores, -INFINITY), columns)
            live &= live - 1
        first_batch += BATCHES * share.stride
    return first_column(search.link, best.score, best.token)


@tc.thread
def draw_from_candidates(search, count, cut, request, residual):
    """Where they include all that the cut keeps, a block needs neither the row nor the other blocks."""
    best = ~place_of(tl.full([], -INFINITY, tl.float32), tl.zeros([], tl.int32))
    for index in tl.range(tc.thread_id(), count, tc.num_threads(), loop_unroll_factor=1):
        x, column = cut_at(tl.load(candidate_places(search) + index))
        if is_kept(cut, x, column):
            score = residual_scores(residual, tempered(x, search.scale.top, request.inverse_temperature), column, True)
            score += gumbel(word_of(request.seed, request.position, column, noise_stream(residual)))
            best = tl.maximum(best, ~place_of(tl.maximum(score, -INFINITY), column))
    return cut_at(~block_max(best)).column
