# The softmax of each row.
version: 1
constants:
  width: {type: int, min: 1, max: 65536}
  dtype: {values: [f32, bf16, f16], default: bf16}
define:
  block: next_power_of_2(width)
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  y: {role: out, dtype: dtype, shape: [rows, width]}
variants:
  - name: aligned
    when: aligned(x, 16) and aligned(y, 16)
    launch: {kernel: softmax.tl:softmax, grid: rows, num_warps: warps}
    sweep: {warps: [4, 2, 8, 16]}
  - name: general
    launch: {kernel: softmax.tl:softmax, grid: rows, num_warps: 8}
reference: {torch: reference.py:softmax}
examples:
  shapes: {rows: [1, 37, 16384]}
compare: {relative: 1e-2}
