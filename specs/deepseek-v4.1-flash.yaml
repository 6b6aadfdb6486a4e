version: 1
model: deepseek-v4.1-flash
targets: [sm_90a, sm_80]
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 384
      topk: 6
      scoring: sqrt_softplus
      has_bias: true
      epsilon: 1e-20
      scale: 1.5
      dtype: [f32, bf16]
  align:
    op: moe_align
    with: {experts: 384}
    shapes: {topk: [6]}
  route_align:
    op: moe_route_align
    with: *routing
