"""The last step of the search: every block gets a copy of a window's members, and finds the cut among them by itself.

A histogram with a bin for each lane leaves a shortlist of at most 32, which are then compared in pairs.
"""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.cluster import as_words, begin_uneven_exchange, finish_exchange, send
from lib.radix import find_lane
from .mass import mass_of, share_of
from .order import cut_at, place_of
from .window import clear_member_count, read_member
from lib.scan import LANES, block_max, warp_sum

CANDIDATES = 896  # What leaves room for three blocks with slices of 64 KiB on a multiprocessor.
LANE_BITS = 5
LOW_BITS = 21  # A mass is added up in two halves, each of which CANDIDATES times fits 32 bits.

# Candidates with places from `first` to `last` are still in question, and a bin is (place - first) >> shift. In the
# first round `shift` is negative, and a bin is (high - value) * per_unit.
Round = namedtuple("Round", ["first", "last", "shift", "high", "per_unit"])


@tc.thread
def candidate_places(search):
    """They arrive when every block is done with its histogram, and take its place."""
    return search.histogram.bins.to(tl.pointer_type(tl.uint64))


@tc.thread
def share_candidates(search, counts):
    """Sends this block's members to every block, a warp for each 32 members and receiver."""
    exchange = begin_uneven_exchange(search.link, counts.total * 8)
    for job in range(tc.warp_id(), tl.cdiv(counts.own, LANES) * tc.cluster_size(), tc.num_warps()):
        index = job // tc.cluster_size() * LANES + tc.lane_id()
        if index < counts.own:
            place = place_of(*read_member(search, index))
            send(exchange, job % tc.cluster_size(), candidate_places(search) + counts.before + index, as_words(place))
    finish_exchange(exchange)


@tc.thread
def bin_in_round(round, place):
    """-1 for a candidate that is out."""
    by_value = tl.minimum(((round.high - cut_at(place).value) * round.per_unit).to(tl.uint32), LANES - 1)
    by_place = ((place - round.first) >> tl.maximum(round.shift, 0).to(tl.uint64)).to(tl.uint32)
    bin = tl.where(round.shift < 0, by_value, by_place).to(tl.int32)
    return tl.where((place >= round.first) & (place <= round.last), bin, -1)


@tc.thread
def weigh_place(search, place, by_mass):
    weight = tl.full([], 1, tl.uint64)
    if by_mass:
        weight = mass_of(cut_at(place).value, search.scale)
    return weight


@tc.thread
def weigh_bins(search, count, round, by_mass):
    """Lane b gets the weight of bin b."""
    low = search.row.owners.to(tl.pointer_type(tl.uint32))
    high = low + LANES
    lane = tc.lane_id()
    if tc.warp_id() == 0:
        tl.store(low + lane, 0)
        tl.store(high + lane, 0)
    tc.barrier()
    for index in range(tc.thread_id(), count, tc.num_threads()):
        place = tl.load(candidate_places(search) + index)
        bin = bin_in_round(round, place)
        weight = weigh_place(search, place, by_mass)
        if bin >= 0:
            tl.atomic_add(low + bin, weight.to(tl.uint32) & ((1 << LOW_BITS) - 1))
            if by_mass:
                tl.atomic_add(high + bin, (weight >> LOW_BITS).to(tl.uint32))
    tc.barrier()
    return tl.load(low + lane).to(tl.uint64) + (tl.load(high + lane).to(tl.uint64) << LOW_BITS)


@tc.thread
def make_shortlist(search, count, round, bin, shortlist):
    """Lists the first LANES of a bin's candidates, and counts them all in `member_count`. Ends with a barrier."""
    for index in range(tc.thread_id(), count, tc.num_threads()):
        place = tl.load(candidate_places(search) + index)
        if bin_in_round(round, place) == bin:
            slot = tl.atomic_add(search.member_count, 1)
            tl.store(shortlist + slot, place, mask=slot < LANES)
    tc.barrier()
    return tl.load(search.member_count)


@tc.thread
def next_round(search, count, round, bin):
    """Spreads a bin's candidates over all bins."""
    before_first = tl.zeros([], tl.uint64)
    last = tl.zeros([], tl.uint64)
    for index in range(tc.thread_id(), count, tc.num_threads()):
        place = tl.load(candidate_places(search) + index)
        if bin_in_round(round, place) == bin:
            before_first = tl.maximum(before_first, ~place)
            last = tl.maximum(last, place)
    first = ~block_max(before_first)
    last = block_max(last)
    shift = 64 - LANE_BITS - tc.leading_zeros(last - first).to(tl.int32)
    return round._replace(first=first, last=last, shift=shift)


@tc.thread
def pick_from_shortlist(search, shortlist, count, quota, by_mass):
    """The one with which the running weight reaches the quota. A lane holds an entry, and a warp tests one."""
    chosen = tc.shared(tl.uint64, 1)
    lane = tc.lane_id()
    place = tl.load(shortlist + tl.minimum(lane, count - 1))
    weight = tl.where(lane < count, weigh_place(search, place, by_mass), 0)
    for entry in range(tc.warp_id(), count, tc.num_warps()):
        ahead = warp_sum(tl.where(place < tl.load(shortlist + entry), weight, 0))
        if (lane == entry) & (ahead < quota) & (ahead + weight >= quota):
            tl.store(chosen, place)
    tc.barrier()
    return tl.load(chosen)


@tc.thread
def select(search, count, window, quota, p, by_mass):
    """The cut at which the `count` candidates reach the quota, which they must hold, or if that is 0, the share `p` of
    their weight. Those after the window's end do not count."""
    shortlist = search.histogram.groups  # Idle until the next histogram.
    high = tl.minimum(window.start.value, search.scale.top)
    round = Round(tl.zeros([], tl.uint64), place_of(*window.end), -1, high, LANES * tc.rcp(high - window.end.value))
    while True:
        weights = weigh_bins(search, count, round, by_mass)
        if quota == 0:
            quota = share_of(warp_sum(weights), p)
        bin, _, quota = find_lane(weights, quota)
        listed = make_shortlist(search, count, round, bin, shortlist)
        if listed <= LANES:
            break
        round = next_round(search, count, round, bin)
        clear_member_count(search)
    place = pick_from_shortlist(search, shortlist, listed, quota, by_mass)
    clear_member_count(search)
    return cut_at(place)
