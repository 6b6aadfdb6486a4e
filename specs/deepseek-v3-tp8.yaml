# The MoE layer of DeepSeek-V3 and V3.2 on one rank of eight, with the shared expert after the routed ones.
version: 1
model: deepseek-v3-tp8
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 7168, intermediate: 256, weight_format: fp8_block}
      experts: 256
      topk: 8
      scoring: sigmoid
      has_bias: true
      groups: 8
      topk_groups: 4
      epsilon: 1e-20
      scale: 2.5
      shared_experts: 1
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 257, topk: 9}
