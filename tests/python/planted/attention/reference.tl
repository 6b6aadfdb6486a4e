import triton
import triton.language as tl


@triton.jit
def reference(q, k, v, out, q_stride0, q_stride1, k_stride0, k_stride1, v_stride0, v_stride1, out_stride0, out_stride1,
              scale, SIZE: tl.constexpr, GROUP: tl.constexpr):
    row = tl.program_id(0)
    head = tl.program_id(1)
    columns = tl.arange(0, SIZE)
    query = tl.load(q + head * q_stride0 + row * q_stride1 + columns).to(tl.float32)
    keys = k + head // GROUP * k_stride0 + columns
    largest = float("-inf")
    for place in range(row + 1):
        largest = tl.maximum(largest, tl.sum(query * tl.load(keys + place * k_stride1)) * scale)
    total = 0.0
    sums = tl.zeros([SIZE], tl.float32)
    for place in range(row + 1):
        weight = tl.exp(tl.sum(query * tl.load(keys + place * k_stride1)) * scale - largest)
        total += weight
        sums += weight * tl.load(v + head // GROUP * v_stride0 + place * v_stride1 + columns)
    tl.store(out + head * out_stride0 + row * out_stride1 + columns, sums / total)
