version: 1
description: Sorts the (token, expert) pairs by expert, stably, and pads each expert's run to whole blocks.

constants:
  experts: {type: int, min: 1, max: 8191, example: 256}
  convention: {values: [sglang, vllm], default: sglang}
  id_dtype: {values: [i32, i64], default: i32}

define:
  all_experts: experts
  row_ids: topk
  # SGLang gives id -1 a bucket of its own.
  extra_bucket: 1 if convention == 'sglang' else 0
  most_buckets: all_experts + extra_bucket
  lowest_id: 0 if convention == 'vllm' or ignore_invalid else -1
  id_count: tokens * row_ids
  worst_case: id_count + min(id_count, num_experts + extra_bucket) * (block - 1)
  label_count: cdiv(capacity, block)
  # The fast variants compute in 32 bits, and divide by multiplying.
  narrow: id_count <= 2**30 and capacity < 2**31
  short_block: min(block, 2**31 - 1)
  block_inverse: (2**32 - 1) // short_block
  # spread.tl keeps 8 bytes of shared memory for each bucket, and one more for each warp that ranks. Every GPU of
  # capability 8.x has 99 KiB.
  shared_budget: 99000
  # About as many as run at once, also in clusters, which leave some multiprocessors idle.
  most_padding_blocks: cdiv(multiprocessors * 5, 6)

require:
  - {that: block >= 1, else: "block must be positive, not {block}"}
  - that: num_experts >= 1 and num_experts <= all_experts
    else: "num_experts must be 1 to {all_experts}, not {num_experts}"
  - that: id_count == 0 or (block < 2**31 and id_count < 2**31 and worst_case < 2**31)
    else: "{id_count} ids in blocks of {block} may take 2^31 places or more, which int32 cannot index"
  - that: convention == 'sglang' or not present(expert_map) or map_size >= num_experts
    else: "expert_map needs an entry for each of the {num_experts} experts"

arguments:
  ids: {dtype: id_dtype, shape: [tokens, topk]}
  block: {scalar: i64}
  num_experts: {scalar: i32, default: all_experts}
  expert_map: {when: convention == 'vllm', dtype: i32, shape: [map_size], optional: true}
  ignore_invalid: {scalar: bool, default: false}
  sorted_ids: {role: out, dtype: i32, shape: [capacity]}
  expert_ids: {role: out, dtype: i32, shape: ["cdiv(capacity, block)"]}
  padded_count: {role: out, dtype: i32, shape: [1]}

dimensions:
  capacity: {default: worst_case, min: worst_case}

# `rankers` is the warps of a block that place ids, `per_thread` the buckets that a thread scans, and `parts` the
# pieces in which the ids are counted. A block has one warp for each bucket that it pads, while the GPU has room.
variants:
  - name: tiny
    when: id_count <= limit and limit <= block <= 1024 and 1 <= label_count <= 32 and contiguous(ids)
    launch: {kernel: tiny.tl:align, grid: [label_count, "cdiv(block, 64)"], num_warps: 2}
    define: {limit: 4}
  - name: few
    each: {limit: [32, 64]}
    when: narrow and contiguous(ids) and id_count <= limit
    launch:
      kernel: few.tl:align
      grid: max(min(cdiv(label_count, warps), 4 * multiprocessors), 1)
      num_warps: warps
    sweep: {warps: [4, 2]}
  - name: recount
    each: {limit: [1024, 4096, 16384]}
    when: narrow and contiguous(ids) and id_count <= limit
    launch: &one_launch
      kernel: spread.tl:align
      grid: cdiv(max(cdiv(id_count, 32 * rankers), padding_blocks), parts) * parts
      num_warps: warps
      cluster: parts
    define:
      <<: &layout
        slots: cdiv(most_buckets, 32 * per_thread) * 32 * per_thread
        per_thread: next_power_of_2(cdiv(most_buckets, 32 * warps))
        padding_blocks: min(max(cdiv(most_buckets, warps), cdiv(capacity, 128 * warps)), most_padding_blocks)
      parts: 1
      part_ids: 0
      batch: min(cdiv(limit, 32 * warps), 16)
    sweep: {warps: [32 if most_buckets > 2048 else 16 if limit > 4096 else 8, 8, 16], rankers: [4]}
    constraints: &fits [rankers <= warps, slots * (8 + rankers) <= shared_budget, per_thread <= 16]
  - name: clustered
    when: narrow and contiguous(ids) and id_count <= limit and most_buckets <= 2048
    launch: *one_launch
    define:
      <<: *layout
      limit: 32768
      part_ids: max(cdiv(id_count, parts * 32 * rankers), 1) * 32 * rankers
      batch: min(cdiv(limit, parts * 32 * warps), 16)
    sweep: {warps: [16, 8], rankers: [16, 8], parts: [8]}
    constraints: *fits
  - name: counted
    when: narrow and contiguous(ids)
    workspace: &part_counts {part_counts: {dtype: u32, shape: [parts, slots]}}
    launch: &two_launches
      - {kernel: spread.tl:count, grid: parts, num_warps: warps}
      - {kernel: spread.tl:align_counted, grid: "max(cdiv(id_count, span), padding_blocks)", num_warps: warps}
    define: &spans
      <<: *layout
      span: max(cdiv(id_count, 32 * rankers * multiprocessors), 1) * 32 * rankers
      part_ids: max(cdiv(id_count, parts * span), 1) * span
      parts: max(32 // per_thread, 4)
      batch: 4 if warps > 16 else 8
      strided: false
    sweep: {warps: [32 if most_buckets > 2048 else 16], rankers: [8, 16, 4]}
    constraints: *fits
  - name: strided
    when: narrow
    workspace: *part_counts
    launch: *two_launches
    define: {<<: *spans, strided: true, warps: 32 if most_buckets > 2048 else 8, rankers: 4}

reference:
  workspace:
    counts: {dtype: i32, shape: [most_buckets]}
    starts: {dtype: i32, shape: [most_buckets]}
  launch:
    - {kernel: reference.tl:count, grid: 1, num_warps: 8}
    - {kernel: reference.tl:gather, grid: most_buckets, num_warps: 4}

examples:
  shapes: {tokens: [1, 32, 128, 1024, 4096, 16384], topk: [8]}
  vary: [tokens]
  let: {block: 64, map_size: experts}
  inputs:
    ids: {distinct: [0, experts]}
  floor: empty
  cases:
    balanced: {timed: true}
    one_expert: {inputs: {ids: experts - 1}}
    invalid: {shapes: {tokens: [1, 3, 67], topk: [3]}, let: {block: 5}, inputs: {ids: {integers: [-3, experts + 2]}}}
    ignored:
      shapes: [{tokens: 2, topk: 2}, {tokens: 3, topk: 6}, {tokens: 67, topk: 6}]
      let: {block: 16, num_experts: "cdiv(experts, 2)"}
      inputs: {ids: {integers: [-3, experts]}, expert_map: {integers: [-2, experts]}, ignore_invalid: true}
    relabelled:
      when: convention == 'vllm'
      shapes: {tokens: [3, 67], topk: [8]}
      let: {block: 1}
      inputs: {expert_map: {integers: [-2, experts + 1]}}

compare: bits
