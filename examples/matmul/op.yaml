# c = a b, summed in fp32.
version: 1
constants:
  dtype: {values: [bf16, f16], default: bf16}
arguments:
  a: {dtype: dtype, shape: [m, k]}
  b: {dtype: dtype, shape: [k, n]}
  c: {role: out, dtype: dtype, shape: [m, n]}
variants:
  - name: small  # Large tiles would leave most multiprocessors idle.
    when: >-
      aligned(a, 16) and aligned(b, 16) and aligned(c, 16) and n % 8 == 0 and k % 8 == 0 and
      m < 2 ** 30 and n < 2 ** 30 and k < 2 ** 30 and 4 * cdiv(m, 128) * cdiv(n, 256) <= multiprocessors
    launch:
      kernel: matmul.py:matmul
      grid: cdiv(m, 64) * cdiv(n, 64)
      args: {ROWS: 64, COLUMNS: 64, DEPTH: 64}
      num_stages: 4
  - name: aligned
    when: >-
      aligned(a, 16) and aligned(b, 16) and aligned(c, 16) and n % 8 == 0 and k % 8 == 0 and
      m < 2 ** 30 and n < 2 ** 30 and k < 2 ** 30
    launch:
      kernel: matmul.py:matmul
      grid: cdiv(m, rows) * cdiv(n, columns)
      num_warps: warps
      num_stages: stages
    sweep: {rows: [128], columns: [256, 128], depth: [64], warps: [8, 4], stages: [4, 3]}
    constraints: [rows * columns <= 4096 * warps]
reference:
  launch: {kernel: matmul.py:matmul, grid: "cdiv(m, 32) * cdiv(n, 32)", args: {ROWS: 32, COLUMNS: 32, DEPTH: 32}}
examples:
  shapes: [{m: 4096, n: 4096, k: 4096}, {m: 100, n: 72, k: 136}]
  floor: empty
compare: {relative: 1e-2, absolute: 1e-2}
