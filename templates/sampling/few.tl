"""Sorts the candidates where they are few, as with a small k. That settles top-k, and one scan then settles top-p."""

import tilecast.language as tc
import triton.language as tl

from .candidates import candidate_places
from .mass import mass_of, share_of
from .order import cut_at, place_of
from lib.scan import LANES, lanes_sum, warp_exclusive_sum, warp_sum

FEW = 128  # Each is compared with all others, so beyond this the histogram of candidates.tl is quicker.
RUN = 8  # Candidates that a thread reads at once.
LAST_PLACE = 2**63 - 1


def threads_per_candidate():
    """How many threads share the comparisons of one candidate."""
    return tc.num_threads() // FEW


@tc.thread
def sorted_places(search):
    """They follow the candidates and their padding."""
    return candidate_places(search) + 2 * FEW


@tc.thread
def pad_candidates(search, count):
    """Fills the last runs with places that are ahead of none. It needs a barrier before `sort_candidates`."""
    if tc.thread_id() < threads_per_candidate() * RUN:
        tl.store(candidate_places(search) + count + tc.thread_id(), LAST_PLACE)


@tc.thread
def read_run(places, first):
    return tl.load(places + tl.multiple_of(first, RUN) + tl.arange(0, RUN))


@tc.thread
def sort_candidates(search, count, k):
    """Moves each candidate to its rank, and returns the cut at the k-th."""
    THREADS: tl.constexpr = threads_per_candidate()
    tl.static_assert(THREADS in (1, 2, 4, 8), "sorting needs a block of 4, 8, 16 or 32 warps")
    places = candidate_places(search)
    chosen = tc.shared(tl.uint64, 1)  # Outlives the sorted places, which the next histogram overwrites.
    index = tc.thread_id() // THREADS
    part = tc.thread_id() % THREADS
    if tc.warp_id() * (LANES // THREADS) < count:
        place = tl.load(places + index)
        rank = 0
        others = read_run(places, part * RUN)
        for first in tl.range(0, count, THREADS * RUN, loop_unroll_factor=1):
            rank += tl.sum(((others - place) >> 63).to(tl.int32))  # The sign of a difference says which is ahead.
            # An iteration early, or ptxas waits for each load.
            others = read_run(places, first + (THREADS + part) * RUN)
        rank = lanes_sum(rank, THREADS)
        if (index < count) & (part == 0):
            tl.store(sorted_places(search) + rank, place)
            tl.store(chosen, place, mask=rank == k - 1)
    tc.barrier()
    return cut_at(tl.load(chosen))


@tc.thread
def cut_sorted(search, count, kept, p):
    """The cut at the share `p` of the mass that the cut `kept` leaves of the sorted candidates."""
    PER_LANE: tl.constexpr = FEW // LANES
    ranks = tc.lane_id() * PER_LANE + tl.arange(0, PER_LANE)
    places = tl.load(sorted_places(search) + ranks)
    masses = tl.where((ranks < count) & (places <= place_of(*kept)), mass_of(cut_at(places).value, search.scale), 0)
    running, total = warp_exclusive_sum(tl.sum(masses))
    quota = share_of(total, p)
    short = 0
    for i in tl.static_range(PER_LANE):
        running += masses[i]
        short += (running < quota).to(tl.int32)
    return cut_at(tl.load(sorted_places(search) + warp_sum(short)))
