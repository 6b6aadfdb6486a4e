version: 2
description: moe_route, moe_align and optionally FP8 quantisation of the hidden states; one launch at decode sizes.

include: [{file: ../moe_route/op.yaml, names: all}, {file: ../moe_align/op.yaml, names: all}]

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
    when: ordinary and tokens <= limit and (limit <= 8 or not supports('clusters'))
    launch: &fused_launch
      kernel: fused.tl:route_align
      grid: aligners + cdiv(hidden_groups, 2 * warps * together) * together
      num_warps: warps
      cluster: together
    define: &fused_layout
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
  # Larger batches call the two operators. Each call is pinned to the variant that suits a step of this chain.
  - name: recount
    each: {limit: [4096, 16384]}
    when: ordinary and contiguous(ids) and id_count <= limit
    launch:
      - &route_by_thread {call: moe_route, when: by_thread, variant: few_experts}
      - &route_by_warp
        call: moe_route
        when: not by_thread
        variant: prefill
        settings: {rows: rows, expect_ties: expect_ties, crowded: crowded}
      - <<: &align {call: moe_align, with: {experts: all_experts}}
        variant: "'recount_4096' if limit == 4096 else 'recount_16384'"
      - &quantize {when: quantize, kernel: quantize.tl:quantize, grid: "cdiv(hidden_groups, 16)", num_warps: 8}
    define: {rows: 1, crowded: false}
    sweep: {expect_ties: [not has_bias]}
  - name: counted_in_clusters
    when: ordinary and contiguous(ids) and id_count <= 32768
    launch: [*route_by_thread, *route_by_warp, {<<: *align, variant: clustered}, *quantize]
    define: {rows: batch_rows, crowded: true}
    sweep: {expect_ties: [not has_bias]}
  - name: counted
    when: ordinary and contiguous(ids)
    launch: [*route_by_thread, *route_by_warp, {<<: *align, variant: counted, settings: {rankers: rankers}}, *quantize]
    define: {rows: prefill_rows, crowded: true}
    sweep: {rankers: [8, 16], expect_ties: [not has_bias]}
  - name: strided
    when: in_reach
    launch:
      - *route_by_thread
      - {call: moe_route, when: not by_thread, variant: unaligned, settings: {crowded: true}}
      - {<<: *align, variant: strided}
      - *quantize

reference:
  launch:
    - {call: moe_route, variant: reference}
    - {<<: *align, variant: reference}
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
