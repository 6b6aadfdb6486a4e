version: 1
model: first
targets: [sm_80]
kernels:
  k:
    op: ./scale
    with: {width: 200, dtype: [f32], factor: 3}
    shapes: {rows: [1, 8]}
    sweep: {warps: [1]}
