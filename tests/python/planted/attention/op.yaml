version: 2
constants:
  size: 32
  group: 2
arguments:
  k: {dtype: f16, shape: [kv_heads, tokens, size]}
  v: {dtype: f16, shape: [kv_heads, tokens, size]}
  q: {dtype: f16, shape: [kv_heads * group, tokens, size]}
  scale: {scalar: f32, default: 0.177}
  out: {role: out, dtype: f16, shape: [kv_heads * group, tokens, size]}
variants:
  - name: tiled
    launch:
      kernel: attention.tl:attention
      grid: ["cdiv(tokens, 32)", kv_heads * group]
      args: {QUERIES: 32, KEYS: 64}
reference:
  launch: {kernel: reference.tl:reference, grid: [tokens, kv_heads * group], num_warps: 1}
examples:
  shapes: [{kv_heads: 1, tokens: 64}, {kv_heads: 2, tokens: 2048}]
compare: {relative: 1e-2, absolute: 1e-2}
