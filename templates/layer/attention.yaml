# The declarations that attention_decode and attention_layer share.
constants:
  heads: {type: int, min: 1, max: 1024, example: 32}
  kv_heads: {type: int, min: 1, max: 1024, example: 4}
  head_dim: {values: [64, 128, 256], example: 128}
  page: {type: int, min: 1, max: 65536, default: 16}
  dtype: {values: [bf16, f16], default: bf16}
  cache_dtype: {values: [bf16, f16, e4m3], derive: dtype}
  qk_norm: {values: [none, head, layer], default: none}
  epsilon: {type: float, min: 0, default: 1e-6}
  rotary_dim: {type: int, min: 0, derive: head_dim}
  window: {type: int, min: 0, max: 1073741824, default: 0}

arguments:
  qkv: {dtype: dtype, shape: [tokens, (heads + 2 * kv_heads) * head_dim]}
  keys: {role: in_place, dtype: cache_dtype, shape: [pages, page, kv_heads, head_dim]}
  values: {role: in_place, dtype: cache_dtype, shape: [pages, page, kv_heads, head_dim]}
  page_table: {dtype: i32, shape: [tokens, table_pages]}
  lengths: {dtype: i32, shape: [tokens]}
  positions: {dtype: i64, shape: [tokens], optional: rotary_dim == 0}
  cos_sin: {when: rotary_dim > 0, dtype: dtype, shape: [known_positions, rotary_dim]}
  q_weight: {when: qk_norm != 'none', dtype: dtype, shape: [head_dim * (heads if qk_norm == 'layer' else 1)]}
  k_weight: {when: qk_norm != 'none', dtype: dtype, shape: [head_dim * (kv_heads if qk_norm == 'layer' else 1)]}
  sinks: {dtype: f32, shape: [heads], optional: true}
  write_slots: {dtype: i64, shape: [tokens], optional: true}
  scale: {scalar: f32, default: head_dim ** -0.5}
  k_scale: {when: fp8, scalar: f32, default: 1}
  v_scale: {when: fp8, scalar: f32, default: 1}
  k_scale_tensor: {when: fp8, dtype: f32, shape: [1], optional: true}
  v_scale_tensor: {when: fp8, dtype: f32, shape: [1], optional: true}
  output: {role: out, dtype: dtype, shape: [tokens, heads * head_dim]}

define:
  fp8: cache_dtype == e4m3
  capacity: table_pages * page

require:
  - {that: heads % kv_heads == 0, else: "{heads} heads cannot share {kv_heads} keys evenly"}
  - {that: cache_dtype == dtype or fp8, else: "the cache has either the activations' dtype or e4m3"}
  - that: rotary_dim % 2 == 0 and rotary_dim <= head_dim
    else: "rotary_dim is {rotary_dim}, but must be even and at most head_dim"
  - {that: rotary_dim == 0 or tokens == 0 or known_positions > 0, else: cos_sin has no rows}
  - {that: capacity < 2 ** 30, else: "a row of page_table has {capacity} places, which is 2^30 or more"}
