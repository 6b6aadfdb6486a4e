version: 2
arguments:
  x: {dtype: f16, shape: [rows, width]}
  residual: {role: in_place, dtype: f16, shape: [rows, width]}
  weight: {dtype: f16, shape: [width]}
  epsilon: {scalar: f32, default: 1e-6}
  y: {role: out, dtype: f16, shape: [rows, width]}
variants:
  - name: looped
    launch: {kernel: norm.tl:norm, grid: rows, args: {BLOCK: 1024}}
reference:
  launch: {kernel: reference.tl:reference, grid: rows, num_warps: 1}
examples:
  shapes: [{rows: 4, width: 1024}, {rows: 8192, width: 4096}]
compare: {relative: 1e-2, absolute: 1e-3}
