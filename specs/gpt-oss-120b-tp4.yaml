# gpt-oss-120b's MoE layer on one rank of four. Each has 23 of an expert's 90 groups, with zeros after the last.
version: 1
model: gpt-oss-120b-tp4
kernels:
  layer:
    op: moe_layer
    with:
      <<: &matrices
        {width: 2880, intermediate: 736, weight_format: mxfp4, activation: swigluoai, limit: 7.0, expert_bias: true}
      experts: 128
      topk: 4
      scoring: softmax
      logits_dtype: bf16
  experts:
    op: moe_experts
    with: {<<: *matrices, experts: 128, topk: 4}
