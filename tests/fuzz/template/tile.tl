import triton
import triton.language as tl
from collections import namedtuple
Pair = namedtuple("Pair", "a b")
if len(f"{1}x") > 1:
    N = 0x40
@triton.jit
def kernel(out, ramp, size):
    x = tl.load(ramp + tl.arange(0, N)[:, None] * 2 + tl.arange(0, 2), mask=size > 0, other=1)
    p = Pair(0, x)
    for i in range(size):
        if i % 2 == 0:
            continue
        p = p._replace(a=p.a + tl.sum(tl.cumsum(x.T, 1)), b=x * 1.5 if i > 3 else x)
    while size < 9:
        size += tl.atomic_add(ramp, 1)
    tl.store(out + tl.arange(0, N), tl.argmax(p.b.to(tl.float8e4nv).to(tl.float32), 1) + p.a)
