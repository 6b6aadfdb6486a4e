version: 1
description: y = x * factor + shift, along rows.
constants:
  width: {type: int, min: 1, max: 4096}
  dtype: {values: [f32, bf16], default: f32}
  shifted: {type: bool, default: true}
define:
  count: rows * width
require:
  - {that: rows <= 1000000, else: "{rows} rows are too many"}
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  shift: {when: shifted, dtype: f32, shape: [width], optional: true}
  factor: {scalar: f32, default: 2}
  y: {role: out, dtype: f32, shape: [room, width]}
dimensions:
  room: {default: rows, min: rows}
variants:
  - name: few
    each: {limit: [1, 4]}
    when: rows <= limit and aligned(x, 16)
    launch: &launch
      kernel: scale.tl:scale
      grid: [rows, "cdiv(width, block)"]
      num_warps: warps
      args: {BLOCK: block}
    sweep: {block: [32, 256], warps: [1]}
  - name: any
    launch: *launch
    sweep: {block: [32, 256], warps: [1, 2]}
    constraints: [block >= 32 * warps]
reference:
  launch: {kernel: scale.tl:scale, grid: [rows, "cdiv(width, 64)"], args: {BLOCK: 64}}
examples:
  shapes: {rows: [1, 8]}
  cases:
    normal: {timed: true, inputs: {x: {normal: [0, 1]}}}
compare: bits
