version: 2
description: A projection at decode sizes, with the residual add, the RMS norm and the quantisation that come before it.

constants:
  width: {type: int, min: 1, max: 65536, example: 2048}
  outputs: {type: int, min: 1, max: 1048576, example: 5120}
  dtype: {values: [bf16, f16], default: bf16}
  weight_format: {values: [plain, fp8_block, fp8_channel], default: plain}
  batch_invariant: false
  chained: false
  norm: false
  epsilon: {type: float, min: 0, default: 1e-6}

arguments:
  x: {dtype: dtype, shape: [tokens, width]}
  w: {dtype: operand, shape: [outputs, width]}
  w_scales:
    - {when: weight_format == 'fp8_block', dtype: f32, shape: ["cdiv(outputs, 128)", groups]}
    - {when: weight_format == 'fp8_channel', dtype: f32, shape: [outputs, 1]}
  bias: {dtype: dtype, shape: [outputs], optional: true}
  norm_weight: {when: norm, dtype: dtype, shape: [width]}
  residual: {when: norm, dtype: dtype, shape: [tokens, width], optional: true}
  y: {role: out, dtype: dtype, shape: [tokens, outputs]}
  residual_out: {when: norm, role: out, dtype: dtype, shape: [tokens, width]}

define:
  fp8: weight_format != 'plain'
  operand: e4m3 if fp8 else dtype
  groups: cdiv(width, 128)
  scale_rows: 128 if weight_format == 'fp8_block' else 1
  whole_chunks: width * sizeof(operand) % 16 == 0
  aligned_rows: aligned(x, 16) and aligned(norm_weight, 16) and aligned(residual, 16) and aligned(residual_out, 16)
  direct: not batch_invariant and whole_chunks and aligned_rows and aligned(w, 16) and contiguous(w)
  # `few` prepares every token again for each slice of a wide matrix, and in each wave of blocks of a tall one.
  wide: width > 4096
  tall: outputs > 16384
  few_tokens: 8 if not (wide or tall) else 0 if wide and tall else 1 if norm else 4

require:
  - that: not overlaps(y, x) and not overlaps(y, residual)
    else: y overlaps an input, which other blocks still read
  - that: not overlaps(residual_out, x) and not overlaps(residual_out, residual)
    else: residual_out overlaps an input, which other blocks still read

