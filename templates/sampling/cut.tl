"""Where min-p, top-k and top-p cut a row that a cluster of blocks holds.

bounds.tl finds a window of the order around a cut, window.tl narrows it if it is too full, and candidates.tl or few.tl
finds the cut among its members. With a small k they include all that top-k keeps, and so settle top-p too.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.cluster import await_peers, begin_gather, finish_gather, open_link
from lib.histogram import clear, weighted_histogram
from lib.order import key_to_float, order_key
from .bounds import top_k_window, top_p_window
from .candidates import CANDIDATES, select, share_candidates
from .few import FEW, cut_sorted, pad_candidates, sort_candidates
from .filters import INFINITY, least_allowed
from .mass import WEIGHTS_PER_WORD, Scale, make_scale
from .order import Window, choose_cut, keep_from, keep_nothing, place_of
from .row import find_peaks
from .window import Search, narrow, count_members
from lib.scan import block_max, warp_max

MEMBERS_PER_ROW = 2048  # Lists have about this much room in all. A fuller window is read from the row again.
LEAST_ROOM = 512  # A window of ties lies in one block.

# A search that has no scale yet, since the key of each block's top is still on its way to the others.
Opening = namedtuple("Opening", ["search", "exchange", "own_top"])


@tc.thread
def make_search(row, ROOMY: tl.constexpr):
    """Needs nothing of the row yet. Afterwards the histogram is clear."""
    LAYOUT: tl.constexpr = row.layout
    ROOM: tl.constexpr = max(MEMBERS_PER_ROW // tc.cluster_size(), LEAST_ROOM)
    histogram = weighted_histogram(WIDE=LAYOUT.size > WEIGHTS_PER_WORD, LEAST_WORDS=2 * CANDIDATES)
    members = tc.shared(tl.uint16 if LAYOUT.size <= 1 << 16 else tl.uint32, ROOM)
    member_count = tc.shared(tl.int32, 1)
    if tc.thread_id() == 0:
        tl.store(member_count, 0)

    link = open_link(ROOMY)
    clear(histogram)
    return Search(row, link, None, histogram, members, ROOM, member_count)


@tc.thread
def share_top(search, row, FIRST_EXCHANGE: tl.constexpr = True):
    """Takes the row with its peaks. Afterwards the whole block has read its slice."""
    if FIRST_EXCHANGE:
        await_peers()
    own_top = block_max(order_key(row.peak))
    return Opening(search._replace(row=row), begin_gather(search.link, own_top), own_top)


@tc.thread
def open_search(row, ROOMY: tl.constexpr):
    search = make_search(row, ROOMY)
    return share_top(search, find_peaks(row))


@tc.thread
def start_search(opening, temperature):
    """Finds the row's top. A row with nothing above -inf has the top -inf."""
    # The move keeps the division ahead of the wait for the other blocks.
    rate = tc.asm("mov.b32 $0, $1;", tl.float32, make_scale(None, temperature).rate)
    top = key_to_float(warp_max(finish_gather(opening.exchange, opening.own_top)))
    return opening.search._replace(scale=Scale(top, rate))


@tc.thread
def shrink_window(search, window, quota, shift, by_mass):
    """Narrows the window until its members can be candidates. Their masses are their weights << `shift`."""
    narrowed = False
    while True:
        counts = count_members(search, window)
        if not by_mass:
            quota = tl.minimum(quota, counts.total.to(tl.uint64))
        if (counts.total <= CANDIDATES) & (counts.fullest <= search.member_room):
            break
        weights = ((quota - 1) >> shift) + 1
        window, weights_left = narrow(search, window, counts, weights, by_mass)
        quota -= (weights - weights_left) << shift
        narrowed = True
    return window, counts, quota, narrowed


@tc.thread
def find_cut(search, filters, TIES: tl.constexpr, ROOMY: tl.constexpr):
    cut, _ = find_cut_and_candidates(search, filters, False, TIES, ROOMY)
    return cut


@tc.thread
def find_cut_and_candidates(search, filters, may_leave, TIES: tl.constexpr, ROOMY: tl.constexpr):
    """The cut of a row whose top is above -inf, and the number of candidates if they include all that it keeps, else 0.
    In the first case a block that `may_leave` gets no valid cut, since no other block needs its help any more.

    Top-k and top-p are two iterations of one loop, which halves the code. Only a ROOMY block has the registers to sort
    few candidates."""
    cut = keep_from(least_allowed(filters, search.scale.top))
    needs_k = filters.k > 0
    needs_p = filters.p < 1
    count = 0  # Of the candidates.
    has_all_kept = False  # Whether the candidates include all that top-k keeps.
    while needs_k | needs_p:
        window = Window(keep_nothing(), cut)
        quota = tl.zeros([], tl.uint64)
        few = False

        # Find a window around this filter's cut, and give every block its members as candidates.
        if not has_all_kept:
            if needs_k:
                window = top_k_window(search, filters.k, cut.value)
                quota = filters.k.to(tl.uint64)
                shift = tl.zeros([], tl.uint64)
            else:
                if filters.k > 0:
                    clear(search.histogram)
                window, quota, shift = top_p_window(search, filters.p, cut)
            window, counts, quota, narrowed = shrink_window(search, window, quota, shift, not needs_k)
            count = counts.total
            has_all_kept = needs_k & ~narrowed
            few = needs_k & (counts.total <= FEW)
            if ROOMY and few:
                pad_candidates(search, count)
            share_candidates(search, counts)
            if TIES == "first" and may_leave & has_all_kept:
                break

        # Find the cut among the candidates.
        if ROOMY and few:
            cut = sort_candidates(search, count, quota.to(tl.int32))
        else:
            cut = select(search, count, window, quota, filters.p, not needs_k)
        if TIES == "all" and needs_k:
            cut = keep_from(cut.value)
            has_all_kept &= place_of(*cut) <= place_of(*window.end)
        if ROOMY and few & has_all_kept & needs_p:
            return cut_sorted(search, count, cut, filters.p), count
        needs_p = needs_k & needs_p
        needs_k = False
    return cut, tl.where(has_all_kept, count, 0)


@tc.thread
def find_joint_cut(search, filters, may_leave, TIES: tl.constexpr, ROOMY: tl.constexpr):
    """As `find_cut_and_candidates`, where top-p takes its share of the whole row. That is one search for top-p and one
    for the other filters, and the earlier of their cuts."""
    cut = keep_from(tl.full([], -INFINITY, tl.float32))
    count = 0
    needs_p = filters.p < 1
    while True:
        own = filters._replace(
            k=tl.where(needs_p, 0, filters.k),
            p=tl.where(needs_p, filters.p, 1.0),
            min_p=tl.where(needs_p, 0.0, filters.min_p),
        )
        found, count = find_cut_and_candidates(search, own, may_leave, TIES, ROOMY)
        cut = choose_cut(place_of(*found) < place_of(*cut), found, cut)
        if not needs_p:
            break
        needs_p = False
        tc.barrier()
        clear(search.histogram)
    return cut, count
