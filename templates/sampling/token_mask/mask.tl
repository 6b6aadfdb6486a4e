"""Builds a row's mask from its grammar, its allowed ids, its minimum length and its bad words. A block for each row."""

from collections import namedtuple

import triton
import triton.language as tl

from sampling.adjustments import WORD_BITS, read_mask
from sampling.filters import load_or

BLOCK = 1024

Ids = namedtuple("Ids", ["count", "ids"])
# A request's output so far: `length` tokens of its history, and then the chain's `depth` earlier drafts.
Output = namedtuple("Output", ["tokens", "length", "drafts", "depth"])


@triton.jit
def clamp(x, most):
    return tl.minimum(tl.maximum(x.to(tl.int64), 0), most)


@triton.jit
def read_count(counts, request, most):
    """`most` is 0 in a call without the list, and is the count in one without `counts`."""
    return tl.where(request >= 0, clamp(load_or(counts, request, most.to(tl.int32)), most), 0).to(tl.int32)


@triton.jit
def bit_of(tokens):
    return 1 << (tokens % WORD_BITS)


@triton.jit
def read_ids(listed, first):
    entries = first + tl.arange(0, BLOCK)
    return tl.load(listed.ids + entries, mask=entries < listed.count, other=-1)


@triton.jit
def start_mask(target, grammar, allowed_ids, VOCAB: tl.constexpr):
    """What both the grammar and the list allow. No bit beyond the vocabulary is set."""
    WORDS: tl.constexpr = triton.cdiv(VOCAB, WORD_BITS)
    for first in range(0, WORDS, BLOCK):
        words = first + tl.arange(0, BLOCK)
        bits = tl.load(grammar.words + words, mask=grammar.applies & (words < WORDS), other=-1)
        bits = tl.where(words == VOCAB // WORD_BITS, bits & (2 ** (VOCAB % WORD_BITS) - 1), bits)
        tl.store(target + words, tl.where(allowed_ids.count > 0, 0, bits), mask=words < WORDS)
    for first in range(0, allowed_ids.count, BLOCK):
        tokens = read_ids(allowed_ids, first)
        is_token = (tokens >= 0) & (tokens < VOCAB)
        bits = tl.load(grammar.words + tokens // WORD_BITS, mask=grammar.applies & is_token, other=-1)
        tl.atomic_or(target + tokens // WORD_BITS, bits & bit_of(tokens), mask=is_token, sem="relaxed")


@triton.jit
def ban(target, tokens, VOCAB: tl.constexpr):
    tl.atomic_and(target + tokens // WORD_BITS, ~bit_of(tokens), mask=(tokens >= 0) & (tokens < VOCAB), sem="relaxed")


@triton.jit
def is_empty(target, VOCAB: tl.constexpr):
    WORDS: tl.constexpr = triton.cdiv(VOCAB, WORD_BITS)
    found = tl.zeros([BLOCK], tl.int32)
    for first in range(0, WORDS, BLOCK):
        words = first + tl.arange(0, BLOCK)
        found |= tl.load(target + words, mask=words < WORDS, other=0)
    return tl.max((found != 0).to(tl.int32)) == 0


@triton.jit
def token_before(output, distance):
    """A distance of 1 is the latest token."""
    is_draft = distance <= output.depth
    draft = tl.load(output.drafts + (output.depth - distance), mask=is_draft)
    token = tl.load(output.tokens + (output.length + output.depth - distance), mask=~is_draft)
    return tl.where(is_draft, draft, token)


@triton.jit
def ban_bad_words(target, tokens, token_count, starts, count, output, VOCAB: tl.constexpr):
    """Bans the last token of each word whose other tokens end the output. All words are compared at once, backwards."""
    for first in range(0, count, BLOCK):
        words = first + tl.arange(0, BLOCK)
        start = tl.load(starts + words, mask=words < count, other=0)
        end = tl.load(starts + words + 1, mask=words < count, other=0)
        before_last = end - start - 1
        matches = (start >= 0) & (start < end) & (end <= token_count) & (before_last <= output.length + output.depth)
        distance = 1
        while tl.max(tl.where(matches, before_last, 0)) >= distance:
            compared = matches & (distance <= before_last)
            expected = tl.load(tokens + (end - 1 - distance), mask=compared)
            matches &= ~compared | (expected == token_before(output, distance))
            distance += 1
        ban(target, tl.load(tokens + (end - 1), mask=matches, other=-1), VOCAB)


@triton.jit
def token_mask(
    requests,
    num_requests,
    grammar,
    grammar_stride0,
    grammar_rows,
    masks,
    allowed_ids,
    allowed_ids_stride0,
    allowed_counts,
    most_allowed,
    stop_ids,
    stop_ids_stride0,
    stop_counts,
    most_stops,
    min_lengths,
    position,
    bad_words,
    bad_words_stride0,
    bad_tokens,
    bad_word_starts,
    bad_word_starts_stride0,
    bad_word_counts,
    boundaries,
    history,
    history_stride0,
    longest,
    prompt_lengths,
    lengths,
    drafts,
    depths,
    allowed,
    allowed_stride0,
    allowed_rows,
    VOCAB: tl.constexpr,
):
    index = tl.program_id(0).to(tl.int64)
    target = allowed + index * allowed_stride0
    request = tl.load(requests + index).to(tl.int64)
    request = tl.where(request < num_requests, request, -1)
    own_grammar = read_mask(index, grammar, grammar_stride0, grammar_rows, masks)
    own_allowed = Ids(read_count(allowed_counts, request, most_allowed), allowed_ids + request * allowed_ids_stride0)
    stops = Ids(read_count(stop_counts, request, most_stops), stop_ids + request * stop_ids_stride0)
    is_too_short = (stops.count > 0) & (load_or(position, index, 0) < load_or(min_lengths, request, 0).to(tl.int64) - 1)
    word_count = read_count(bad_word_counts, request, tl.maximum(boundaries - 1, 0))
    is_limited = own_grammar.applies | (own_allowed.count > 0) | is_too_short | (word_count > 0)
    tl.store(allowed_rows + index, tl.where(is_limited, index, -1).to(tl.int32))

    start_mask(target, own_grammar, own_allowed, VOCAB)
    if is_too_short:
        for first in range(0, stops.count, BLOCK):
            ban(target, read_ids(stops, first), VOCAB)
        if own_grammar.applies & is_empty(target, VOCAB):  # The grammar has ended, so the request must stop.
            start_mask(target, own_grammar, own_allowed, VOCAB)
    if word_count > 0:
        length = clamp(tl.load(lengths + request), longest)
        prompt = clamp(tl.load(prompt_lengths + request), length)
        depth = clamp(load_or(depths, index, 0), index)
        output = Output(history + request * history_stride0 + prompt, length - prompt, drafts + index - depth, depth)
        starts = bad_word_starts + request * bad_word_starts_stride0
        ban_bad_words(target, bad_words + request * bad_words_stride0, bad_tokens, starts, word_count, output, VOCAB)
