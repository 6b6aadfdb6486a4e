# c = a b^T, where a has a scale for each 128 columns of a row, and b one for each block of 128 x 128.
version: 2
require:
  - {that: k % 128 == 0 and k > 0, else: "the depth {k} is not a whole number of blocks of 128"}
  - {that: n < 2 ** 20, else: "{n} columns are too many"}
arguments:
  a: {dtype: e4m3, shape: [m, k]}
  b: {dtype: e4m3, shape: [n, k]}
  a_scale: {dtype: f32, shape: [m, k // 128], strides: any} # Fastest by columns, as DeepGEMM takes it.
  b_scale: {dtype: f32, shape: ["cdiv(n, 128)", k // 128], strides: any}
  c: {role: out, dtype: bf16, shape: [m, n]}
define:
  # wgmma sums FP8 products in about 14 bits. Past this depth its errors add up to more than `compare` allows.
  usual: n % 8 == 0 and m < 2 ** 20 and k <= 2 ** 15
variants:
  - name: narrow
    when: usual and (m <= 128 or not supports('wgmma'))
    launch: &launch
      kernel: fp8_matmul.tl:fp8_matmul
      grid: blocks * min(cdiv(m, rows) * cdiv(n, blocks * columns), multiprocessors // blocks)
      cluster: blocks
      num_warps: 4 * consumers + 4
      args:
        a: {tensor_map: a, box: [rows // blocks, depth]}
        b: {tensor_map: b, box: [columns, depth]}
        c: {tensor_map: c, box: [64, columns]}
        a_scale: {tensor: a_scale}
        b_scale: {tensor: b_scale}
    define: {rows: 64, consumers: 1, blocks: 1, band: 1}
    sweep: {columns: [64, 32], depth: [256, 128], stages: [3, 4, 2]}
    constraints: ["stages * depth <= 512 or supports('bulk_copy')"]
  - name: wide
    when: usual and supports('wgmma')
    launch: *launch
    define: {columns: 128, consumers: 2, depth: 128, band: 16}
    sweep: {rows: [256, 128], stages: [3, 5], blocks: [2, 1]}
    constraints: [stages * (rows + columns) <= 1280]
reference:
  launch:
    kernel: reference.tl:reference
    grid: ["cdiv(m, 32)", "cdiv(n, 32)"]
    args: {a_scale: {tensor: a_scale}, b_scale: {tensor: b_scale}}
examples:
  shapes: [{m: 4096, n: 7168, k: 2048}, {m: 64, n: 7168, k: 2048}, {m: 300, n: 200, k: 640}, {m: 7, n: 136, k: 128}]
  floor: empty
compare: {relative: 1e-2, absolute: 1e-1}
