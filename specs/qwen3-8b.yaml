# The dense Qwen3-8B's decode step, with chains of three drafts.
version: 1
model: qwen3-8b
kernels:
  attention:
    op: attention_decode
    with: {heads: 32, kv_heads: 8, head_dim: 128, qk_norm: head, rotary_dim: 128}
  qkv:
    op: linear
    with: {width: 4096, outputs: 6144, norm: true}
  attention_out:
    op: linear
    with: {width: 4096, outputs: 4096}
  gate_up:
    op: linear
    with: {width: 4096, outputs: 24576, norm: true}
  down:
    op: linear
    with: {width: 12288, outputs: 4096}
  mask:
    op: topk_topp_mask
    with: {vocab: 151936}
  sample:
    op: sample
    with: {vocab: 151936}
  verify:
    op: verify
    with: {vocab: 151936, steps: 3}
  limits:
    op: token_mask
    with: {vocab: 151936}
