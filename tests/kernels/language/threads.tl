"""The thread level."""

import tilecast.language as tc
import triton
import triton.language as tl

from results import give


@tc.thread
def register_tiles_have_any_shape(out, ramp):  # num_warps: 3
    x = tl.reshape(tl.load(ramp + tc.thread_id() * 12 + tl.arange(0, 12)), 3, 4)
    y = x
    y[1, 1:3] = -1
    y[2] += x[0, ::-1]
    words = tc.bitcast(tc.tile([1, 2, x[0, 3].to(tl.int16), 0]), tl.int32)
    if tc.thread_id() == 0:
        give(out, tl.sum(y, 1), tl.cumsum(x, 0)[2], tl.argmax(y, 0), words, tl.trans(x)[3], tl.gather(x[1], x[0, 1:3], 0))
# gives: 6 9 44 12 15 18 21 2 2 2 2 131073 3 3 7 11 5 6


@tc.thread
def warps_exchange(out):  # num_warps: 1
    lane = tc.lane_id()
    wide = tc.shuffle(lane.to(tl.int64) << 40, 3)
    halves = tc.shuffle_xor((lane + tl.arange(0, 2)).to(tl.bfloat16), 1)
    results = (wide, halves, tc.shuffle_up(lane, 2), tc.shuffle_down(lane, 4, width=8), tc.ballot(lane < 3), tc.match(lane // 4))
    votes = (tc.any(lane == 9), tc.all(lane < 31), tc.redux_add(lane), tc.redux_min(lane - 4), tc.popcount(tc.lanes_below()))
    odd = 0
    if lane % 2:
        odd = tc.redux_max(-lane, mask=0xAAAAAAAA)
    if lane == 5:
        give(out, *results, *votes, odd)
# gives: 3298534883328 4 5 3 5 7 240 1 0 496 -4 5 -1


@tc.thread
def bits_are_counted_and_moved(out, ramp):  # num_warps: 1
    x = tl.load(ramp + 40)
    if tc.thread_id() == 0:
        give(out, tc.leading_zeros(x), tc.trailing_zeros(x), tc.leading_zeros(x - 40), tc.reverse_bits(x.to(tl.uint8)))
        give(out + 4, tc.permute_bytes(x, 1, 0x1140), tc.funnel_right(x, 1, 4), tc.asm("add.s32 $0, $0, $1;", x, 2))
# gives: 26 3 32 20 296 268435458 42


@tc.thread
def shared_memory_is_shared(out, ramp):
    numbers = tc.shared(tl.int32, 512)
    total = tc.shared(tl.int32, 1)
    thread = tc.thread_id()
    if thread == 0:
        tl.store(total, 0)
    tc.copy_async(numbers + 4 * thread, ramp + 4 * thread, 16, mask=thread < 127)
    tc.copy_commit()
    tc.copy_wait(0)
    tc.barrier()
    tl.atomic_add(total, tl.sum(tl.load(numbers + 4 * (127 - thread) + tl.arange(0, 4))))
    count = tc.barrier_count(thread % 3 == 0)
    if thread == 77:
        give(out, tl.load(total), count)
# gives: 128778 43


@tc.thread
def blocks_of_a_cluster_read_one_another(out, ramp):  # grid: 2, cluster: 2, num_warps: 1
    numbers = tc.shared(tl.int32, 4)
    ready = tc.shared(tl.uint64, 1)
    if tc.thread_id() == 0:
        tc.mbarrier_init(ready, 1)
        tc.fence_async()
        tc.mbarrier_expect(ready, 16)
        tc.copy_bulk(numbers, ramp + 4 * tc.cluster_rank(), 16, ready)
        tc.mbarrier_wait(ready, 0)
    tc.cluster_barrier()
    if tc.thread_id() == 9:
        give(out + 4 * tc.cluster_rank(), tl.load(tc.remote(numbers, 1 - tc.cluster_rank()) + tl.arange(0, 4)))
    tc.cluster_barrier()
# gives: 4 5 6 7 0 1 2 3


@tc.thread
def collatz_steps(start, limit):
    steps = 0
    while start != 1:
        if steps == limit:
            return -1
        start = start // 2 if start % 2 == 0 else 3 * start + 1
        steps += 1
    return steps


@triton.jit
def tile_code_calls_divergent_threads(out, ramp):  # num_warps: 2
    steps = collatz_steps(tl.load(ramp + 1 + tl.arange(0, 64)), 100)
    give(out, tl.sum(tl.where(tl.arange(0, 64) == 6, steps, 0)), tl.argmin(steps, 0))
# gives: 16 26
