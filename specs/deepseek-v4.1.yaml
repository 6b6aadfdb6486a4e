version: 1
model: deepseek-v4.1
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 384
      topk: 6
      scoring: sqrt_softplus
      has_bias: true
      epsilon: 1e-20
      scale: 1.5
      dtype: [f32, bf16]
  align:
    op: moe_align
    with: {experts: 384}
    shapes: {topk: [6]}
  route_align:
    op: moe_route_align
    with: *routing
  # On Hopper, vLLM keeps the cache in FP8. A call's tensors pick the format.
  index_store:
    with: &cached
      <<: &indexer {heads: 32, head_dim: 128, topk: 512, candidates: 2048, block_size: 8, page_size: 64}
      cache_format: [fp4, fp8]
      scale_format: ue8m0
  # Prefill may pass one request's bf16 keys in place of the paged cache.
  index_score:
    with: &scoring {<<: *cached, cache_format: [fp4, fp8, bf16]}
  # For graphs, whose capacity is far above the live length.
  index_score_live:
    op: index_score
    with: {<<: *scoring, fill_tail: false}
  index_publish:
    with: *indexer
  index_score_candidates:
    with: *scoring
  index_select:
    with: *indexer
  # A whole layer in one call. It takes the tunings of the kernels above.
  index_layer:
    with: {<<: *scoring, has_candidates: true}
  mask:
    op: topk_topp_mask
    with: {vocab: 129280}
  sample:
    op: sample
    with: {vocab: 129280}
