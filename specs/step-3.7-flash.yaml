version: 1
model: step-3.7-flash
kernels:
  route:
    op: moe_route
    with: &routing {experts: 288, topk: 8, scoring: sigmoid, has_bias: true, scale: 3, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 288}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 128896}
  sample:
    op: sample
    with: {vocab: 128896}
