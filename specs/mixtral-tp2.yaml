# Mixtral-8x7B's MoE layer on one rank of two.
version: 1
model: mixtral-tp2
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 4096, intermediate: 7168}
      experts: 8
      topk: 2
      scoring: softmax
      logits_dtype: bf16
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 8, topk: 2}
