"""Tensor-core fragments. Every element of row r of A is r % 16, and every element of column c of B is c."""

import tilecast.language as tc
import triton.language as tl

from results import give


@tc.thread
def word_of(value, dtype):
    return tc.bitcast((tl.zeros([32 // dtype.primitive_bitwidth], tl.float32) + value).to(dtype), tl.uint32)[0]


@tc.thread
def rows_of_a(dtype):
    return tc.tile([word_of((tc.lane_id() >> 2) + 8 * (i % 2), dtype) for i in range(4)])


@tc.thread
def mma_takes_each_type(out):  # num_warps: 1
    results = []
    for dtype in (tl.float16, tl.bfloat16, tl.float32, tl.int8):
        b = tc.tile([word_of(tc.lane_id() >> 2, dtype)] * 2)
        results += [tc.mma(rows_of_a(dtype), b, tl.full([4], 1, tl.int32 if dtype.is_int() else tl.float32), dtype)]
    if tc.lane_id() == 5:
        give(out, *results)
# gives: 33 49 289 433 33 49 289 433 17 25 145 217 65 97 577 865


@tc.thread
def ldmatrix_spreads_rows(out):  # num_warps: 1
    numbers = tc.shared(tl.int16, 256)
    row = numbers + 8 * tc.lane_id()
    tl.store(row + tl.arange(0, 8), 8 * tc.lane_id() + tl.arange(0, 8))
    tc.sync_warp()
    results = (tc.bitcast(tc.ldmatrix(row, 2), tl.int16), tc.bitcast(tc.ldmatrix(row, 1, True), tl.int16))
    if tc.lane_id() == 6:
        give(out, *results)
# gives: 12 13 76 77 33 41


@tc.thread
def wgmma_reads_registers_and_shared_memory(out):  # num_warps: 4, cluster: 1
    results = []
    for dtype in (tl.bfloat16, tl.int8):
        lines = tc.shared(tl.uint32, 512, align=128)  # 64 rows of two chunks: all of A, and B in the first 8.
        row = tc.thread_id() // 16 * 8 + tc.thread_id() % 8
        tl.store(lines + 4 * tc.thread_id() + tl.arange(0, 4), word_of(row % 16, dtype))
        tc.fence_async()
        tc.barrier()
        descriptor = tc.matrix_descriptor(lines, 128, 256)
        acc = tc.wgmma(tc.wgmma_fence(rows_of_a(dtype)), descriptor, None, dtype, 8)
        acc = tc.wgmma(descriptor, descriptor, acc, dtype)
        tc.wgmma_commit()
        results += [tc.wgmma_wait(acc)]
    if tc.thread_id() == 37:
        give(out, *results)
# gives: 64 96 576 864 128 192 1152 1728
