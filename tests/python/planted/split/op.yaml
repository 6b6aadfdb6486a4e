version: 2
constants:
  splits: 4
arguments:
  a: {dtype: f16, shape: [m, k]}
  b: {dtype: f16, shape: [k, n]}
  c: {role: out, dtype: f16, shape: [m, n]}
variants:
  - name: split
    workspace:
      parts: {dtype: f32, shape: [splits, m, n]}
    launch:
      - {kernel: split.tl:multiply, grid: ["cdiv(m, 32)", "cdiv(n, 32)", splits], args: {TILE: 32}}
      - {kernel: split.tl:add, grid: m, args: {BLOCK: 128}}
reference:
  launch: {kernel: reference.tl:reference, grid: [m, "cdiv(n, 32)"], num_warps: 1}
examples:
  shapes: [{m: 32, n: 64, k: 128}, {m: 16, n: 4096, k: 4096}]
compare: {relative: 1e-2, absolute: 1e-2}
