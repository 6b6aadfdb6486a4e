version: 1
model: deepseek-v4-flash
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 256
      topk: 6
      scoring: sqrt_softplus
      has_bias: true
      epsilon: 1e-20
      scale: 1.5
      dtype: [f32, bf16]
  # The first three layers look their experts up by token id.
  route_hash:
    op: moe_route
    with: {<<: *routing, hash: true, has_bias: false}
  align:
    op: moe_align
    with: {experts: 256}
    shapes: {topk: [6]}
  route_align:
    op: moe_route_align
    with: *routing
  # On Hopper, vLLM and SGLang keep the cache in FP8. A call's tensors pick the format.
  index_store:
    with: &cached
      <<: &indexer {heads: 64, head_dim: 128, topk: 512, page_size: 64}
      cache_format: [fp4, fp8]
      scale_format: ue8m0
  index_score:
    with: *cached
  # For graphs, whose capacity is far above the live length.
  index_score_live:
    op: index_score
    with: {<<: *cached, fill_tail: false}
  index_select:
    with: *indexer
  # A whole layer in one call. It takes the tunings of the kernels above.
  index_layer:
    with: *cached
  mask:
    op: topk_topp_mask
    with: {vocab: 129280}
  sample:
    op: sample
    with: {vocab: 129280}
