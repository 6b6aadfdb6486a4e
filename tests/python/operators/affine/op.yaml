version: 1
description: y = x * scale + shift, and optionally each row's largest y.
constants:
  width: {type: int, min: 1}
  dtype: {values: [f32, bf16], default: f32}
define:
  tile: next_power_of_2(width)
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  shift: {dtype: f32, shape: [width], optional: true}
  scale: {scalar: f32, default: 2}
  y: {role: out, dtype: dtype, shape: [rows, width]}
  largest: {role: out, dtype: f32, shape: [rows], optional: true}
variants:
  - name: few_rows
    when: rows <= 4
    launch: {kernel: affine.tl:affine, grid: rows, num_warps: 1}
reference:
  launch: {kernel: affine.tl:affine, grid: rows}
