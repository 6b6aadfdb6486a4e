# A small operator to start from: y = x * scale + bias, row by row.
version: 2

# What a model spec sets under `with`. Kernels get them as constexprs.
constants:
  width: {type: int, min: 1, example: 1024}
  dtype: {values: [f32, bf16, f16], default: f32}

# A call's arguments, in order. `rows` is no constant, so each call's tensors give it.
arguments:
  x: {dtype: dtype, shape: [rows, width]}
  bias: {dtype: dtype, shape: [width]}
  scale: {scalar: f32, default: 1}
  y: {role: out, dtype: dtype, shape: [rows, width]}

# A call takes the first variant whose guard holds. The compiler may assume the guard, so here it loads 16 bytes at once.
variants:
  - name: aligned
    when: aligned(x, 16) and aligned(bias, 16) and aligned(y, 16) and width <= 16384
    launch:
      kernel: kernel.tl:whole_row
      grid: rows
      num_warps: warps
      args: {BLOCK: next_power_of_2(width)}
    sweep: {warps: [4, 1, 2, 8]} # `tilecast tune` tries each; the first is the default.
  - name: general # Without a guard, it serves every other call.
    launch: {kernel: kernel.tl:in_steps, grid: rows, args: {BLOCK: 256}}

# `tilecast check` and `tune` compare the variants with this function. With `torch:` it gets PyTorch's tensors.
reference: {numpy: reference.py:scale_and_shift}

# The inputs for `check`, `bench` and `tune`, and how closely results must agree.
examples:
  shapes: {rows: [1, 37, 16384]}
  inputs: {scale: 1.5}
compare: {steps: 1, rms: 1e-6} # One step of the output's dtype, and a little more where terms cancel.