variants:
  # Its blocks do not all start at once, so they would neither load early nor let the next kernel do so.
  - name: single
    when: direct and not fp8 and not chained and tokens == 1 and width <= 4096
    define:
      steps: cdiv(width, 256 * most_warps)
      warps: cdiv(width, 256 * steps)
      block_outputs: max(loads // next_power_of_2(steps), 1)
    launch:
      kernel: single.tl:single
      grid: cdiv(outputs, block_outputs)
      num_warps: warps
      args: &tensors
        x: {tensor: x}
        residual: {tensor: residual}
        norm_weight: {tensor: norm_weight}
        residual_out: {tensor: residual_out}
        w: {tensor: w}
        w_scales: {tensor: w_scales}
        y: {tensor: y}
    sweep: {loads: [4, 2, 8], most_warps: [8, 16]}
    constraints: [not dependent]

  - name: few
    each: {most_tokens: [1, 4, 8]}
    when: direct and 0 < tokens <= most_tokens and (most_tokens <= few_tokens or outputs % 4 != 0)
    define:
      stage_bytes: 16 * 256 * sizeof(operand) + 128
      staging_bytes: most_tokens * 600
      slices: cdiv(width, 256 * min(most_warps, target_shared_limit() // (stage_bytes + staging_bytes)))
      warps: cdiv(width, 256 * slices)
      # Whole waves of blocks, each with up to 8 tiles.
      block_outputs: round_up(cdiv(outputs, wave * cdiv(outputs, wave * 128)), 4)
      room: min(ring_kib * 1024, target_shared_limit() - warps * staging_bytes)
      stages: clamp(room // (warps * stage_bytes), 1, slices * cdiv(block_outputs, 16))
    launch:
      kernel: few.tl:few
      grid: cdiv(outputs, block_outputs)
      num_warps: warps
      args: *tensors
    sweep: {wave: [128, 108, 256], most_warps: [16, 8], ring_kib: [132, 66, 200]}

  - name: fitted
    each: {most_tokens: [128, 256]}
    when: >-
      not batch_invariant and not fp8 and supports('wgmma') and most_tokens // 2 < tokens <= most_tokens
      and whole_chunks and aligned_rows and aligned(y, 8)
    define:
      token_tiles: most_tokens // 128
      # Splitting the width doubles a tile's outputs, and so halves how often the tokens are read.
      usual_splits: 2 if outputs * most_tokens <= (2 ** 19 if width <= 8192 else 2 ** 20) else 1
      sharers: token_tiles if splits == 1 else 1
      # Whole waves of blocks.
      across: 132 // (token_tiles * splits)
      tile_outputs: round_up(cdiv(outputs, across * cdiv(outputs, across * 256)), 16 * splits)
      inbox_bytes: 4 * 128 * tile_outputs * (splits - 1) // splits
      stages: (target_shared_limit() - 4096 - inbox_bytes) // ((tile_outputs + 128) * 2 * depth)
      early: norm or dependent
    workspace:
      rows: {dtype: dtype, shape: [tokens if norm else 0, width]}
    launch:
      - &normalise
        when: norm and not fp8
        kernel: ../../lib/front.tl:prepare
        grid: tokens
        num_warps: min(cdiv(width, 256), 32)
        args: &normalised {<<: *tensors, rows: {tensor: rows}, scales: none}
      - &fitted
        when: norm
        kernel: fitted.tl:fitted
        grid: cdiv(outputs, tile_outputs) * token_tiles * splits
        cluster: splits * sharers
        num_warps: 9
        dependent: early
        args: &maps
          w: {tensor_map: w, box: [tile_outputs // sharers, depth]}
          rows: {tensor_map: rows, box: [128, depth]}
          y: {tensor: y}
      - {<<: *fitted, when: not norm, args: {<<: *maps, rows: {tensor_map: x, box: [128, depth]}}}
    sweep: {splits: [usual_splits, 1, 2], depth: [64 * usual_splits, 64, 128]}
    constraints: ["cdiv(width, depth) % splits == 0", stages >= 4]

  - name: many
    each: {most_tokens: [16, 32, 64, 128, 256]}
    when: >-
      0 < tokens <= (most_tokens if most_tokens < 256 else 2 ** 21) and whole_chunks and aligned_rows and aligned(y, 8)
    define:
      prepared: norm or fp8
      depth: 128 // sizeof(operand)
      tile_tokens: min(most_tokens, 128 if supports('wgmma') else 64)
      swapped: tile_tokens < 64
      # The usual choice is the one with the most blocks that are all resident.
      tiles: cdiv(outputs, 64) * most_tokens // tile_tokens
      usual_outputs: 64 if swapped else 32 if tiles <= 33 else 128 if tiles > 132 and supports('wgmma') else 64
      usual_splits: (4 if tiles <= 33 else 2 if tiles <= 132 else 1) if swapped else 2 if tiles <= 66 else 1
      usual_ring: 113 if swapped or (tile_tokens == 64 and tiles <= 66) else 227
      wanted_splits: 2 if batch_invariant else most_splits
      splits: gcd(min(wanted_splits, cluster_limit()), cdiv(width, depth))
      together: gcd(2 if tile_outputs < 128 else 1, cdiv(width, depth) // splits)
      step_bytes: (tile_outputs + tile_tokens) * 128 + 4 * tile_tokens
      inbox_bytes: 4 * tile_outputs * tile_tokens * (splits - 1) // splits
      # Without wgmma, the compiler passes the sums through shared memory of its own.
      other_bytes: 5120 + inbox_bytes + (0 if supports('wgmma') else 5 * tile_outputs * tile_tokens)
      stages: min((min(ring_kib * 1024, target_shared_limit()) - other_bytes) // step_bytes, 24)
      product_warps: (tile_outputs if swapped else tile_tokens) // 16 + (1 if supports('bulk_copy') else 4)
      policy: "'evict_first' if most_tokens == tile_tokens else ''"
    workspace:
      rows: {dtype: operand, shape: [tokens if prepared else 0, width]}
      scales: {dtype: f32, shape: [groups if fp8 else 0, "round_up(tokens, tile_tokens)"]}
    launch:
      - {<<: *normalise, when: fp8, args: {<<: *normalised, scales: {tensor: scales}}}
      - *normalise
      - &product
        when: fp8
        kernel: many.tl:many
        grid: ["cdiv(outputs, tile_outputs) * splits", "cdiv(tokens, tile_tokens)"]
        cluster: splits
        num_warps: product_warps
        dependent: prepared or dependent
        args: &operands
          w: {tensor_map: w, box: [tile_outputs, depth]}
          rows: {tensor_map: rows, box: [tile_tokens, depth]}
          scales: {tensor: scales}
          w_scales: {tensor: w_scales}
          y: {tensor: y}
      - {<<: *product, when: norm and not fp8, args: {<<: *operands, scales: none}}
      - <<: *product
        when: not prepared
        args: {<<: *operands, scales: none, rows: {tensor_map: x, box: [tile_tokens, depth]}}
    sweep:
      tile_outputs: [usual_outputs, 64, 32, 128]
      most_splits: [usual_splits, 1, 2, 4]
      ring_kib: [usual_ring, 113, 227]
    constraints:
      - tile_outputs >= 64 or not swapped
      # The ring also holds the tile's sums at the end.
      - stages >= 3 and stages * 128 * max(tile_outputs, tile_tokens) >= 4 * tile_tokens * (tile_outputs + 8)

reference:
  launch:
    kernel: reference.tl:reference
    grid: ["cdiv(tokens, 4)", "cdiv(outputs, 32)"]
    args:
      all_outputs: outputs
      residual: {tensor: residual}
      residual_out: {tensor: residual_out}
      w_scales: {tensor: w_scales}

examples:
  shapes: {tokens: [1, 2, 4, 8, 16, 32, 64, 128, 256]}
  shrink: {width: "min(width, 512 + width % 256)", outputs: "min(outputs, 128 + outputs % 128)"}
  rotate: [w]
  floor: {bytes: outputs * width * sizeof(operand)}
  inputs:
    w: {normal: [0, 1 if fp8 else width ** -0.5]}
    w_scales: {uniform: [0.5 * width ** -0.5, width ** -0.5]}
    norm_weight: {uniform: [0.5, 1.5]}
    residual: {normal: [0, 1]}
  cases:
    usual: {timed: true}
    bias: {shapes: {tokens: [3, 19]}, vary: [], inputs: {bias: {normal: [0, 1]}, residual: absent}}
compare:
  y: {relative: 1e-2, absolute: 0.15 if fp8 else 0.015}
  residual_out: {relative: 0}
