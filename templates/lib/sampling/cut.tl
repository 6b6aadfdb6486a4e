"""Where min-p, top-k and top-p cut a row that a cluster of blocks holds.

window.tl finds a few hundred elements around a cut. Every block gets a copy of them and ranks its own, by adding up
what is ahead of each. With a small k they include all that top-k keeps, and the same ranking settles top-p.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from lib.cluster import as_words, await_peers, begin_uneven_exchange, cluster_max, finish_exchange, open_link, send
from lib.order import key_to_float, order_key
from lib.radix import HISTOGRAM_WORDS, Histogram
from lib.sampling.filters import least_allowed
from lib.sampling.mass import WEIGHTS_PER_WORD, make_scale, mass_of, share_of
from lib.sampling.order import cut_at, keep_from, place_of
from lib.sampling.row import find_peaks
from lib.sampling.window import Search, narrow, read_member, take_census, top_k_window, top_p_window
from lib.scan import LANES, doublings, warp_sum

# A candidate is a place and a load. The load is its mass plus a count of one above it, so one sum gives both.
CANDIDATES = 320
CANDIDATE_BYTES = 16
INDEX_BITS = 9
COUNT_SHIFT = 52
MASS_BITS = (1 << COUNT_SHIFT) - 1
MEMBERS_PER_ROW = 2048  # Lists have about this much room in all. A fuller window is read from the row again.

# One of this block's candidates, and the count and mass of those ahead of it. Not every thread has one.
Ranked = namedtuple("Ranked", ["valid", "index", "count", "mass"])


@tc.thread
def start_search(row, temperature):
    """Finds the row's peaks and its top. A row with nothing above -inf has the top -inf."""
    LAYOUT: tl.constexpr = row.layout
    ROOM: tl.constexpr = max(MEMBERS_PER_ROW // tc.cluster_size(), tc.num_threads())
    tl.static_assert(LANES * LAYOUT.width <= min(CANDIDATES, tc.num_threads()), "the last window of ties must be rankable")
    # The candidates arrive when every block is done with its histogram, and take its place.
    bins = tc.shared(tl.uint32, max(HISTOGRAM_WORDS, CANDIDATES * CANDIDATE_BYTES // 4))
    carries = tc.shared(tl.uint32, HISTOGRAM_WORDS) if LAYOUT.size > WEIGHTS_PER_WORD else None
    members = tc.shared(tl.uint16 if LAYOUT.size <= 1 << 16 else tl.uint32, ROOM)
    member_count = tc.shared(tl.int32, 1)
    if tc.thread_id() == 0:
        tl.store(member_count, 0)

    link = open_link()
    row = find_peaks(row)
    await_peers()
    top = key_to_float(cluster_max(link, order_key(row.peak)))
    return Search(row, link, make_scale(top, temperature), Histogram(bins, carries), members, ROOM, member_count)


@tc.thread
def candidate_address(search, index):
    return search.histogram.bins.to(tl.pointer_type(tl.uint64)) + 2 * index


@tc.thread
def read_candidate(search, index):
    pair = tl.load(candidate_address(search, index) + tl.arange(0, 2))
    return pair[0], pair[1]


@tc.thread
def share_candidates(search, census):
    """Sends this block's members to every block, a warp for each 32 members and receiver."""
    exchange = begin_uneven_exchange(search.link, census.total * CANDIDATE_BYTES)
    for job in range(tc.warp_id(), tl.cdiv(census.own, LANES) * tc.cluster_size(), tc.num_warps()):
        index = job // tc.cluster_size() * LANES + tc.lane_id()
        if index < census.own:
            x, column = read_member(search, index)
            words = tc.tile([as_words(place_of(x, column)), as_words(mass_of(x, search.scale) + (1 << COUNT_SHIFT))])
            send(exchange, job % tc.cluster_size(), candidate_address(search, census.before + index), words)
    finish_exchange(exchange)


@tc.thread
def load_before(search, place, first, end, step):
    """The load of candidates first, first + step, ... that come before `place`."""
    ahead = tl.zeros([], tl.uint64)
    for index in range(first, end, step):
        other_place, load = read_candidate(search, index)
        ahead += tl.where(other_place < place, load, 0)
    return ahead


@tc.thread
def rank_candidates(search, census):
    """Gives each of this block's candidates as many lanes as the block can spare."""
    lane_bits = 0
    for lanes in (2, 4, 8, 16, 32):
        lane_bits += (census.own * lanes <= tc.num_threads()).to(tl.int32)
    lanes = 1 << lane_bits
    own = tc.thread_id() >> lane_bits
    index = census.before + own
    ahead = tl.zeros([], tl.uint64)
    if own < census.own:
        place, _ = read_candidate(search, index)
        ahead = load_before(search, place, tc.thread_id() & (lanes - 1), census.total, lanes)
    for distance in doublings(LANES):
        if distance < lanes:
            ahead += tc.shuffle_xor(ahead, distance)
    return Ranked(own < census.own, index, ahead >> COUNT_SHIFT, ahead & MASS_BITS)


@tc.thread
def last_kept(search, ranked, kept):
    """The cut at the last candidate that any block keeps."""
    label = ranked.count.to(tl.uint32) << INDEX_BITS | ranked.index.to(tl.uint32)
    last = cluster_max(search.link, tl.where(ranked.valid & kept, label, 0))
    place, _ = read_candidate(search, (last & ((1 << INDEX_BITS) - 1)).to(tl.int32))
    return cut_at(place)


@tc.thread
def close_in(search, window, quota, shift, by_mass):
    """Narrows the window until it can be ranked. Its members' masses are their weights shifted left by `shift`."""
    narrowed = False
    while True:
        census = take_census(search, window)
        if (census.total <= CANDIDATES) & (census.fullest <= tc.num_threads()):
            break
        if not by_mass:
            quota = tl.minimum(quota, census.total.to(tl.uint64))
        weights = ((quota - 1) >> shift) + 1
        window, weights_left = narrow(search, window, census, weights, by_mass)
        quota -= (weights - weights_left) << shift
        narrowed = True
    return census, quota, narrowed


@tc.thread
def find_cut(search, filters, TIES: tl.constexpr):
    """The cut of a row whose top is above -inf. Top-k and top-p take turns in one loop, which halves the code."""
    cut = keep_from(least_allowed(filters, search.scale.top))
    needs_k, needs_p = filters.k > 0, filters.p < 1
    while needs_k | needs_p:
        if needs_k:
            window, quota, shift = top_k_window(search, filters.k, cut.value), filters.k.to(tl.uint64), tl.zeros([], tl.uint64)
        else:
            window, quota, shift = top_p_window(search, filters.p, cut)
        census, quota, narrowed = close_in(search, window, quota, shift, not needs_k)
        share_candidates(search, census)
        ranked = rank_candidates(search, census)
        cut = last_kept(search, ranked, tl.where(needs_k, ranked.count, ranked.mass) < quota)

        if not needs_k:
            break
        if TIES == "all":
            cut = keep_from(cut.value)
        # Unless the window lost its start or some ties, the candidates include all that top-k keeps.
        if needs_p & ~narrowed & (place_of(*cut) <= place_of(*window.end)):
            load = warp_sum(load_before(search, place_of(cut.value, cut.column + 1), tc.lane_id(), census.total, LANES))
            cut = last_kept(search, ranked, ranked.mass < share_of(load & MASS_BITS, filters.p))
            break
        needs_k = False
        if needs_p:
            tc.barrier()  # The next histogram overwrites the candidates.
    return cut
