# The softmax of each row's RMS norm. It has no template: it calls the two operators beside it.
version: 2
constants:
  width: {type: int, min: 1, max: 65536}
  dtype: {values: [f32, bf16, f16], default: bf16}
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  weight: {dtype: dtype, shape: [width]}
  epsilon: {scalar: f32, default: 1e-6}
  y: {role: out, dtype: dtype, shape: [rows, width]}
variants:
  - name: chain
    workspace: &workspace
      normed: {dtype: dtype, shape: [rows, width]}
    launch:
      - {call: ../rms_norm, args: {y: normed}}
      - {call: ../softmax, args: {x: normed}}
reference:
  workspace: *workspace
  launch:
    - {call: ../rms_norm, variant: general, args: {y: normed}}
    - {call: ../softmax, variant: general, args: {x: normed}}
examples:
  shapes: {rows: [1, 37, 16384]}
compare: {relative: 5e-2}
