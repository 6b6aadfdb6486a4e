version: 2
description: The part of moe_layer before routing. Beside the logits it gives what ../../moe_experts/sorted needs.

constants:
  experts: {type: int, min: 1}
  width: {type: int, min: 32}
  dtype: {values: [bf16, f16]}
  gate_dtype: {values: [bf16, f16, f32]}
  logits_dtype: {values: [f32, bf16, f16]}
  fp8: {type: bool}
  batch_invariant: {type: bool}
  norm: {type: bool}
  norm_epsilon: {type: float}

define:
  groups: tokens * cdiv(width, 128) if fp8 else 0

require:
  - that: aligned(hidden, 16) and aligned(gate, 16) and address(logits) % 16 == 0 and (not fp8 or aligned(codes, 16))
    else: "the caller's guard must see to the alignment"
  - that: aligned(norm_weight, 16) and aligned(residual, 16) and aligned(residual_out, 16) and aligned(normed, 16)
    else: "the caller's guard must see to the alignment"

arguments:
  hidden: {dtype: dtype, shape: [tokens, width]}
  gate: {dtype: gate_dtype, shape: [experts, width]}
  gate_bias: {dtype: gate_dtype, shape: [experts], optional: true}
  norm_weight: {when: norm, dtype: dtype, shape: [width]}
  residual: {when: norm, dtype: dtype, shape: [tokens, width], optional: true}
  residual_out: {when: norm, role: out, dtype: dtype, shape: [tokens, width]}
  # With FP8 it may stay unwritten, since the experts read the codes.
  normed: {when: norm, role: out, dtype: dtype, shape: [tokens, width], strides: contiguous}
  logits: {role: out, dtype: logits_dtype, shape: [tokens, experts], strides: contiguous}
  codes: {when: fp8, role: out, dtype: e4m3, shape: [tokens, width], strides: contiguous}
  code_scales: {when: fp8, role: out, dtype: f32, shape: [tokens, "cdiv(width, 128)"], strides: contiguous}
  tickets: {role: out, dtype: i32, shape: [2]}

variants:
  # The router's blocks start beside these only on idle multiprocessors, so about half are left to them.
  - name: narrow
    each: {token_tile: [4, 8]}
    when: tokens <= token_tile and token_tile * expert_tile <= 32 and not batch_invariant
    define:
      expert_tile: next_power_of_2(cdiv(experts, 64))
      gate_blocks: cdiv(experts, expert_tile)
      warps: min(cdiv(width, 256), 16)
    launch:
      - when: not norm
        kernel: narrow.tl:gate_product
        grid: gate_blocks + cdiv(groups, 4 * warps)
        num_warps: warps
        min_blocks: 1
        args: &operands {values: {tensor: hidden}, matrix: {tensor: gate}, QUANTIZES: fp8}
      - &fused
        when: norm and not fp8
        kernel: narrow.tl:normed_product
        grid: gate_blocks + tokens
        num_warps: warps
        min_blocks: 1
        args: &front
          x: {tensor: hidden}
          residual: {tensor: residual}
          norm_weight: {tensor: norm_weight}
          residual_out: {tensor: residual_out}
          rows: {tensor: normed}
          scales: none
          matrix: {tensor: gate}
      - <<: *fused
        when: norm and fp8
        args:
          <<: *front
          rows: {tensor: codes}
          scales: {tensor: code_scales, shape: ["cdiv(width, 128)", tokens], strides: [1, "cdiv(width, 128)"]}
  - name: split
    each: {token_tile: [32, 64]}
    when: tokens <= (128 if token_tile == 32 else 512)
    define: &parts
      most_parts: 8 if batch_invariant or token_tile == 64 else 16
      part_depth: round_up(cdiv(width, most_parts), 64)
      parts: cdiv(width, part_depth)
      per_thread: gcd(experts, 4)
      sum_blocks: cdiv(tokens * experts, 256 * per_thread)
      expert_tile: 64
      stages: 4 if token_tile == 32 else 3
    workspace: &partial_logits {partial_logits: {dtype: f32, shape: [parts, tokens, experts]}}
    launch: &in_parts
      - when: norm
        kernel: ../../../lib/front.tl:prepare
        grid: tokens
        num_warps: min(cdiv(width, 256), 32)
        args: {<<: *front, EPSILON: norm_epsilon}
      - &multiply
        when: not norm
        kernel: split.tl:multiply
        grid: ["cdiv(tokens, token_tile) * cdiv(experts, expert_tile)", parts]
        num_stages: stages
        args: *operands
      - {<<: *multiply, when: norm, dependent: true, args: &normed {<<: *operands, values: {tensor: normed}}}
      - &add_parts
        when: not norm
        kernel: split.tl:add_parts
        grid: sum_blocks + min(cdiv(groups, 32), 4 * multiprocessors)
        num_warps: 8
        min_blocks: 4
        dependent: true
        args: *operands
      - {<<: *add_parts, when: norm, args: *normed}
  - name: split_128
    when: tokens <= 2048 and not batch_invariant
    define: &large {<<: *parts, token_tile: 128, most_parts: 4, stages: "3 if supports('wgmma') else 2"}
    workspace: *partial_logits
    launch: *in_parts
  - name: split_long  # The reference's code, which a call may take only as a fallback.
    define: &long {<<: *large, most_parts: 8 if batch_invariant else 2}
    workspace: *partial_logits
    launch: *in_parts

reference:
  define: *long
  workspace: *partial_logits
  launch: *in_parts
