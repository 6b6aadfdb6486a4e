version: 2
description: A whole MoE layer, which is the gate's product, moe_route and moe_experts.

include:
  - {file: first.yaml, names: all}
  - {file: ../../moe/experts.yaml, names: all}
  - {file: ../moe_route/op.yaml, names: all}

constants:
  dtype: {values: [bf16, f16], default: bf16}
  gate_dtype: {values: [bf16, f16, f32], derive: dtype}
  logits_dtype: {values: [f32, bf16, f16], default: f32}
  local_experts: {type: int, min: 1, max: 1088, derive: experts + shared_experts}
  pack: null
  norm: false
  norm_epsilon: {type: float, min: 0, default: 1e-6}  # `epsilon` is the router's.

define:
  held: local_experts
  all_ids: experts + shared_experts
  slots: topk + shared_experts
  router_bytes: 1024 * lane_experts
  ordinary: wide_access and aligned(gate, 16) and (not has_bias or hash or aligned(bias, 16))
    and aligned(norm_weight, 16) and aligned(residual, 16) and aligned(residual_out, 16)
  # The router's conditions on tensors that are pieces of the workspace here.
  by_thread: null
  vectors: null
  short_strides: null
  whole_pieces: null

require:
  - {that: held <= all_ids, else: "local_experts is {held}, but there are only {all_ids} experts"}
  - that: not present(expert_map) or map_size >= all_ids
    else: "expert_map needs an entry for each of the {all_ids} experts"
  - that: present(expert_map) or local_experts == experts + shared_experts
    else: "a rank that holds {local_experts} of {experts + shared_experts} experts needs an expert_map"
  - that: not overlaps(residual_out, hidden) and not overlaps(residual_out, residual)
    else: residual_out overlaps an input, which other blocks still read
  - {that: "not overlaps(residual_out, output)", else: residual_out overlaps output}

arguments:
  logits: null
  packed: null
  gate_bias: {dtype: gate_dtype, shape: [experts], optional: true}
  ids: {role: out, dtype: id_dtype, shape: [tokens, slots], optional: true}
  weights: {role: out, dtype: f32, shape: [tokens, slots], optional: true}
  norm_weight: {when: norm, dtype: dtype, shape: [width]}
  residual: {when: norm, dtype: dtype, shape: [tokens, width], optional: true}
  residual_out: {when: norm, role: out, dtype: dtype, shape: [tokens, width]}

