version: 1
model: deepseek-v3
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 256
      topk: 8
      scoring: sigmoid
      has_bias: true
      groups: 8
      topk_groups: 4
      epsilon: 1e-20
      scale: 2.5
      dtype: [f32, bf16]
  align:
    op: moe_align
    with: {experts: 256}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 129280}
  sample:
    op: sample
    with: {vocab: 129280}
