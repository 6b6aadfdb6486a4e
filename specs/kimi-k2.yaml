version: 1
model: kimi-k2
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 384
      topk: 8
      scoring: sigmoid
      has_bias: true
      epsilon: 1e-20
      scale: 2.827
      dtype: [f32, bf16]
  align:
    op: moe_align
    with: {experts: 384}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 163840}
  sample:
    op: sample
    with: {vocab: 163840}
