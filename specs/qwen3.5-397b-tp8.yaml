# Qwen3.5-397B's MoE layer in FP8 on one rank of eight, without the shared expert.
version: 1
model: qwen3.5-397b-tp8
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices {width: 4096, intermediate: 128, weight_format: fp8_block}
      experts: 512
      topk: 10
      scoring: softmax
      logits_dtype: bf16
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 512, topk: 10}
