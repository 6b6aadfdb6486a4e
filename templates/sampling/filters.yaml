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
  large_shared: target_shared_limit() > 200000
  # A stand-in has half the blocks. It makes up for that with longer slices in shared memory, and with more warps.
  stands_in: large_shared and most_blocks == 8
  most_resident: 131072 if stands_in else 65536
  spread_warps: 16 if stands_in and row_bytes > 8 * 49152 else 8
  packed_warps: 16 if stands_in and row_bytes > 8 * 102400 else 8
  packed_occupancy: 16 // packed_warps if stands_in else 3
  # Two slices of 25 steps share a multiprocessor only if their batches leave no padding.
  fifths: stands_in and cdiv(row_bytes, 8 * 4096) == 25

arguments:
  logits: {dtype: dtype, shape: [rows, vocab]}
