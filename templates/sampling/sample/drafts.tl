"""Chains of draft tokens: which row a cluster takes, whether its draft is kept, and the scores of a replacement."""

from collections import namedtuple

import tilecast.language as tc
import triton
import triton.language as tl

from lib.floats import INFINITY, LN_2, LOG2_E
from sampling.noise import (
    ACCEPTANCE_STREAM,
    DRAW_STREAM,
    LEAST_NOISE,
    RESIDUAL_STREAM,
    fast_log,
    random_words,
    uniform,
)
from softmax import Softmax, log_probability

# A token keeps at least 2^-40 of its probability in the residual, so that one can be drawn even if p equals q.
LEAST_SHARE_BITS = 40

Chain = namedtuple("Chain", ["first", "length"])
# Applies after a rejection. `logits` and `softmax` give q, and `log_total` is that of p's softmax.
Residual = namedtuple("Residual", ["applies", "logits", "softmax", "log_total"])


@triton.jit
def read_chain(starts, chain, rows, STEPS: tl.constexpr):
    """One that is too long, or does not lie within the rows, has the length 0."""
    first = tl.load(starts + chain).to(tl.int64)
    end = tl.load(starts + chain + 1).to(tl.int64)
    is_valid = (first >= 0) & (first <= end) & (end <= rows) & (end - first <= STEPS + 1)
    return Chain(first, tl.where(is_valid, end - first, 0).to(tl.int32))


@triton.jit
def was_rejected(chain, tokens, drafts, steps):
    """Whether the chain ends within its first steps, whose tokens an earlier launch has drawn."""
    for step in tl.range(steps, loop_unroll_factor=1):
        if tl.load(tokens + step) != tl.load(drafts + chain.first + step):
            return True
    return False


@triton.jit
def read_draft(chain, step, drafts, draft_rows, draft_count, VOCAB: tl.constexpr):
    """A row's draft and its row of the draft logits, and whether it has both."""
    index = chain.first + step
    draft = tl.load(drafts + index, mask=step < chain.length - 1, other=-1)
    if draft_rows is not None:
        index = tl.load(draft_rows + index).to(tl.int64)
    return draft, index, (draft >= 0) & (draft < VOCAB) & (index >= 0) & (index < draft_count)


@triton.jit
def no_residual(draft_logits):
    zero = tl.zeros([], tl.float32)
    return Residual(tl.zeros([], tl.int1), draft_logits, Softmax(zero, zero, zero), zero)


@triton.jit
def accepts(request, log_p, draft_logit, draft_softmax):
    """With the probability min(1, p / q)."""
    log_q = log_probability(tl.maximum(draft_logit, -INFINITY), draft_softmax)
    words = random_words(request.seed, request.position, tl.zeros([], tl.uint32), ACCEPTANCE_STREAM)
    return (log_p > -INFINITY) & ((log_p >= log_q) | (uniform(words[0]) < tc.ex2((log_p - log_q) * LOG2_E)))


@triton.jit
def noise_stream(residual):
    if residual is None:
        return tl.full([], DRAW_STREAM, tl.uint32)
    else:
        return tl.where(residual.applies, RESIDUAL_STREAM, DRAW_STREAM).to(tl.uint32)


@triton.jit
def least_score(residual):
    """Some token of the row reaches this."""
    if residual is None:
        return LEAST_NOISE
    else:
        return tl.where(residual.applies, LEAST_NOISE - LEAST_SHARE_BITS * LN_2, LEAST_NOISE)


@triton.jit
def residual_scores(residual, scores, columns, wanted):
    """Adds ln(1 - q / p) to tempered logits."""
    if residual is not None:
        if residual.applies:
            x = tl.load(residual.logits + columns, mask=wanted, other=-INFINITY).to(tl.float32)
            log_ratio = log_probability(tl.maximum(x, -INFINITY), residual.softmax) - (scores - residual.log_total)
            scores += fast_log(tl.maximum(1 - tc.ex2(log_ratio * LOG2_E), 2.0**-LEAST_SHARE_BITS))
    return scores