variants:
  - name: few
    when: ordinary and few_tokens and fits_warp and supports('bulk_copy')
    # Two blocks share a multiprocessor if they outnumber them. A ring's stage has 16 or 32 KiB.
    define:
      room: (target_shared_limit() // (1 if slots * strips <= 132 else 2) - few_bytes) // 1024
      slabs: 4 if room >= 192 else 2
      rows: slabs * 8192 // (strip_columns * (1 if fp8 else 2))
      down_stages: 2 if room >= 64 else 1
      up_stages: max(room // (8 * slabs) - down_stages, 1)
      # The next launch starts beside the gate's blocks only on idle multiprocessors, so about half are left to it.
      expert_tile: next_power_of_2(cdiv(experts, 64))
      token_tile: few_limit
    workspace:
      logits: &logits {dtype: logits_dtype, shape: [tokens, experts]}
      terms: {dtype: f32, shape: [pairs * strips, width]}
      normed: &normed {dtype: dtype, shape: [tokens if norm else 0, width]}
    launch:
      - &gate
        when: not norm
        kernel: gate/narrow.tl:gate_product
        grid: cdiv(experts, expert_tile)
        num_warps: min(cdiv(width, 256), 16)
        min_blocks: 1
        args: {values: {tensor: hidden}, matrix: {tensor: gate}}
      - &normed_gate
        <<: *gate
        when: norm
        kernel: gate/narrow.tl:normed_product
        grid: cdiv(experts, expert_tile) + tokens
        args: &front
          x: {tensor: hidden}
          residual: {tensor: residual}
          norm_weight: {tensor: norm_weight}
          residual_out: {tensor: residual_out}
          rows: {tensor: normed}
          scales: none
          matrix: {tensor: gate}
      - &products
        when: not norm
        kernel: few.tl:products
        grid: [strips, pairs]
        dependent: true
        args: &matrices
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
      - {<<: *products, when: norm, args: {<<: *matrices, hidden: normed, hidden_stride0: width}}
      - kernel: ../moe_experts/few.tl:add_terms
        grid: [width // 32, tokens]
        num_warps: 8
        dependent: true
        args: {TERMS: slots * strips}
  - name: direct
    when: ordinary and direct_tokens and fits_warp and tokens <= token_tile and token_tile * expert_tile <= 32
    each: {token_tile: [1, 2]}
    define:
      expert_tile: next_power_of_2(cdiv(experts, 64))
    workspace:
      logits: *logits
      normed: *normed
      activations: {dtype: dtype, shape: [pairs, intermediate]}
      pair_experts: {dtype: i32, shape: [pairs]}
      pair_weights: {dtype: f32, shape: [pairs]}
    launch:
      - *gate
      - *normed_gate
      - &direct
        when: not norm
        kernel: direct.tl:up
        grid: [w13_rows // 16, pairs]
        num_warps: up_warps
        min_blocks: 2
        dependent: true
        args: &tensors
          up_matrix: {tensor: w13}
          up_scales: {tensor: w13_scales}
          up_bias: {tensor: w13_bias}
          down_matrix: {tensor: w2}
          down_scales: {tensor: w2_scales}
          down_bias: {tensor: w2_bias}
      - {<<: *direct, when: norm, args: {<<: *tensors, hidden: normed, hidden_stride0: width}}
      - kernel: ../moe_experts/direct.tl:down
        grid: [width // 16, tokens]
        num_warps: slots * slot_warps
        dependent: true
        args: *tensors
  - name: sorted
    each: {block: [8, 16, 32, 64, 128]}
    when: >-
      ordinary and 1 <= pairs < 2**26 and block <= largest_block
      and (block == largest_block or load <= most_load)
    define:
      most_load: max(block * 13 // 16 - 2, 5) if four_bit else max(block * 7 // 8 - 8, 1)
      largest_block: 128 if supports('wgmma') else 32 if fp8 and target == 'sm_86' else 64
      tall: fp8 and block >= 64 and supports('wgmma')
      blocks: cdiv(pairs + min(pairs, all_ids) * (block - 1), block) + 1
    workspace:
      <<: &routing
        logits: *logits
        routed_ids: {dtype: i32, shape: [tokens, slots]}
        routed_weights: {dtype: f32, shape: [tokens, slots]}
        normed: *normed
      codes: {dtype: e4m3, shape: [tokens if fp8 else 0, width]}
      code_scales: {dtype: f32, shape: [tokens if fp8 else 0, "cdiv(width, 128)"]}
      sorted_ids: {dtype: i32, shape: [blocks * block]}
      expert_ids: {dtype: i32, shape: [blocks]}
      padded_count: {dtype: i32, shape: [1]}
      tickets: {dtype: i32, shape: [2]}
    launch:
      - {call: ./gate}
      - call: moe_route_align
        dependent: true
        with: {dtype: logits_dtype, id_dtype: i32, convention: vllm}
        args: {ids: routed_ids, weights: routed_weights, ignore_invalid: true}
      - &experts
        when: not norm
        call: ../moe_experts/sorted
        with: {id_dtype: i32}
        args: &routed {ids: routed_ids, weights: routed_weights}
      - {<<: *experts, when: norm, args: &normed_and_routed {<<: *routed, hidden: normed}}
      - &record {when: present(ids) or present(weights), kernel: record.tl:record, grid: "cdiv(pairs, 1024)"}

reference:
  workspace: *routing
  launch:
    - {when: norm, kernel: reference.tl:normalise, grid: tokens, args: *front}
    - &plain_gate {when: not norm, kernel: reference.tl:gate_product, grid: [tokens, "cdiv(experts, 16)"]}
    - {<<: *plain_gate, when: norm, args: {hidden: normed, hidden_stride0: width}}
    - {call: moe_route, variant: reference, with: {dtype: logits_dtype, id_dtype: i32}, args: *routed}
    - &plain_experts
      when: not norm
      call: moe_experts
      variant: reference
      with: {experts: held, topk: slots, id_dtype: i32}
      args: *routed
    - {<<: *plain_experts, when: norm, args: *normed_and_routed}
    - *record

tuning_ignores:
  [logits_dtype, bias_dtype, id_dtype, epsilon, norm_epsilon, renormalize, limit, alpha, beta, linear_beta]

examples:
  shapes: {tokens: [1, 4, 32, 256, 1024, 4096]}
  # Each group keeps enough experts, and each size its last partial block.
  shrink:
    experts: min(experts, groups * max(cdiv(16, groups), cdiv(topk, topk_groups), 2))
    local_experts: >-
      min(experts, groups * max(cdiv(16, groups), cdiv(topk, topk_groups), 2)) + shared_experts
      if local_experts == experts + shared_experts else min(local_experts, 4)
    width: min(width, 256 + width % 128)
    intermediate: min(intermediate, 128 + intermediate % 128)
  rotate: {gate: &cached tokens <= 32, w13: *cached, w2: *cached}
  let: {vocab: 1000, ranks: 1, map_size: experts + shared_experts}
  inputs:
    # With so few bits the logits are exact in any order of summation, so every variant picks the same experts.
    hidden: {choice: [-1.75, -1.25, -0.5625, -0.1875, 0.1875, 0.5625, 1.25, 1.75]}
    gate: {choice: [-0.03125, -0.015625, -0.00390625, 0.00390625, 0.015625, 0.03125]}
    residual: {choice: [-3, 0, 3]}
    norm_weight: {choice: [1, 1.25, 1.5]}
    bias: {normal: [0, 0.001]}
    token_ids: {integers: [0, vocab]}
    table: {distinct: [0, experts]}
    image_bias: {normal: [0, 0.001]}
    first_image_id: 100
    last_image_id: 400
    rank_tokens: tokens - tokens // 8
    w13: &values {normal: [128 if weight_format == 'mxfp4' else 0, weight_spread]}
    w2: *values
    w13_scales: &scales {uniform: [least_scale, least_scale + 3 if weight_format == 'mxfp4' else 5 * least_scale]}
    w2_scales: *scales
  floor: empty
  cases:
    even: {when: held == map_size, timed: true}
    one_rank:
      when: held != map_size
      timed: true
      inputs: {expert_map: &first_experts {formula: index if index < held else -1}}
    # Tokens that have a mean all favour the same experts, the most popular by about four times.
    skewed:
      when: held == map_size
      timed: true
      inputs: {hidden: {choice: [-1.25, -0.5625, -0.1875, 0.1875, 0.5625, 1.25, 1.75]}}
    recorded:
      shapes: &awkward {tokens: [1, 3, 37]}
      inputs: {expert_map: *first_experts, ids: present, weights: present, gate_bias: {integers: [-1, 2]}, scale: 2.5}
    large_scales:
      when: weight_format == 'mxfp4'
      shapes: {tokens: [1, 37]}
      inputs: {w13_scales: &large {integers: [119, 130]}, w2_scales: *large, expert_map: *first_experts}
    broken:
      shapes: *awkward
      inputs:
        hidden: {integers: [-2, 3], sprinkle_rows: {values: [nan, 0], share: 0.3}}
        is_padding: {integers: [0, 2]}
        expert_map: {integers: [-2, held + 2]}

compare:
  output: {kernel: ../moe_experts/compare.tl:rows_agree, grid: tokens}
  ids: bits
  weights: bits
  residual_out: {relative: 0}
