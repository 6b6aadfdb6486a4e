version: 1
description: Uses what examples and comparisons can do beyond plain tensors.
constants:
  error: {type: float, default: 0} # Added by the variant to each visible score.
  spill: false # The variant writes the tail too.
  partial: true
arguments:
  keys: {dtype: i32, shape: [rows, 32]}
  lengths: {dtype: i32, shape: [rows]}
  factor: {scalar: f32, default: 1}
  totals: {role: in_place, dtype: i32, shape: [rows]}
  scores: {role: out, dtype: f32, shape: [rows, capacity]}
dimensions:
  capacity: {default: 32, min: 32}
variants:
  - name: other
    launch: {kernel: "layers.tl:score", grid: rows, num_warps: 1}
reference:
  launch: {kernel: "layers.tl:score", grid: rows, args: {error: 0.0, spill: false}}
examples:
  shapes: {rows: [5]}
  let: {step: 3}
  inputs: {keys: 0, lengths: {formula: 1 + index % 31}, factor: 0.5}
  prepare: {kernel: "layers.tl:fill_keys", grid: rows}
  cases:
    usual: {timed: true}
    roomy: {let: {capacity: 40}}
compare:
  scores: {kernel: "layers.tl:close_enough", grid: rows, partial: partial}
