version: 1
model: qwen3-30b-a3b
kernels:
  route:
    op: moe_route
    with: &routing {experts: 128, topk: 8, scoring: softmax, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 128}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 151936}
  sample:
    op: sample
    with: {vocab: 151936}
