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
  slots: topk + shared_experts
  # The router's conditions on tensors that are pieces of the workspace here.
  by_thread: null
  vectors: null
  short_strides: null
  whole_pieces: null

require:
  - that: present(expert_map) or local_experts == experts + shared_experts
    else: "a rank that holds {local_experts} of {experts + shared_experts} experts needs an expert_map"

arguments:
  logits: null
  packed: null
  gate_bias: {dtype: gate_dtype, shape: [experts], optional: true}
  ids: {role: out, dtype: id_dtype, shape: [tokens, slots], optional: true}
  weights: {role: out, dtype: f32, shape: [tokens, slots], optional: true}

variants:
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

examples:
  shapes: {tokens: [1, 4, 32, 256, 1024, 4096]}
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
