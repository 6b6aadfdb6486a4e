version: 1
model: glm-4.5
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 160
      topk: 8
      scoring: sigmoid
      has_bias: true
      epsilon: 1e-20
      scale: 2.5
      dtype: [f32, bf16]
  align:
    op: moe_align
    with: {experts: 160}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 151552}
  sample:
    op: sample
    with: {vocab: 151552}
