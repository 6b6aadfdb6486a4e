version: 1
model: gpt-oss-120b
kernels:
  route:
    op: moe_route
    with: &routing {experts: 128, topk: 4, scoring: softmax, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 128}
    shapes: {topk: [4]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 201088}
  sample:
    op: sample
    with: {vocab: 201088}
