version: 1
description: y = 2x + 1 along rows, with one honest variant and any number of planted faults.
constants:
  flaw: none # One of the flaws in planted.tl; `tempting` plants those that a tuner must not fall for.
  tolerance: {type: float, default: 0}
arguments:
  x: {dtype: f32, shape: [rows, width]}
  y: {role: out, dtype: f32, shape: [rows, width]}
variants:
  - name: flawed
    when: flaw not in ('none', 'tempting') and width <= 300
    workspace: {scratch: {dtype: f32, shape: [4]}}
    launch: {kernel: "planted.tl:flawed", grid: rows, args: {KIND: flaw}}
  - name: honest
    launch: {kernel: "planted.tl:honest", grid: [rows, "cdiv(width, block)"], num_warps: warps}
    sweep: {block: [128, 32, 1024], warps: [4, 1], unused: [0, 1]}
  - name: tempting
    when: flaw == 'tempting'
    workspace: {scratch: {dtype: f32, shape: [4]}}
    launch: {kernel: "planted.tl:tempting", grid: rows, num_warps: 1}
    sweep: {kind: ["'wrong'", "'skips'", "'faults'", "'hangs'", "'broken'", "'loses_nan'"]}
reference:
  launch: {kernel: "planted.tl:honest", grid: [rows, "cdiv(width, 64)"], num_warps: 2, args: {block: 64}}
examples:
  shapes: {rows: [2], width: [8, 64, 1024, 4096]}
  cases:
    normal: {timed: true}
    special:
      shapes: {rows: [3], width: [40]}
      inputs: {x: {normal: [0, 1], sprinkle: {values: [nan, inf], share: 0.2}}}
compare: {absolute: tolerance}
