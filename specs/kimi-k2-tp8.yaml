# Kimi-K2's MoE layer on one rank of eight, without the shared expert.
version: 1
model: kimi-k2-tp8
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 7168, intermediate: 256, weight_format: fp8_block}
      experts: 384
      topk: 8
      scoring: sigmoid
      has_bias: true
      epsilon: 1e-20
      scale: 2.827
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 384, topk: 8}
