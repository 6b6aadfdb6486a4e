import triton
import triton.language as tl


@triton.jit
def attention(q, k, v, out, q_stride0, q_stride1, k_stride0, k_stride1, v_stride0, v_stride1, out_stride0, out_stride1,
              tokens, scale, SIZE: tl.constexpr, GROUP: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    head = tl.program_id(1)
    shared_head = head // GROUP
    first = tl.program_id(0) * QUERIES
    rows = first + tl.arange(0, QUERIES)
    columns = tl.arange(0, SIZE)
    queries = tl.load(q + head * q_stride0 + rows[:, None] * q_stride1 + columns, mask=rows[:, None] < tokens, other=0)
    largest = tl.full([QUERIES], float("-inf"), tl.float32)
    total = tl.zeros([QUERIES], tl.float32)
    sums = tl.zeros([QUERIES, SIZE], tl.float32)
    for start in range(0, tl.minimum(first + QUERIES, tokens), KEYS):
        places = start + tl.arange(0, KEYS)
        inside = places[:, None] < tokens
        keys = tl.load(k + shared_head * k_stride0 + places[:, None] * k_stride1 + columns, mask=inside, other=0)
        values = tl.load(v + shared_head * v_stride0 + places[:, None] * v_stride1 + columns, mask=inside, other=0)
        scores = tl.dot(queries, tl.trans(keys)) * scale
        scores = tl.where(places[None, :] <= rows[:, None], scores, float("-inf"))
        new_largest = tl.maximum(largest, tl.max(scores, 1))
        fade = tl.exp(largest - new_largest)
        weights = tl.exp(scores - new_largest[:, None])
        total = total * fade + tl.sum(weights, 1)
        sums = sums * fade[:, None] + tl.dot(weights.to(values.dtype), values)
        largest = new_largest
    targets = out + head * out_stride0 + rows[:, None] * out_stride1 + columns
    tl.store(targets, sums / total[:, None], mask=rows[:, None] < tokens)
