version: 1
model: mixtral
kernels:
  route:
    op: moe_route
    with: &routing {experts: 8, topk: 2, scoring: softmax, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 8}
    shapes: {topk: [2]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 32000}
  sample:
    op: sample
    with: {vocab: 32000}
