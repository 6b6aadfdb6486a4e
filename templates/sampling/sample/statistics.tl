"""What a cluster can say about the part of a row that a cut keeps: its softmax, a logit's rank, and its top tokens."""

from collections import namedtuple

import tilecast.language as tc
import triton.language as tl

from lib.cluster import cluster_sum, gather_blocks, own_rank
from lib.histogram import clear
from lib.order import key_to_float, order_key
from lib.scan import LANES, block_sum, warp_max
from sampling.bounds import top_k_window
from sampling.candidates import candidate_places, share_candidates
from sampling.cut import find_cut
from sampling.filters import INFINITY, Filters
from sampling.order import Window, choose_cut, cut_at, is_kept, keep_from, keep_nothing
from sampling.row import may_keep, read, read_batch, read_kept, share_work
from sampling.window import count_members
from softmax import join_limbs, log_probability, make_softmax, term_limbs

# A row of `top_ids` and one of `top_logprobs`, either of which a call may leave out.
TopRow = namedtuple("TopRow", ["has_ids", "ids", "has_logprobs", "logprobs"])


@tc.thread
def logit_at(search, column, is_adjusted):
    """Only the block that holds an adjusted logit knows it."""
    row = search.row
    if row.layout.resident and is_adjusted:
        offset = column - row.first
        key = tl.zeros([], tl.uint32)
        if (offset >= 0) & (offset < row.layout.size):
            key = order_key(tl.maximum(read(row, offset), -INFINITY))
        x = key_to_float(warp_max(gather_blocks(search.link, key)))
    else:
        x = tl.load(row.source + column).to(tl.float32)
    return x


@tc.thread
def add_up_terms(row, cut, top, inverse_temperature):
    """This thread's part of the softmax's sum, over what the cut keeps. A cut of None keeps all."""
    total = tl.zeros([], tl.uint64)
    for batch in tl.range(row.layout.batches, loop_unroll_factor=1):
        if cut is None or may_keep(row, batch, cut):
            x = read_batch(row, batch) if cut is None else read_kept(row, batch, cut)
            high, low = term_limbs(x, top, inverse_temperature)
            total += join_limbs(tl.sum(high), tl.sum(low))
    return total


@tc.thread
def find_softmax(search, cut, inverse_temperature):
    top = search.scale.top
    total = cluster_sum(search.link, add_up_terms(search.row, cut, top, inverse_temperature))
    return make_softmax(top, inverse_temperature, total)


@tc.thread
def find_rank(search, cut, x):
    """How many kept logits are at least `x`."""
    cut = choose_cut(x > cut.value, keep_from(x), cut)
    share = share_work(search.row, cut)
    count = 0
    batch = share.first
    while batch < search.row.layout.batches:
        if may_keep(share.row, batch, cut):
            count += tl.sum((read_kept(share.row, batch, cut) > -INFINITY).to(tl.int32))
        batch += share.stride
    return cluster_sum(search.link, count.to(tl.uint32)).to(tl.int32)


@tc.thread
def list_top(search, least, TOP: tl.constexpr):
    """Makes candidates, at most one for each thread, that include the first TOP logits from `least` up. The peaks
    nearly always bound them well enough; otherwise it takes a whole search."""
    clear(search.histogram)
    counts = count_members(search, top_k_window(search, tl.full([], TOP, tl.int32), least))
    if counts.total > min(tc.num_threads(), search.member_room):
        clear(search.histogram)
        one = tl.full([], 1, tl.float32)
        cut = find_cut(search, Filters(tl.full([], TOP, tl.int32), one, one - 1, one), "first", False)
        tc.barrier()
        counts = count_members(search, Window(keep_nothing(), cut))
    share_candidates(search, counts)
    return counts.total


@tc.thread
def write_top(search, cut, softmax, top_row, TOP: tl.constexpr):
    """Each candidate finds its place by counting those ahead of it. Block 0 gets the number of places that are taken,
    and a bit for each id below 32 that is among them."""
    count = list_top(search, cut.value, TOP)
    places = candidate_places(search)
    taken = tl.zeros([], tl.uint64)  # The number in the high word, and the bits in the low one.
    if (own_rank() == 0) & (tc.thread_id() < count):
        own = tl.load(places + tc.thread_id())
        ahead = 0
        for other in range(count):
            ahead += (tl.load(places + other) < own).to(tl.int32)
        x, column = cut_at(own)
        if is_kept(cut, x, column) & (ahead < TOP):
            tl.store(top_row.ids + ahead, column, mask=top_row.has_ids)
            tl.store(top_row.logprobs + ahead, log_probability(x, softmax), mask=top_row.has_logprobs)
            taken = ((column < LANES).to(tl.uint64) << (column % LANES).to(tl.uint64)) + (1 << LANES)
    taken = block_sum(taken)
    return (taken >> LANES).to(tl.int32), taken.to(tl.uint32)


@tc.thread
def write_unused(top_row, listed, used_ids, VOCAB: tl.constexpr, TOP: tl.constexpr, FILL_TOP: tl.constexpr):
    """With FILL_TOP, lane i offers the id i unless it is listed. After the ids 7 and 1 then come 0, 2, 3 and so on."""
    lane = tc.lane_id()
    place = lane
    token = -1
    is_offered = lane >= listed
    if FILL_TOP:
        place = listed + tc.popcount(~used_ids & tc.lanes_below()).to(tl.int32)
        token = tl.where(lane < VOCAB, lane, -1)
        is_offered = (used_ids >> lane.to(tl.uint32)) & 1 == 0
    if (tc.warp_id() == 0) & is_offered & (place < TOP):
        tl.store(top_row.ids + place, token, mask=top_row.has_ids)
        tl.store(top_row.logprobs + place, -INFINITY, mask=top_row.has_logprobs)
