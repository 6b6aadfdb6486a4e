# MiniMax-M2's MoE layer on one rank of four, under tensor parallelism.
version: 1
model: minimax-m2-tp4
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 3072, intermediate: 384, weight_format: fp8_block}
      experts: 256
      topk: 8
      scoring: sigmoid
      has_bias: true
      gate_dtype: f32
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 256, topk: 8}
