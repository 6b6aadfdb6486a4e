# Llama-4-Scout's MoE layer on one rank of four, without the shared expert.
version: 1
model: llama-4-scout-tp4
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 5120, intermediate: 2048, weight_on_input: true}
      experts: 16
      topk: 1
      scoring: sigmoid
      renormalize: false
      logits_dtype: bf16
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 16, topk: 1}
