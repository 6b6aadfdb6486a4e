version: 1
description: moe_route, moe_align and optionally FP8 quantisation of the hidden states; one launch at decode sizes.

include: [../moe_route/op.yaml, ../moe_align/op.yaml]

constants:
  experts: {type: int, min: 1, max: 1024, example: 256}
  quantize: false
  scale_format: {values: [f32, ue8m0], default: f32}

define:
  all_experts: experts + shared_experts
  row_ids: topk + shared_experts
  hidden_groups: tokens * (width // 128) if quantize else 0
  in_reach: fits_warp and narrow and hidden_groups <= 2**30
  ordinary: in_reach and vectors and (not quantize or (aligned(hidden, 16) and aligned(hidden_fp8, 8)))

require:
  - {that: not quantize or width % 128 == 0, else: "hidden must have whole groups of 128 columns, not {width}"}

arguments:
  ids: {role: out, dtype: id_dtype, shape: [tokens, topk + shared_experts]}
  hidden: {when: quantize, dtype: bf16, shape: [tokens, width]}
  hidden_fp8: {when: quantize, role: out, dtype: e4m3, shape: [tokens, width]}
  hidden_scales: {when: quantize, role: out, dtype: f32, shape: [tokens, width // 128], strides: any}

# The axes are those of moe_route and moe_align. `aligners` is the blocks that share the alignment, in clusters of
# `together` that each route all the tokens.
variants:
  - name: fused
    each: {limit: [4, 8, 16]}
    when: ordinary and tokens <= limit and (limit <= 8 or capability < 90)
    launch: &fused_launch
      kernel: fused.tl:route_align
      grid: aligners + cdiv(hidden_groups, 2 * warps * together) * together
      num_warps: warps
      cluster: together
    define: &fused_layout
      <<: &layout
        slots: cdiv(most_buckets, 32 * per_thread) * 32 * per_thread
        per_thread: next_power_of_2(cdiv(most_buckets, 32 * warps))
      rows: 1
      rankers: 4
      warps: limit // together
      together: 1
    sweep: {aligners: ["min(4 * limit, 32)"], expect_ties: [not has_bias]}
    constraints: [warps * lane_experts <= 320]  # 256 bytes of shared memory each
  - name: clustered
    each: {limit: [32, 128]}
    when: ordinary and tokens <= limit
    launch: *fused_launch
    define: {<<: *fused_layout, warps: 8, together: 8 if limit <= 64 else 16}
    sweep: {aligners: [32, 64], expect_ties: [not has_bias]}
  - name: recount
    each: {limit: [4096, 16384]}
    when: ordinary and contiguous(ids) and id_count <= limit
    launch: &one_to_align
      - &by_thread {when: by_thread, kernel: ../moe_route/thread.tl:route, grid: "cdiv(tokens, 128)", num_warps: 4}
      - &by_warp {when: not by_thread, kernel: ../moe_route/warp.tl:route, grid: "cdiv(tokens, 4 * rows)", num_warps: 4}
      - kernel: ../moe_align/spread.tl:align
        grid: cdiv(max(cdiv(id_count, 32 * rankers), padding_blocks), parts) * parts
        num_warps: warps
        cluster: parts
      - &quantize {when: quantize, kernel: quantize.tl:quantize, grid: "cdiv(hidden_groups, 16)", num_warps: 8}
    define:
      <<: &apart
        <<: *layout
        padding_blocks: min(max(cdiv(most_buckets, warps), cdiv(capacity, 128 * warps)), most_padding_blocks)
      rows: 1
      crowded: false
      warps: 16 if limit > 4096 else 8
      rankers: 4
      parts: 1
      part_ids: 0
      batch: 16
    sweep: {expect_ties: [not has_bias]}
  - name: counted_in_clusters
    when: ordinary and contiguous(ids) and id_count <= limit
    launch: *one_to_align
    define:
      <<: *apart
      limit: 32768
      rows: batch_rows
      crowded: true
      warps: 16
      rankers: 16
      parts: 8
      part_ids: max(cdiv(id_count, parts * 32 * rankers), 1) * 32 * rankers
      batch: 8
    sweep: {expect_ties: [not has_bias]}
  - name: counted
    when: ordinary and contiguous(ids)
    workspace: &part_counts {part_counts: {dtype: u32, shape: [parts, slots]}}
    launch: &two_to_align
      - *by_thread
      - *by_warp
      - {kernel: ../moe_align/spread.tl:count, grid: parts, num_warps: warps}
      - kernel: ../moe_align/spread.tl:align_counted
        grid: max(cdiv(id_count, span), padding_blocks)
        num_warps: warps
      - *quantize
    define: &spans
      <<: *apart
      rows: prefill_rows
      crowded: true
      warps: 16
      span: max(cdiv(id_count, 32 * rankers * multiprocessors), 1) * 32 * rankers
      part_ids: max(cdiv(id_count, parts * span), 1) * span
      parts: 32 // per_thread
      batch: 8
      strided: false
    sweep: {rankers: [8, 16], expect_ties: [not has_bias]}
  - name: strided
    when: in_reach
    workspace: *part_counts
    launch: *two_to_align
    define: {<<: *spans, strided: true, rows: 1, warps: 8, rankers: 4, expect_ties: true}

reference:
  workspace:
    counts: {dtype: i32, shape: [most_buckets]}
    starts: {dtype: i32, shape: [most_buckets]}
  launch:
    - {kernel: ../moe_route/reference.tl:route, grid: tokens, num_warps: "cdiv(next_power_of_2(experts), 256)"}
    - {kernel: ../moe_align/reference.tl:count, grid: 1, num_warps: 8}
    - {kernel: ../moe_align/reference.tl:gather, grid: most_buckets, num_warps: 4}
    - {when: quantize, kernel: quantize.tl:reference, grid: tokens, num_warps: 1}

examples:
  shapes: {tokens: [1, 32, 128, 1024, 4096, 16384]}
  let: {vocab: 1000, ranks: 1, block: 64, width: 3072, map_size: experts + shared_experts}
  inputs:
    logits: {normal: [0, 1]}
    bias: {normal: [0, 0.1]}
    token_ids: {integers: [0, vocab]}
    table: {distinct: [0, experts]}
    image_bias: {normal: [0, 0.1]}
    first_image_id: 100
    last_image_id: 400
    rank_tokens: tokens - tokens // 8
  floor: empty
  cases:
    normal: {timed: true}
    ties: {shapes: {tokens: [3, 21]}, let: {block: 5, width: 256}, inputs: {logits: {integers: [-2, 2]}, bias: 0}}
    broken:
      shapes: {tokens: [3, 21]}
      let: {block: 16, width: 128}
      inputs:
        logits:
          normal: [0, 1]
          sprinkle: {values: [nan, inf, -inf], share: 0.05}
          sprinkle_rows: {values: [nan], share: 0.2}
        hidden:
          normal: [0, 100]
          sprinkle: {values: [nan, inf], share: 0.002}
          sprinkle_rows: {values: [0], share: 0.2}
        table: {integers: [-2, experts + 2]}
        is_padding: {integers: [0, 2]}
        expert_map: {integers: [-2, experts]}

compare: bits
