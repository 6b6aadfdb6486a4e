# Qwen3-30B-A3B's MoE layer on one GPU.
version: 1
model: qwen3-30b-a3b-tp1
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 2048, intermediate: 768}
      experts: 128
      topk: 8
      scoring: softmax
      logits_dtype: bf16
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 128, topk: 8}
