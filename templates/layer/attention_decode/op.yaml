version: 2
description: Attention of one new token for each request over a paged cache, with its norms, its rotation and its write.

include: [{file: ../../layer/attention.yaml, names: all}]

define:
  all_heads: heads
  # A cluster takes up to 8 heads that share a key.
  head_tiles: kv_heads * cdiv(heads // kv_heads, 8)
  vectors: >-
    rotary_dim % 16 == 0 and aligned(qkv, 16) and aligned(keys, 16) and aligned(values, 16) and aligned(cos_sin, 16)
    and aligned(q_weight, 16) and aligned(k_weight, 16) and aligned(output, 8)
  short_strides: >-
    0 <= keys_stride0 < 2 ** 31 and 0 <= keys_stride1 < 2 ** 31 and 0 <= keys_stride2 < 2 ** 31
    and 0 <= values_stride0 < 2 ** 31 and 0 <= values_stride1 < 2 ** 31 and 0 <= values_stride2 < 2 ** 31

require:
  - {that: "not overlaps(output, qkv)", else: "output overlaps qkv, which other blocks still read"}

variants:
  - name: cluster
    each: {blocks: [8, 2, 1]}
    when: >-
      vectors and short_strides and tokens < 2 ** 16
      and (blocks == 1 or tokens * head_tiles * blocks <= 2 * multiprocessors)
    define:
      least_chunk: max(blocks * warps * 32, 512)
      splits: not 0 < window < 2 * least_chunk
      may_split: splits and capacity + 1 >= 2 * least_chunk
      slots: max(blocks_per_sm * multiprocessors // (head_tiles * blocks), 2) if may_split else 0
      stages: clamp(ring_kib * 1024 // (warps * 32 * head_dim * sizeof(cache_dtype)), 1, 4)
    workspace:
      records: {dtype: f32, shape: [slots, heads, head_dim + 4]}
    launch:
      - kernel: attention.tl:attention
        grid: (tokens + slots) * head_tiles * blocks if tokens else 0
        cluster: blocks
        num_warps: warps
        args: &arguments
          qkv: {tensor: qkv}
          keys: {tensor: keys}
          values: {tensor: values}
          page_table: {tensor: page_table}
          cos_sin: {tensor: cos_sin}
          output: {tensor: output}
          tokens: {value: tokens, dtype: i32}
          capacity: {value: capacity, dtype: i32}
          slots: {value: slots, dtype: i32}
      - when: may_split
        kernel: attention.tl:combine
        grid: [heads, "min(tokens, slots // 2)"]
        dependent: true
        args: *arguments
    sweep: {warps: [4, 8], ring_kib: [64, 32, 96], blocks_per_sm: [3 if blocks == 1 else 2, 1, 4]}

reference:
  launch:
    kernel: reference.tl:reference
    grid: [tokens, heads]
    args:
      qkv: {tensor: qkv}
      keys: {tensor: keys}
      values: {tensor: values}
      page_table: {tensor: page_table}
      cos_sin: {tensor: cos_sin}
      output: {tensor: output}

examples:
  shapes: {tokens: [1, 8, 32, 256]}
  shrink: {kv_heads: "min(kv_heads, 2)", heads: "heads // kv_heads * min(kv_heads, 2)"}
  let: &sizes {context: 512, table_pages: "cdiv(context, page)", pages: tokens * table_pages, known_positions: 4096}
  floor: {bytes: "2 * tokens * min(context, window or context) * kv_heads * head_dim * sizeof(cache_dtype)"}
  inputs:
    page_table: {permutation: [0, pages]}
    lengths: context
    positions: {integers: [0, known_positions]}
    cos_sin: {uniform: [-1, 1]}
    q_weight: {uniform: [0.5, 1.5]}
    k_weight: {uniform: [0.5, 1.5]}
  cases:
    short: {timed: true}
    long: {timed: true, shapes: {tokens: [1, 8, 32]}, vary: [], let: {context: 8192}}
    ragged:
      shapes: {tokens: [3]}
      let: {context: 70, known_positions: 50}
      inputs:
        lengths: {integers: [-9, context + 30]}
        page_table: {permutation: [-2, pages + 2]}
        positions: {integers: [-5, known_positions + 5]}
        sinks: {normal: [0, 2]}
        k_scale: 0.5
        v_scale: 0.75
    split:
      shapes: {tokens: [2]}
      vary: []
      let: {context: 1030, known_positions: 50}
      inputs:
        lengths: {formula: context if index else 40}
        sinks: {normal: [0, 2]}
        k_scale_tensor: 0.5
        v_scale_tensor: 0.75
compare:
  output: {relative: 2e-2, absolute: 2e-2}
  keys: {relative: 0.13 if fp8 else 1e-2, absolute: 2e-3}
  values: bits
