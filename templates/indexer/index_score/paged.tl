"""Scores whole contexts of FP8 keys that lie in whole pages.

With few rows the time to the first key counts, so a block serves one team. With more, it takes a share of all teams.
"""

from collections import namedtuple

import triton.language as tl
import tilecast.language as tc

from indexer.addressing import Addressing, divide
from indexer.cache import open_cache
from indexer.fragments import LINE_BYTES, allocate_queries, copy_queries, finish_staging, l2_policy
from indexer.lookup import Span
from indexer.stream import Team
from lib.scan import LANES

from .ring import RUN_KEYS, allocate_ring, consumer_warps, look_up_runs, open_ring, produce, score_runs
from .schedule import assign_team, fill_tails, plan, read_team, warp_rows

ASSIGNED = 1  # The named barrier of the whole block.
CONSUMERS = 2  # That of the consumer warps.
STORE_WITH_POLICY = "@$3 st.global.L2::cache_hint.f32 [$0], $1, $2;"

Call = namedtuple("Call", ["q", "q_stride0", "q_stride1", "weights", "weights_stride", "scores", "scores_stride"])


def consumer_threads():
    return consumer_warps() * LANES


@tc.thread
def open_team(call, queries, row, size, lengths):
    """The consumers stage the team's queries."""
    q = call.q + row * call.q_stride0
    weights = call.weights + row * call.weights_stride
    copy_queries(queries, size, q, call.q_stride0, call.q_stride1, weights, call.weights_stride, consumer_warps())
    finish_staging(queries)
    tc.barrier(CONSUMERS, consumer_threads())
    return Team(call.scores + row * call.scores_stride, call.scores_stride, size, lengths + row, False)


@tc.thread
def store_burst(team, gathering, span):
    """From shared memory. The scores stay in L2 for as long as they can, since selection reads them next."""
    for row in tl.range(team.size, loop_unroll_factor=1):
        end = tl.minimum(span.end, tl.load(team.ends + row))
        for start in tl.range(span.first, end, 4 * consumer_threads(), loop_unroll_factor=1):
            columns = start + tc.thread_id() + tl.arange(0, 4) * consumer_threads()
            values = tl.load(gathering.scores + row * gathering.stride + columns, columns < end)
            policy = l2_policy("last")
            for i in tl.static_range(4):
                target = team.scores + row * team.stride + columns[i]
                tc.asm(STORE_WITH_POLICY, None, target, values[i], policy, columns[i] < end)


