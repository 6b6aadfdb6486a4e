version: 1
model: minimax-m2
targets: [sm_90a, sm_80]
kernels:
  route:
    op: moe_route
    with: {experts: 256, topk: 8, scoring: sigmoid, has_bias: true, dtype: [f32, bf16]}
    shapes: {tokens: [1, 32, 128, 1024, 4096, 16384]}
