# DeepSeek-V4-Flash's routed experts on one rank of four. Its shared expert is FP8, and stays with the engine.
version: 1
model: deepseek-v4-flash-tp4
kernels:
  layer:
    op: moe_layer
    with: &layer
      <<: &matrices {width: 4096, intermediate: 512, weight_format: mxfp4, limit: 10.0}
      experts: 256
      topk: 6
      scoring: sqrt_softplus
      has_bias: true
      epsilon: 1.0e-20
      scale: 1.5
  # The first three layers look their experts up by token id.
  layer_hash:
    op: moe_layer
    with: {<<: *layer, hash: true, has_bias: false}
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 256, topk: 6}
