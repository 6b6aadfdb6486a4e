# What topk_topp_mask and sample have in common.
constants:
  vocab: {type: int, min: 1, max: 1048576, example: 32000}
  dtype: {values: [f32, bf16, f16], default: f32}
  ties: {values: [first, all], default: first}

define:
  row_bytes: vocab * sizeof(dtype)
  vector: 16 // sizeof(dtype)
  vectors: vocab % vector == 0 and aligned(logits, 16)
  most_blocks: cluster_limit()

arguments:
  logits: {dtype: dtype, shape: [rows, vocab]}
