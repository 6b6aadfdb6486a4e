version: 1
model: deepseek-v3.2
kernels:
  route:
    op: moe_route
    with: &routing
      experts: 256
      topk: 8
      scoring: sigmoid
      has_bias: true
      groups: 8
      topk_groups: 4
      epsilon: 1e-20
      scale: 2.5
      dtype: [f32, bf16]
  align:
    op: moe_align
    with: {experts: 256}
    shapes: {topk: [8]}
  route_align:
    op: moe_route_align
    with: *routing
  index_store:
    with: &indexer {heads: 64, head_dim: 128, topk: 2048, page_size: 64, cache_format: fp8, scale_format: ue8m0}
  index_score:
    with: *indexer
    shapes: &batches  # Verification has two rows a request.
      - {rows: 8, num_requests: 8, context: [8192, 131072]}
      - {rows: 16, num_requests: 8, context: [8192, 131072]}
      - {rows: 64, num_requests: 64, context: [8192, 131072]}
      - {rows: 1024, num_requests: 1, context: [8192, 131072]}
  # For graphs, whose capacity is far above the live length.
  index_score_live:
    op: index_score
    with: {<<: *indexer, fill_tail: false}
    shapes: *batches
  index_select:
    with: *indexer
  # A whole layer in one call. It takes the tunings of the kernels above.
  index_layer:
    with: *indexer
  mask:
    op: topk_topp_mask
    with: {vocab: 129280}
  sample:
    op: sample
    with: {vocab: 129280}
