# Kimi-K2.5's routed experts on one rank of eight. Its shared expert is bf16, and stays with the engine.
version: 1
model: kimi-k2.5-tp8
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 7168, intermediate: 256, weight_format: int4}
      experts: 384
      topk: 8
      scoring: sigmoid
      has_bias: true
      epsilon: 1.0e-20
      scale: 2.827
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 384, topk: 8}
