"""Sorts one thread's registers with Batcher's odd-even merge network."""

import triton.language as tl
import tilecast.language as tc


def merge_exchange(count):
    """The pairs of indices to put in order, one after another, which sorts any `count` values.

    For 4 they are (0, 1), (2, 3), (0, 2), (1, 3) and (1, 2)."""
    pairs = []
    for run in [1 << level for level in range(10) if 1 << level < count]:
        for gap in [run >> level for level in range(10) if run >> level > 0]:
            for start in range(gap % run, count - gap, 2 * gap):
                lows = range(start, min(start + gap, count - gap))
                pairs = pairs + [(low, low + gap) for low in lows if low // (2 * run) == (low + gap) // (2 * run)]
    return pairs


@tc.thread
def sort_rising(x):
    """Steps that lead only to elements that the caller never reads are compiled away."""
    for low, high in merge_exchange(x.shape[0]):
        least = tl.minimum(x[low], x[high])
        x[high] = tl.maximum(x[low], x[high])
        x[low] = least
    return x
