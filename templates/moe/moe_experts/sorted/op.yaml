version: 2
description: The part of moe_experts and moe_layer that follows moe_align.

include: [{file: ../../../moe/experts.yaml, names: all}]

constants:
  held: {type: int, min: 1}
  slots: {type: int, min: 1}
  block: {values: [8, 16, 32, 64, 128]}
  tall: false
  height: {values: [64, 128], derive: 128 if tall else 64}
  decodes: {type: bool, derive: "weight_format in ('mxfp4', 'int4')"}
  # For each product: the thread blocks on a multiprocessor, their groups of four warps that multiply, the strips of
  # each group, the most slabs in a stage, and the warps that copy. Decoding needs more warps than the other formats.
  up_residents: {type: int, derive: 1 if not decodes or block > 16 else 4 if block == 8 and width < 4096 else 2}
  up_consumers:
    type: int
    derive: >-
      1 if block <= (16 if decodes else 32) else
      3 if decodes and block >= 64 and round_up(2 * intermediate, 192) <= round_up(2 * intermediate, 256) else 2
  up_strips: {type: int, derive: 2 if block >= (16 if decodes else 128) and up_consumers < 3 else 1}
  # A stage's decoding is unrolled in each group. With more slabs it outgrows the instruction cache.
  up_slabs: {type: int, derive: 2 if decodes and block >= 32 else 4}
  up_producer: {type: int, derive: 4 // up_residents}
  down_residents: {type: int, derive: 1 if not decodes or block > 32 else 4 if block == 8 else 2}
  down_consumers:
    type: int
    derive: >-
      1 if decodes and block <= 16 else
      3 if decodes and block >= 64 and round_up(width, 192) <= round_up(width, 256) else 2
  down_strips:
    type: int
    derive: >-
      (1 if block in (8, 32) or down_consumers == 3 else 2) if decodes else
      2 if block == 128 or (block <= 32 and weight_format != 'plain' and intermediate <= 256) else 1
  down_slabs: {type: int, derive: 3}
  down_producer: {type: int, derive: 4 // down_residents}
  by_warps: {type: bool, derive: block <= 16 and not batch_invariant}  # Decoded weights go to mma.sync, not wgmma.
  balanced: {type: bool, derive: block < 128}
  read_once: {type: bool, derive: block < 128}  # Most experts have one block, so L2 need not keep their weights.

define:
  policy: "'evict_first' if read_once else ''"
  # The tensor maps move 4-bit weights as words.
  map_dtype: u32 if four_bit else stored_dtype
  map_columns: 8 if four_bit else 1
  map_elements: map_columns // per_element
  w13_row: w13_stride1 // map_elements
  w2_row: w2_stride1 // map_elements

require:
  - that: wide_access and (not fp8 or aligned(codes, 16)) and pairs < 2**26
    else: "the caller's guard must see to the alignment and the size"

arguments:
  codes: {when: fp8, dtype: e4m3, shape: [tokens, width], strides: contiguous}
  code_scales: {when: fp8, dtype: f32, shape: [tokens, "cdiv(width, 128)"], strides: contiguous}
  expert_ids: {dtype: i32, shape: [blocks]}
  tickets: {role: in_place, dtype: i32, shape: [2]}  # Zeros.
  sorted_ids: {dtype: i32, shape: [blocks * block]}

reference:
  define:
    # The rest is for headers, barriers and the blocks of the next launch. Each further resident costs 1 KiB.
    budget: target_shared_limit() - 5 * 1024
    shares: block // 64 if height > 64 else 1
    up_rows: height * up_consumers // shares * up_strips
    down_rows: height * down_consumers // shares * down_strips
    # A slab of a stage has 128 bytes for each row and each pair, and with FP8 a scale for each. With 4 bits a row has
    # 64 and a pair 256.
    row_bytes: 64 if four_bit else 128
    pair_bytes: 256 if four_bit else 128
    up_bytes: row_bytes * up_rows + pair_bytes * block + (4 * (8 + block) if fp8 else 0)
    down_bytes: row_bytes * down_rows + pair_bytes * block + (4 * (8 + block) if fp8 else 0)
    # Results change their layout in shared memory, and before sm_89 FP8 inputs are widened there.
    widened: 256 if fp8 and not supports('fp8_conversion') else 0
    up_scratch: up_consumers * block // shares * height // 64 * max(widened, 64 if gated else 128)
    down_scratch: down_consumers * block // shares * height // 64 * max(widened, 128)
    up_room: budget // up_residents - 1024 - up_scratch
    down_room: budget // down_residents - 1024 - down_scratch
    up_steps: cdiv(cdiv(width, slab), clamp(up_room // (3 * up_bytes), 1, up_slabs))
    down_steps: cdiv(cdiv(intermediate, slab), clamp(down_room // (3 * down_bytes), 1, down_slabs))
    up_depth: cdiv(cdiv(width, slab), up_steps)
    down_depth: cdiv(cdiv(intermediate, slab), down_steps)
    # A row's window of scales in a stage, as in decoded.tl. It has a word more where scales can start within one.
    slab_scales: slab // group_size * (1 if weight_format == 'mxfp4' else 2)
    up_slack: 4 if gcd(width * slab_scales // slab, slab_scales) % 4 else 0
    down_slack: 4 if gcd(intermediate * slab_scales // slab, slab_scales) % 4 else 0
    up_windows: up_rows * next_power_of_2(up_depth * slab_scales + up_slack) if four_bit else 0
    down_windows: down_rows * next_power_of_2(down_depth * slab_scales + down_slack) if four_bit else 0
  workspace:
    reordered: {dtype: dtype, shape: [tokens if four_bit else 0, width]}
    activations: {dtype: dtype, shape: [pairs, intermediate]}
    activation_codes: {dtype: e4m3, shape: [pairs if fp8 else 0, intermediate]}
    activation_scales: {dtype: f32, shape: [pairs if fp8 else 0, "cdiv(intermediate, 128)"]}
    results: {dtype: dtype, shape: [pairs, width]}
  launch:
    - when: four_bit
      kernel: decoded.tl:reorder_tokens
      grid: min(cdiv(tokens * width, 32 * 128), 8 * multiprocessors)
      dependent: true
      args: {values: {tensor: hidden}}
    - &up
      when: not four_bit
      kernel: products.tl:up
      grid: min(blocks * cdiv(w13_rows, up_rows), up_residents * multiprocessors)
      min_blocks: up_residents if decodes else 0
      num_warps: 4 * up_consumers + up_producer
      dependent: true
      args: &up_arguments
        # The axes are the expert, a run of 8 rows with its partners, those two halves, the row and the column.
        matrix:
          tensor_map: w13
          dtype: map_dtype
          shape: [held, w13_rows // 16, 2, 8, width // map_columns]
          strides: [w13_stride0 // map_elements, run_step * w13_row, half_step * w13_row, row_step * w13_row, 1]
          box: [1, height // 16, 2, 8, slab // map_columns]
        scales: {tensor: w13_scales}
        bias: {tensor: w13_bias}
        tokens_given: {tensor: hidden}
        token_codes: {tensor: codes}
        input_scales: code_scales
        route_weights: {tensor: weights}
        STRIPS: up_strips
        SLABS: up_depth
        STAGES: min(up_room // (up_depth * up_bytes + up_windows), 16)
    - {<<: *up, when: four_bit, args: {<<: *up_arguments, tokens_given: {tensor: reordered}}}
    - when: fp8
      kernel: ../quantize.tl:between_products
      grid: min(cdiv(pairs * cdiv(intermediate, 128), 32), 8 * multiprocessors)
      num_warps: 8
      dependent: true
      args:
        values: {tensor: activations}
        codes: activation_codes
        scales: activation_scales
        routes: {tensor: ids}
        id_map: expert_map
    - kernel: products.tl:down
      grid: min(blocks * cdiv(width, down_rows), down_residents * multiprocessors)
      min_blocks: down_residents if decodes else 0
      num_warps: 4 * down_consumers + down_producer
      dependent: true
      args:
        matrix:
          tensor_map: w2
          dtype: map_dtype
          shape: [held, width // 16, 2, 8, intermediate // map_columns]
          strides: [w2_stride0 // map_elements, 16 * w2_row, 8 * w2_row, w2_row, 1]
          box: [1, height // 16, 2, 8, slab // map_columns]
        scales: {tensor: w2_scales}
        bias: {tensor: w2_bias}
        activations: {tensor: activations}
        activation_codes: {tensor: activation_codes}
        input_scales: activation_scales
        STRIPS: down_strips
        SLABS: down_depth
        STAGES: min(down_room // (down_depth * down_bytes + down_windows), 16)
    - kernel: combine.tl:combine
      grid: [tokens, "cdiv(width, 1024)"]
      min_blocks: 8
      dependent: true
      args: {routes: {tensor: ids}, route_weights: {tensor: weights}, id_map: expert_map}
