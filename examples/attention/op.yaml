# out = softmax(q k^T / sqrt(size)) v, in which a token sees itself and those before it.
version: 2
constants:
  dtype: {values: [bf16, f16], default: bf16}
  size: {values: [64, 128], default: 128}
require:
  - {that: heads < 2 ** 16 and tokens < 2 ** 30, else: "there are too many heads or tokens"}
arguments:
  q: {dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
  k: {dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
  v: {dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
  out: {role: out, dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
variants:
  - name: specialised
    when: heads * tokens < 2 ** 30
    launch:
      kernel: attention.tl:attention
      grid: heads * cdiv(tokens, 128)
      num_warps: 12
      args:
        q: {tensor_map: q, box: [1, 64, size]}
        k: {tensor_map: k, box: [1, 128, size]}
        v: {tensor_map: v, box: [1, 128, size]}
        out: {tensor_map: out, box: [1, 64, size]}
    sweep: {stages: [2, 3, 1]}
    constraints: ["stages == 1 or supports('bulk_copy')"]
reference:
  launch: {kernel: reference.tl:reference, grid: ["cdiv(tokens, 16)", heads]}
examples:
  shapes: [{heads: 32, tokens: 8192}, {heads: 5, tokens: 300}]
  floor: empty
compare: {relative: 2e-2, absolute: 2e-2}
