import tilecast.language as tc
import triton.language as tl
@tc.thread
def kernel(out, ramp, size):
    s = tc.shared(tl.int32, 64)
    x = tl.load(ramp + tc.lane_id() * 12 + tl.arange(0, 12))
    for j in tl.static_range(3):
        x[j::4] = tc.shuffle_xor(x[:3], 1 << j)
        if x[-1] > size:
            break
    tl.store(s + tc.thread_id(), tc.asm("add.s32 $0, $1, $2;", tl.int32, x[0], 2))
    tc.barrier()
    tl.store(out, tl.sum(tc.bitcast(tc.tile([v * 2 for v in (x[1], 7)]), tl.float16)))
