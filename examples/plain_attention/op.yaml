# out = softmax(q k^T / sqrt(size)) v, in which a token sees itself and those before it.
version: 2
constants:
  dtype: {values: [bf16, f16], default: bf16}
  size: {values: [64, 128], default: 128}
  specialize: {values: [true, false], default: true}
require:
  - {that: heads < 2 ** 16 and heads * tokens < 2 ** 30, else: "there are too many heads or tokens"}
arguments:
  q: {dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
  k: {dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
  v: {dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
  out: {role: out, dtype: dtype, shape: [heads, tokens, size], strides: contiguous}
variants:
  - name: described
    when: tokens % 128 == 0
    launch:
      kernel: attention.py:attention
      grid: [tokens // 128, heads]
      num_warps: 8
      num_stages: stages
      fuse: true
      args:
        tokens: {value: tokens, dtype: i32}
        q: {tensor_map: q, shape: [heads * tokens, size], box: [128, size]}
        k: {tensor_map: k, shape: [heads * tokens, size], box: [128, size]}
        v: {tensor_map: v, shape: [heads * tokens, size], box: [128, size]}
        out: {tensor_map: out, shape: [heads * tokens, size], box: [128, size]}
    sweep: {stages: [2, 3]}
reference:
  launch: {kernel: ../attention/reference.tl:reference, grid: ["cdiv(tokens, 16)", heads]}
examples:
  shapes: [{heads: 32, tokens: 8192}, {heads: 3, tokens: 384}]
  floor: empty
compare: {relative: 2e-2, absolute: 2e-2}
