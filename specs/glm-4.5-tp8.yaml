# GLM-4.5-FP8's MoE layer on one rank of eight, without the shared expert.
version: 1
model: glm-4.5-tp8
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 5120, intermediate: 192, weight_format: fp8_channel}
      experts: 160
      topk: 8
      scoring: sigmoid
      has_bias: true
      epsilon: 1e-20
      scale: 2.5
      gate_dtype: f32
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 160, topk: 8}
