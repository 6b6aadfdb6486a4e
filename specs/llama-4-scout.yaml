version: 1
model: llama-4-scout
kernels:
  route:
    op: moe_route
    with: &routing {experts: 16, topk: 1, scoring: sigmoid, renormalize: false, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 16}
    shapes: {topk: [1]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 202048}
  sample:
    op: sample
    with: {vocab: 202048}