@tc.thread
def score_in_bursts(ring, queries, span, iteration, team, warp, ROWS: tl.constexpr):
    """Many small writes among its reads slow the memory down. So the scores gather in what the team leaves of the
    room for ROWS queries, and are stored when that is full."""
    ROW_WORDS: tl.constexpr = queries.HEADS * LINE_BYTES // 4
    gathered = (queries.words + team.size * ROW_WORDS).to(tl.pointer_type(tl.float32))
    width = divide((ROWS - team.size) * (ROW_WORDS // RUN_KEYS), team.size.to(tl.uint32)) * RUN_KEYS
    for first in tl.range(span.first, span.end, width, loop_unroll_factor=1):
        part = span._replace(first=first, end=tl.minimum(first + width, span.end))
        gathering = team._replace(scores=gathered - first, stride=width)
        score_runs(ring, queries, part, iteration + divide(first - span.first, RUN_KEYS), gathering, warp, False)
        tc.barrier(CONSUMERS, consumer_threads())
        store_burst(team, gathering, part)
        tc.barrier(CONSUMERS, consumer_threads())


@tc.thread
def serve_one_team(call, ring, keys, addressing, queries, requests, lengths, most, count, warp, GROUP, row_blocks):
    """The team's blocks take its runs round-robin. The producer finds the team, so its loads wait for nothing else."""
    clamped = tc.shared(tl.int32, LANES)  # Each row's length.
    assigned = tc.shared(tl.int32, 8)  # What the producer tells the consumers.
    iteration = tl.to_tensor(0)
    if warp == consumer_warps():
        own = assign_team(requests, lengths, most, count, row_blocks, GROUP, RUN_KEYS)
        span = Span(own.rank * RUN_KEYS, own.blocks * RUN_KEYS, own.longest, own.request, None, None, 1)
        entries = look_up_runs(addressing, span, span.first)
        tl.store(clamped + tc.lane_id(), own.length)
        fields = tc.tile([own.row, own.size, span.first, span.step, span.end, 0, 0, 0])
        tl.store(assigned + tl.arange(0, 8), fields, tc.lane_id() == 0)
        tc.barrier(ASSIGNED, tc.num_threads())
        produce(ring, keys, addressing, span, iteration, entries)
    else:
        open_ring(ring, warp)
        tc.barrier(ASSIGNED, tc.num_threads())
        row, size, first, step, end = [tc.shuffle(tl.load(assigned + i), 0) for i in range(5)]
        team = open_team(call, queries, row, size, clamped)
        score_runs(ring, queries, Span(first, step, end, None, None, None, 1), iteration, team, warp, True)
    return clamped


@tc.thread
def count_runs(lengths, count):
    own = 0
    for row in tl.range(tc.lane_id(), count, LANES, loop_unroll_factor=1):
        own += divide(tl.load(lengths + row), RUN_KEYS)
    return tc.redux_add(own)


@tc.thread
def serve_share(call, ring, keys, addressing, queries, requests, lengths, most, count, warp, GROUP, ROWS, KEPT):
    """The producer runs on into the next team while the last is being scored.

    Up to KEPT scores, the keys leave L2 first, so that the scores can stay. With more, that slows the reads."""
    open_ring(ring, warp)
    schedule = plan(requests, lengths, most, 0, count, GROUP, RUN_KEYS)
    iteration = 0
    for part in tl.range(tl.cdiv(count, warp_rows(GROUP)), loop_unroll_factor=1):
        busy = tc.shuffle(tl.load(schedule.busy + part), 0)
        while busy != 0:
            row = part * warp_rows(GROUP) + tc.trailing_zeros(busy)
            busy &= busy - 1
            size, span = read_team(schedule, row, RUN_KEYS)
            if warp == consumer_warps():
                entries = look_up_runs(addressing, span, span.first)
                streaming = count_runs(schedule.lengths, count) <= KEPT // RUN_KEYS
                produce(ring, keys._replace(STREAMING=streaming), addressing, span, iteration, entries)
            else:
                team = open_team(call, queries, row, size, schedule.lengths)
                score_in_bursts(ring, queries, span, iteration, team, warp, ROWS)
            iteration += tl.cdiv(span.end - span.first, RUN_KEYS)
    return schedule.lengths


@tc.thread
def score(
    q, q_stride0, q_stride1, weights, weights_stride0, cache, cache_stride, requests, page_table, table_stride,
    table_rows, slot_count, lengths, max_length, scores, scores_stride0, capacity, rows, row_blocks,
    HEADS: tl.constexpr, HEAD_DIM: tl.constexpr, PAGE_SIZE: tl.constexpr, FILL_TAIL: tl.constexpr, FEW: tl.constexpr,
    GROUP: tl.constexpr, STAGES: tl.constexpr, BURST_ROWS: tl.constexpr, KEPT_SCORES: tl.constexpr,
):
    call = Call(q, q_stride0, q_stride1, weights, weights_stride0, scores, scores_stride0)
    keys = open_cache(cache, cache_stride, "fp8", HEAD_DIM, PAGE_SIZE, KEPT_SCORES > 0)
    addressing = Addressing(page_table, None, table_stride, table_rows, 1, slot_count, PAGE_SIZE)
    queries = allocate_queries(GROUP + BURST_ROWS, "fp8", HEADS, "f32", True)
    count = rows.to(tl.int32)
    most = tl.minimum(max_length, capacity)
    warp = tc.shuffle(tc.warp_id(), 0)
    work = (call, allocate_ring(STAGES), keys, addressing, queries, requests, lengths, most, count, warp, GROUP)
    if FEW:
        clamped = serve_one_team(*work, row_blocks.to(tl.int32))
    else:
        clamped = serve_share(*work, GROUP + BURST_ROWS, KEPT_SCORES)
    if FILL_TAIL:
        fill_tails(clamped, scores, scores_stride0, count, capacity.to(tl.int32))
