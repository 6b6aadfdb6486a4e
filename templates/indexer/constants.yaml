# The constants of all five indexer operators, so that a spec can give them one mapping. The defaults are DeepSeek-V4.1's.
constants:
  heads: {type: int, min: 1, max: 128, default: 32}
  head_dim: {values: [32, 64, 128, 256], default: 128}
  topk: {type: int, min: 1, max: 8192, default: 512}
  candidates: {type: int, min: 1, max: 8192, default: 2048}
  block_size: {type: int, min: 1, max: 256, default: 8}
  page_size: {type: int, min: 1, max: 65536, default: 64}
  cache_format: {type: string, values: [fp4, fp8, bf16], default: fp4}
  scale_format: {type: string, values: [f32, ue8m0, packed_ue8m0], default: f32}
  rounding: {type: string, values: [bf16, f32], derive: "'f32' if cache_format == 'fp8' else 'bf16'"}
define:
  paged: cache_format != 'bf16'
  key_bytes: head_dim // 2 if cache_format == 'fp4' else head_dim if cache_format == 'fp8' else 2 * head_dim
  scale_bytes: head_dim // 32 if cache_format == 'fp4' else 4 if cache_format == 'fp8' else 0
  packed_scales: cache_format == 'fp8' and scale_format == 'packed_ue8m0'
  page_bytes: page_size * (key_bytes + scale_bytes)
  max_keys: 2**30
require:
  - {that: cache_format != 'fp8' or rounding == 'f32', else: "an fp8 cache is scored with rounding: f32"}
