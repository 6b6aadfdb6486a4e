version: 2
description: A whole MoE layer, which is the gate's product, moe_route and moe_experts.

include:
  - {file: first.yaml, names: all}
  - {file: ../experts.yaml, names: all}
  - {file: ../moe_route/op.yaml, names: all}

constants:
  dtype: {values: [bf16, f16], default: bf16}
  gate_dtype: {values: [bf16, f16, f32], derive: dtype}
  logits_dtype: {values: [f32, bf16, f16], default: f32}
  local_experts: {type: int, min: 1, max: 1088, derive: experts + shared_experts}
  pack: null

define:
  held: local_experts
  all_ids: experts + shared_experts
  slots: topk + shared_experts
  ordinary: wide_access and aligned(gate, 16) and (not has_bias or hash or aligned(bias, 16))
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

arguments:
  logits: null
  packed: null
  gate_bias: {dtype: gate_dtype, shape: [experts], optional: true}
  ids: {role: out, dtype: id_dtype, shape: [tokens, slots], optional: true}
  weights: {role: out, dtype: f32, shape: [tokens, slots], optional: true}

variants:
  - name: few
    when: ordinary and few_tokens and fits_warp
    define: {up_warps: 4, up_stages: 4, down_team: "max(8 // slots, 1)", down_stages: 3, token_tile: 16, expert_tile: 4, gate_warps: 16, at_once: 6, quantizes: false}
    workspace:
      logits: {dtype: logits_dtype, shape: [tokens, experts]}
      activations: {dtype: dtype, shape: [pairs, intermediate]}
    launch:
      - kernel: gate.tl:gate_product
        grid: cdiv(tokens, token_tile) * cdiv(experts, expert_tile)
        num_warps: gate_warps
        min_blocks: 1
        args: {values: {tensor: hidden}, matrix: {tensor: gate}, codes: none, code_scales: none, gate_blocks: 0}
      - kernel: few.tl:product
        grid: [w13_rows // 16, pairs]
        num_warps: up_warps
        dependent: true
        args:
          matrix: {tensor: w13}
          scales: {tensor: w13_scales}
          matrix_bias: {tensor: w13_bias}
          STAGES: min(up_stages, cdiv(width, slab * up_warps))
          FIRST: true
      - kernel: few.tl:product
        grid: [width // 16, tokens]
        num_warps: slots * down_team
        dependent: true
        args:
          matrix: {tensor: w2}
          scales: {tensor: w2_scales}
          matrix_bias: {tensor: w2_bias}
          STAGES: min(down_stages, cdiv(intermediate, slab * down_team))
          FIRST: false
  - name: sorted
    each: {block: [16, 32, 64, 128]}
    when: ordinary and pairs < 2**26 and (load <= block * 3 // 4 or block == (128 if supports('wgmma') else 64))
      and (block < 128 or supports('wgmma'))
    define:
      most_blocks: cdiv(pairs + min(pairs, experts + shared_experts) * (block - 1), block) + 1
      gate_blocks: cdiv(tokens, token_tile) * cdiv(experts, expert_tile)
      quantizes: fp8
      token_tile: 16 if block == 16 else 32 if block == 32 else 64
      expert_tile: token_tile // 2
      gate_warps: 8
      at_once: 64 // token_tile
      up_consumers: 2
      up_strips: 2 if block >= 128 else 1
      up_slabs: 2
      down_consumers: 2
      down_strips: 2 if block >= 128 else 1
      down_slabs: 3
    workspace:
      logits: {dtype: logits_dtype, shape: [tokens, experts]}
      routed_ids: {dtype: i32, shape: [tokens, slots]}
      routed_weights: {dtype: f32, shape: [tokens, slots]}
      codes: {dtype: e4m3, shape: [tokens if fp8 else 0, width]}
      code_scales: {dtype: f32, shape: [tokens if fp8 else 0, "cdiv(width, 128)"]}
      sorted_ids: {dtype: i32, shape: [most_blocks * block]}
      expert_ids: {dtype: i32, shape: [most_blocks]}
      padded_count: {dtype: i32, shape: [1]}
    launch:
      - kernel: gate.tl:gate_product
        grid: gate_blocks + (min(cdiv(tokens * cdiv(width, 128), 4 * gate_warps), 8 * multiprocessors) if fp8 else 0)
        num_warps: gate_warps
        min_blocks: 1
        args: {values: {tensor: hidden}, matrix: {tensor: gate}}
      - call: moe_route_align
        dependent: true
        with: {dtype: logits_dtype, id_dtype: i32, convention: vllm}
        args: {ids: routed_ids, weights: routed_weights, ignore_invalid: true}
      - call: ../moe_experts/sorted
        with: {id_dtype: i32}
        args: {ids: routed_ids, weights: routed_weights}
      - {when: present(ids) or present(weights), kernel: record.tl:record, grid: "cdiv(pairs, 1024)"}
  - name: composed
    workspace: &routing
      logits: {dtype: logits_dtype, shape: [tokens, experts]}
      routed_ids: {dtype: i32, shape: [tokens, slots]}
      routed_weights: {dtype: f32, shape: [tokens, slots]}
    launch:
      - &plain_gate {kernel: reference.tl:gate_product, grid: [tokens, "cdiv(experts, 16)"]}
      - &route
        call: moe_route
        with: {dtype: logits_dtype, id_dtype: i32}
        args: {ids: routed_ids, weights: routed_weights}
      - &experts
        call: moe_experts
        with: {experts: held, topk: slots, id_dtype: i32}
        args: {ids: routed_ids, weights: routed_weights}
      - &record {when: present(ids) or present(weights), kernel: record.tl:record, grid: "cdiv(pairs, 1024)"}

reference:
  workspace: *routing
  launch: [*plain_gate, {<<: *route, variant: reference}, {<<: *experts, variant: reference}, *record]

tuning_ignores: [logits_dtype, bias_dtype, id_dtype, epsilon, renormalize, limit, alpha, beta, linear_beta]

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
    bias: {normal: [0, 0.001]}
    token_ids: {integers: [0, vocab]}
    table: {distinct: [0, experts]}
    image_bias: {normal: [0, 0.001]}
    first_image_id: 100
    last_image_id: 400
    rank_tokens: tokens - tokens // 8
    w13: {normal: [0, 64 if fp8 else 0.02]}
    w2: {normal: [0, 64 if fp8 else 0.02]}
    w13_scales: {uniform: [1e-4, 5e-4]}
    w2_scales: {uniform: [1e-4, 5e-4]}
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
