# c = a b^T, where a has a scale for each 128 columns of a row, and b one for each block of 128 x 128.
version: 2
require:
  - {that: k % 128 == 0 and k > 0, else: "the depth {k} is not a whole number of blocks of 128"}
  - {that: n < 2 ** 20, else: "{n} columns are too many"}
arguments:
  a: {dtype: e4m3, shape: [m, k]}
  b: {dtype: e4m3, shape: [n, k]}
  a_scale: {dtype: f32, shape: [m, k // 128], strides: contiguous}
  b_scale: {dtype: f32, shape: ["cdiv(n, 128)", k // 128], strides: contiguous}
  c: {role: out, dtype: bf16, shape: [m, n]}
define:
  # wgmma sums FP8 products in about 14 bits. Past this depth its errors add up to more than `compare` allows.
  usual: n % 8 == 0 and m < 2 ** 20 and k <= 2 ** 15
variants:
  - name: narrow
    when: usual and (m <= 128 or not supports('wgmma'))
    launch: &launch
      kernel: fp8_matmul.tl:fp8_matmul
      grid: min(cdiv(m, rows) * cdiv(n, columns), multiprocessors)
      num_warps: 4 * consumers + 4
      args:
        a: {tensor_map: a, box: [rows, 128]}
        b: {tensor_map: b, box: [columns, 128]}
        c: {tensor_map: c, box: [64, columns]}
    define: {rows: 64, consumers: 1}
    sweep: {columns: [64, 32], stages: [8, 12, 4]}
    constraints: ["stages == 4 or supports('bulk_copy')"]
  - name: wide
    when: usual and supports('wgmma')
    launch: *launch
    define: {columns: 128, consumers: 2}
    sweep: {rows: [256, 128], stages: [4, 5, 6]}
    constraints: [stages * (rows + columns) <= 1536]
reference:
  launch: {kernel: reference.tl:reference, grid: ["cdiv(m, 32)", "cdiv(n, 32)"]}
examples:
  shapes: [{m: 4096, n: 7168, k: 2048}, {m: 64, n: 7168, k: 2048}, {m: 300, n: 200, k: 640}, {m: 7, n: 136, k: 128}]
  floor: empty
compare: {relative: 1e-2, absolute: 1e-1}
