version: 1
description: >-
  Adds 1 to each count in place, and writes the old counts backwards through the workspace. They are padded with -1 to
  a multiple of `step`, or to the output's length.
arguments:
  counts: {role: in_place, dtype: i32, shape: [n]}
  step: {scalar: i32}
  backwards: {role: out, dtype: i32, shape: [capacity]}
  length: {role: out, dtype: i64, shape: [1]}
require:
  - {that: step > 0, else: "step must be positive, not {step}"}
dimensions:
  capacity: {default: "cdiv(n, step) * step", min: n}
reference:
  workspace:
    saved: {dtype: i32, shape: [n]}
  launch:
    - {kernel: tally.tl:save, grid: "cdiv(n, 128)"}
    - {kernel: tally.tl:reverse, grid: "max(cdiv(capacity, 128), 1)"}
