version: 2
description: Sends each token through its experts' two matrices, and adds up the results by their weights.

include: [{file: ../../moe/experts.yaml, names: all}]

constants:
  experts: {type: int, min: 1, max: 1088, example: 256}
  topk: {type: int, min: 1, max: 96, example: 8}

define:
  held: experts
  all_ids: map_size if present(expert_map) else experts
  slots: topk
  router_bytes: 0

variants:
  - name: few
    when: wide_access and few_tokens and supports('bulk_copy')
    # Two blocks share a multiprocessor if they outnumber them. A ring's stage has 16 or 32 KiB.
    define:
      room: (target_shared_limit() // (1 if slots * strips <= 132 else 2) - few_bytes) // 1024
      slabs: 4 if room >= 192 else 2
      rows: slabs * 8192 // (strip_columns * (1 if fp8 else 2))
      down_stages: 2 if room >= 64 else 1
      up_stages: max(room // (8 * slabs) - down_stages, 1)
    workspace:
      terms: {dtype: f32, shape: [pairs * strips, width]}
    launch:
      - kernel: few.tl:products
        grid: [strips, pairs]
        args:
          up_matrix:
            tensor_map: w13
            shape: [held, w13_rows // 16, 2, 8, width]
            strides: [w13_stride0, run_step * w13_stride1, half_step * w13_stride1, row_step * w13_stride1, 1]
            box: [1, 4, 2, 8, slab]
          up_scales: {tensor: w13_scales}
          up_bias: {tensor: w13_bias}
          down_matrix: {tensor_map: w2, box: [1, "min(rows, 256)", strip_columns]}
          down_scales: {tensor: w2_scales}
          down_bias: {tensor: w2_bias}
      - kernel: few.tl:add_terms
        grid: [width // 32, tokens]
        num_warps: 8
        dependent: true
        args: {TERMS: slots * strips}
  - name: direct
    when: wide_access and direct_tokens
    workspace:
      activations: {dtype: dtype, shape: [pairs, intermediate]}
      pair_experts: {dtype: i32, shape: [pairs]}
      pair_weights: {dtype: f32, shape: [pairs]}
    launch:
      - kernel: direct.tl:up
        grid: [w13_rows // 16, pairs]
        num_warps: up_warps
        args: &tensors
          up_matrix: {tensor: w13}
          up_scales: {tensor: w13_scales}
          up_bias: {tensor: w13_bias}
          down_matrix: {tensor: w2}
          down_scales: {tensor: w2_scales}
          down_bias: {tensor: w2_bias}
      - kernel: direct.tl:down
        grid: [width // 16, tokens]
        num_warps: slots * slot_warps
        dependent: true
        args: *tensors
  - name: sorted
    each: {block: [8, 16, 32, 64, 128]}
    when: >-
      wide_access and 1 <= pairs < 2**26 and block <= largest_block
      and (block == largest_block or load <= most_load)
    define:
      most_load: max(block * 13 // 16 - 2, 5) if four_bit else max(block * 7 // 8 - 8, 1)
      largest_block: 128 if supports('wgmma') else 32 if fp8 and target == 'sm_86' else 64
      tall: fp8 and block >= 64 and supports('wgmma')
      blocks: cdiv(pairs + min(pairs, held) * (block - 1), block) + 1
      id_blocks: cdiv(pairs, 256)
    workspace:
      local_ids: {dtype: i32, shape: [tokens, slots]}
      codes: {dtype: e4m3, shape: [tokens if fp8 else 0, width]}
      code_scales: {dtype: f32, shape: [tokens if fp8 else 0, "cdiv(width, 128)"]}
      sorted_ids: {dtype: i32, shape: [blocks * block]}
      expert_ids: {dtype: i32, shape: [blocks]}
      padded_count: {dtype: i32, shape: [1]}
      tickets: {dtype: i32, shape: [2]}
    launch:
      - kernel: prepare.tl:prepare
        grid: id_blocks + (min(cdiv(tokens * cdiv(width, 128), 32), 8 * multiprocessors) if fp8 else 0)
        num_warps: 8
        args: {values: {tensor: hidden}, scales: code_scales}
      - call: moe_align
        dependent: true
        with: {convention: vllm, id_dtype: i32}
        args: &local {ids: local_ids, expert_map: none}
      - {call: ./sorted, with: {id_dtype: i32}, args: *local}

reference:
  workspace:
    activations: {dtype: dtype, shape: [pairs, intermediate]}
  launch:
    - kernel: reference.tl:up
      grid: [pairs, intermediate // 32]
      args: {matrix: {tensor: w13}, scales: {tensor: w13_scales}, bias: {tensor: w13_bias}}
    - kernel: reference.tl:down
      grid: [tokens, width // 32]
      args: {matrix: {tensor: w2}, scales: {tensor: w2_scales}, bias: {tensor: w2_bias}}

tuning_ignores: [id_dtype, limit, alpha, beta, linear_beta]

examples:
  shapes: {tokens: [1, 4, 32, 256, 1024, 4096]}
  # Each size keeps its last partial block.
  shrink:
    experts: min(experts, max(topk, 16))
    width: min(width, 256 + width % 128)
    intermediate: min(intermediate, 128 + intermediate % 128)
  rotate: {w13: &cached tokens <= 32, w2: *cached}
  let: {map_size: 2 * experts}
  inputs:
    ids: {distinct: [0, experts]}
    weights: {uniform: [0, 0.25]}
    w13: &values {normal: [128 if weight_format == 'mxfp4' else 0, weight_spread]}
    w2: *values
    w13_scales: &scales {uniform: [least_scale, least_scale + 3 if weight_format == 'mxfp4' else 5 * least_scale]}
    w2_scales: *scales
  floor: empty
  cases:
    even: {timed: true}
    # The square of a scrambled index picks a run of topk experts, so the first runs are the most popular.
    skewed:
      timed: true
      inputs: {ids: {formula: ((index * 40503 % 65536) ** 2 * (experts // topk) // 2**32 * topk + column) % experts}}
    one_expert: {shapes: &awkward {tokens: [3, 37]}, inputs: {ids: experts - 1}}
    large_scales:
      when: weight_format == 'mxfp4'
      shapes: {tokens: [1, 37]}
      inputs: {w13_scales: &large {integers: [119, 130]}, w2_scales: *large}
    broken:
      shapes: *awkward
      inputs:
        hidden: {normal: [0, 1], sprinkle_rows: {values: [nan, 0], share: 0.3}}
        ids: {integers: [-2, experts + 2]}
    mapped:
      shapes: *awkward
      inputs: {ids: {integers: [-2, map_size + 2]}, expert_map: {integers: [-2, experts + 2]}}

compare:
  output: {kernel: compare.tl:rows_agree, grid: tokens}
