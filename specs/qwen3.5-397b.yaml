version: 1
model: qwen3.5-397b
kernels:
  route:
    op: moe_route
    with: &routing {experts: 512, topk: 10, scoring: softmax, dtype: [f32, bf16]}
  align:
    op: moe_align
    with: {experts: 512}
    shapes: {topk: [10]}
  route_align:
    op: moe_route_align
    with: *routing
  mask:
    op: topk_topp_mask
    with: {vocab: 248320}
  sample:
    op: sample
    with: {vocab: 248320}
