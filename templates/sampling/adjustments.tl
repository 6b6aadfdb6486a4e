"""What a row's mask, biases and penalties are, read from optional tensors, and what the penalties do to a logit."""

from collections import namedtuple

import triton
import triton.language as tl

from .filters import load_or

WORD_BITS = 32

# A bit for each token, in `words`, which may be read only if `applies`.
Bits = namedtuple("Bits", ["applies", "words"])
Biases = namedtuple("Biases", ["count", "ids", "values"])
# `counts` may be read only if `has_counts`. The first `draft_count` of `drafts` count as output too.
Penalties = namedtuple(
    "Penalties",
    ["applies", "repetition", "frequency", "presence", "prompt", "has_counts", "counts", "drafts", "draft_count"],
)


@triton.jit
def read_mask(index, allowed, allowed_stride, allowed_rows, masks):
    """`masks` is 0 in a call that has none."""
    if allowed_rows is not None:
        index = tl.load(allowed_rows + index).to(tl.int64)
    return Bits((index >= 0) & (index < masks), allowed + index * allowed_stride)


@triton.jit
def read_biases(request, ids, ids_stride, values, values_stride, counts, most):
    """`most` is 0 in a call that has none."""
    count = tl.where(request >= 0, most, 0)
    if counts is not None:
        count = tl.minimum(tl.maximum(load_or(counts, request, 0), 0), most)
    return Biases(count.to(tl.int32), ids + request * ids_stride, values + request * values_stride)


@triton.jit
def penalty_entry(index, request, penalty_rows, entries):
    """The entry of row `index` in the penalties' tensors, or -1."""
    if penalty_rows is not None:
        request = tl.load(penalty_rows + index).to(tl.int64)
    return tl.where(request < entries, request, -1)


@triton.jit
def read_penalties(
    entry, repetition, frequency, presence, prompt_mask, prompt_stride, counts, counts_stride, drafts, draft_count
):
    """NaN turns a penalty off, and so does a `repetition` that is not positive."""
    divisor = load_or(repetition, entry, 1.0)
    each = load_or(frequency, entry, 0.0)
    once = load_or(presence, entry, 0.0)
    divisor = tl.where(divisor > 0, divisor, 1.0)
    each = tl.where(each == each, each, 0.0)
    once = tl.where(once == once, once, 0.0)
    applies = (divisor != 1) | (each != 0) | (once != 0)
    prompt = Bits((divisor != 1) & (prompt_mask is not None), prompt_mask + entry * prompt_stride)
    has_counts = applies & (counts is not None)
    own_counts = counts + entry * counts_stride
    return Penalties(applies, divisor, each, once, prompt, has_counts, own_counts, drafts, draft_count)


@triton.jit
def add_drafts(counts, columns, penalties):
    if penalties.drafts is not None:
        for earlier in tl.range(penalties.draft_count, loop_unroll_factor=1):
            counts += (columns == tl.load(penalties.drafts + earlier)).to(tl.int32)
    return counts


@triton.jit
def scale_repeats(x, repeats, penalties):
    """Division has a slow path for infinities, so what is not positive goes round it."""
    divided = tl.div_rn(tl.where(x > 0, x, 1.0), penalties.repetition)
    return tl.where(repeats, tl.where(x > 0, divided, x * penalties.repetition), x)


@triton.jit
def subtract_counts(x, counts, penalties):
    return tl.where(counts > 0, x - penalties.frequency * counts.to(tl.float32) - penalties.presence, x)


@triton.jit
def penalise(x, in_prompt, counts, penalties, ORDER: tl.constexpr):
    repeats = in_prompt | (counts > 0)
    if ORDER == "biases_first":
        return subtract_counts(scale_repeats(x, repeats, penalties), counts, penalties)
    else:
        return scale_repeats(subtract_counts(x, counts, penalties), repeats, penalties)
