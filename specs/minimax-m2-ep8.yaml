# MiniMax-M2's MoE layer on one rank of eight, under expert parallelism.
version: 1
model: minimax-m2-ep8
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 3072, intermediate: 1536, weight_format: fp8_block}
      experts: 256
      topk: 8
      scoring: sigmoid
      has_bias: true
      gate_dtype: f32
      local_experts: 32
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 32, topk: 8}
