# y = x / sqrt(mean(x^2) + epsilon) * weight, row by row.
version: 1
constants:
  width: {type: int, min: 1, max: 65536}
  dtype: {values: [f32, bf16, f16], default: bf16}
define:
  block: next_power_of_2(width)
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  weight: {dtype: dtype, shape: [width]}
  epsilon: {scalar: f32, default: 1e-6}
  y: {role: out, dtype: dtype, shape: [rows, width]}
variants:
  - name: aligned
    when: aligned(x, 16) and aligned(weight, 16) and aligned(y, 16)
    launch: {kernel: norm.tl:rms_norm, grid: rows, num_warps: warps}
    sweep: {warps: [8, 2, 4, 16]}
  - name: general
    launch: {kernel: norm.tl:rms_norm, grid: rows, num_warps: 8}
reference: {torch: reference.py:rms_norm}
examples:
  shapes: {rows: [1, 37, 16384]}
compare: {steps: 1, relative: 1e-5}
