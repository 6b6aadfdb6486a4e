"""sample in plain tile code, a block for each row."""

import triton
import triton.language as tl

from sampling.filters import INFINITY
from sampling.mass import make_scale
from sampling.noise import TOKENS_PER_COUNTER, gumbel, random_words, tempered
from sampling.plain import BLOCK, find_last_place, find_top, place_of, read_block, weigh_through
from request import log_probability, process, read_request


@triton.jit
def noise_of(request, columns):
    words = random_words(request.seed, request.position, columns // TOKENS_PER_COUNTER)
    word = words[0]
    for i in tl.static_range(1, TOKENS_PER_COUNTER):
        word = tl.where(columns % TOKENS_PER_COUNTER == i, words[i], word)
    return gumbel(word)


@triton.jit
def draw(row, last, top, request, VOCAB: tl.constexpr):
    """The kept token with the highest score, and of equal ones the first."""
    best = tl.full([BLOCK], -INFINITY, tl.float32)
    tokens = tl.zeros([BLOCK], tl.int32)
    for first in range(0, VOCAB, BLOCK):
        x, columns, places = read_block(row, first, VOCAB)
        scores = tempered(x, top, request.inverse_temperature)
        scores += tl.where(request.greedy, 0.0, noise_of(request, columns))
        better = (places <= last) & (scores > best)
        best = tl.where(better, scores, best)
        tokens = tl.where(better, columns, tokens)
    return tl.min(tl.where(best == tl.max(best), tokens, VOCAB))


@triton.jit
def token_logprob(row, last, top, temperature, token, VOCAB: tl.constexpr, MODE: tl.constexpr):
    if MODE == "raw":
        last = place_of(tl.full([], -INFINITY, tl.float32), -1, VOCAB)
        temperature = tl.full([], 1, tl.float32)
    total = weigh_through(row, last, make_scale(top, temperature), VOCAB)
    return log_probability(tl.load(row + token).to(tl.float32), top, temperature, total)


@triton.jit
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
):
    index = tl.program_id(0).to(tl.int64)
    row = logits + index * logits_stride0
    request = read_request(index, k, p, min_p, temperature, seed, position, requests, num_requests, VOCAB)
    filters = request.filters
    top = find_top(row, VOCAB)

    last = tl.full([], -1, tl.int64)
    token = 0
    logprob = -INFINITY
    if ~request.padding & (top > -INFINITY):
        if request.greedy:
            last = place_of(top, VOCAB - 1, VOCAB)
        else:
            last = find_last_place(row, filters, make_scale(top, filters.temperature), VOCAB, TIES)
        token = draw(row, last, top, request, VOCAB)
        if request.greedy:
            last = place_of(top, token, VOCAB)
        if logprobs is not None:
            logprob = token_logprob(row, last, top, filters.temperature, token, VOCAB, LOGPROBS_MODE)

    tl.store(tokens + index, token.to(tokens.dtype.element_ty))
    if logprobs is not None:
        tl.store(logprobs + index, logprob)
    if processed_logits is not None:
        target = processed_logits + index * processed_logits_stride0
        for first in range(0, VOCAB, BLOCK):
            x, columns, places = read_block(row, first, VOCAB)
            processed = process(tl.where(places <= last, x, -INFINITY), filters.temperature)
            tl.store(target + columns, processed.to(target.dtype.element_ty), mask=columns < VOCAB)
