version: 1
model: minimax-m2
kernels:
  route:
    op: moe_route
    with: &routing {experts: 256, topk: 8, scoring: sigmoid, has_bias: true, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 256}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 200064}
  sample:
    op: sample
    with: {vocab: 200064}
