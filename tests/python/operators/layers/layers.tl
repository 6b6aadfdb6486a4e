"""A partly written output, an in-place argument, a preparing kernel and a comparing one."""

import triton
import triton.language as tl


@triton.jit
def score(keys, lengths, factor, totals, scores, keys_stride0, scores_stride0, error: tl.constexpr, spill: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, 32)
    length = tl.load(lengths + row)
    values = tl.load(keys + row * keys_stride0 + columns) * factor + error
    tl.store(scores + row * scores_stride0 + columns, values, mask=(columns < length) | spill)
    tl.atomic_add(totals + row, length)


@triton.jit
def fill_keys(keys, keys_stride0, step):
    columns = tl.arange(0, 32)
    tl.store(keys + tl.program_id(0) * keys_stride0 + columns, (1000 + step * columns).to(tl.int32))


@triton.jit
def close_enough(keys, lengths, scores, expected_scores, totals, original_totals, mismatches, keys_stride0, scores_stride0):
    """Allows a thousandth of the key, so nothing passes unless the keys were prepared."""
    row = tl.program_id(0)
    columns = tl.arange(0, 32)
    length = tl.load(lengths + row)
    places = row * scores_stride0 + columns
    allowed = tl.load(keys + row * keys_stride0 + columns) * 1e-3
    wrong = (columns < length) & (tl.abs(tl.load(scores + places) - tl.load(expected_scores + places)) > allowed)
    lost = tl.load(totals + row) != tl.load(original_totals + row) + length
    tl.atomic_add(mismatches, tl.sum(wrong.to(tl.int32)) + lost.to(tl.int32))
