# y[e] = x[e] w[e]^T in FP8, for 16 rows of each expert e, summed in fp32.
version: 1
arguments:
  x: {dtype: e4m3, shape: [experts, 16, k], strides: contiguous}
  w: {dtype: e4m3, shape: [experts, n, k], strides: contiguous}
  y: {role: out, dtype: bf16, shape: [experts, 16, n], strides: contiguous}
require:
  - {that: n % 128 == 0 and k % 128 == 0, else: n and k must be multiples of 128}
variants:
  - name: aligned
    when: aligned(x, 16) and aligned(w, 16) and aligned(y, 16) and n < 2 ** 30 and k < 2 ** 30
    launch:
      kernel: expert_matmul.py:expert_matmul
      grid: [n // 128, experts]
      args: {ROWS: 16, COLUMNS: 128, DEPTH: 128}
      num_stages: stages
    sweep: {stages: [3, 2, 4]}
reference:
  launch:
    kernel: expert_matmul.py:expert_matmul
    grid: [n // 32, experts]
    args: {ROWS: 16, COLUMNS: 32, DEPTH: 32}
examples:
  shapes: [{experts: 256, n: 768, k: 3072}, {experts: 2, n: 128, k: 512}]
compare: {relative: 1e-2, absolute: 1e-2}
