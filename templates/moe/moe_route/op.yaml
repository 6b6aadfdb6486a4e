version: 1
description: Scores each token's experts, and writes the best of them with their weights.

constants:
  experts: {type: int, min: 1, max: 1024, example: 256}
  topk: {type: int, min: 1, max: 32, example: 8}
  scoring: {values: [softmax, sigmoid, sqrt_softplus], example: sigmoid}
  has_bias: false
  groups: {default: 1, min: 1, max: 1024}
  topk_groups: {default: 1, min: 1, max: 1024}
  renormalize: true
  epsilon: {type: float, default: 0, min: 0, max: 1e30}
  shared_experts: {default: 0, min: 0, max: 64}
  hash: false
  has_image_bias: false
  data_parallel: false
  pack: false
  dtype: {values: [f32, bf16, f16], default: f32}
  bias_dtype: {values: [f32, bf16, f16], default: f32}
  id_dtype: {values: [i32, i64], default: i32}

define:
  # Groups of one expert are no groups, and nor are those that are all kept.
  grouped: groups < experts and topk_groups < groups
  ranked_groups: groups if grouped else 1
  kept_groups: topk_groups if grouped else 1
  group_experts: experts // ranked_groups
  # How warp.tl spreads a row over a warp. `most_rows` is what its lanes and their registers can take at once.
  group_lanes: max(32 // next_power_of_2(ranked_groups), 1)
  lane_experts: cdiv(group_experts, group_lanes)
  held_experts: 1 if hash and scoring != 'softmax' else lane_experts
  most_rows: min(32 // next_power_of_2(topk), max(32 // held_experts, 1))
  batch_rows: min(2 if held_experts <= 4 else 1, most_rows)
  prefill_rows: min(4 if held_experts <= 4 else 2, most_rows)
  fits_warp: ranked_groups <= 32 and lane_experts <= 32 and tokens <= 2**30
  vectors: aligned(logits, 16) and (not has_bias or hash or aligned(bias, 16)) and short_strides
    and (not has_image_bias or aligned(image_bias, 16))
  rank_rows: tokens // max(ranks, 1) if data_parallel else 0
  short_strides: logits_stride0 >= 0 and logits_stride0 < 2**28
  # In thread.tl a token waits for experts * topk comparisons in a row, which only a large enough batch repays.
  by_thread: fits_thread and (experts * topk)**2 // 2 <= tokens <= 2**30 and vectors and whole_pieces
  fits_thread: experts <= 16 and topk <= 4 and not grouped and not hash
  whole_pieces: aligned(weights, piece_bytes) and aligned(ids, piece_bytes)
  piece_bytes: gcd(4 * (topk + shared_experts), 16)

require:
  - {that: experts % groups == 0, else: "{experts} experts do not form {groups} equal groups"}
  - {that: topk_groups <= groups, else: "topk_groups is {topk_groups}, but there are only {groups} groups"}
  - that: hash or topk <= kept_groups * group_experts
    else: "topk is {topk}, but only {kept_groups * group_experts} experts can be chosen"
  - {that: not has_image_bias or (has_bias and not hash), else: "has_image_bias needs has_bias, and no hash"}
  - that: not data_parallel or (ranks > 0 and tokens % max(ranks, 1) == 0)
    else: "{tokens} rows do not form {ranks} equal parts, one for each entry of rank_tokens"

arguments:
  logits: {dtype: dtype, shape: [tokens, experts]}
  bias: {when: has_bias, optional: hash, dtype: bias_dtype, shape: [experts]}
  scale: {scalar: f32, default: 1}
  shared_weight: {scalar: f32, default: 1}
  valid_tokens: {dtype: i32, shape: [1], optional: true}
  is_padding: {dtype: bool, shape: [tokens], optional: true}
  token_ids: {when: hash or has_image_bias, dtype: [i32, i64], shape: [tokens]}
  table: {when: hash, dtype: [i32, i64], shape: [vocab, topk]}
  image_bias: {when: has_image_bias, dtype: bias_dtype, shape: [experts]}
  first_image_id: {when: has_image_bias, scalar: i64}
  last_image_id: {when: has_image_bias, scalar: i64}
  rank_tokens: {when: data_parallel, dtype: [i32, i64], shape: [ranks]}
  weights: {role: out, dtype: f32, shape: [tokens, topk + shared_experts]}
  ids: {role: out, dtype: id_dtype, shape: [tokens, topk + shared_experts]}
  packed: {when: pack, role: out, dtype: i32, shape: [tokens, topk + shared_experts]}

# `rows` is the tokens that a warp takes. `expect_ties` pays a little on every row to spare a second pass over those
# whose best keys tie. Without a bias that is most rows, if the logits were rounded to 16 bits on their way.
# `crowded` says that warps queue for the GPU's integer unit, so fewer such instructions beat a shorter wait.
variants:
  - name: few_experts
    when: by_thread
    launch: {kernel: thread.tl:route, grid: "cdiv(tokens, 32 * warps)", num_warps: warps}
    sweep: {warps: [4, 2]}
  - name: decode
    when: fits_warp and vectors and tokens <= 1024
    launch: &warp_launch {kernel: warp.tl:route, grid: "cdiv(tokens, warps * rows)", num_warps: warps}
    define: {rows: 1, crowded: false}
    sweep: {warps: [4, 2], expect_ties: [not has_bias]}
  - name: batch
    when: fits_warp and vectors and tokens <= 6144
    launch: *warp_launch
    define: {crowded: true}
    sweep: {warps: [4, 2], rows: [batch_rows, 1, 2, 4], expect_ties: [not has_bias]}
    constraints: [rows <= most_rows]
  - name: prefill
    when: fits_warp and vectors
    launch: *warp_launch
    sweep: {warps: [4], rows: [prefill_rows, 2, 4, 8], expect_ties: [not has_bias], crowded: [true, false]}
    constraints: [rows <= most_rows]
  - name: unaligned
    when: fits_warp
    launch: *warp_launch
    define: {warps: 4, rows: 1, expect_ties: true, crowded: false}

reference:
  launch: {kernel: reference.tl:route, grid: tokens, num_warps: "cdiv(next_power_of_2(experts), 256)"}

examples:
  shapes: {tokens: [1, 32, 128, 1024, 4096, 16384]}
  let: {vocab: 1000, ranks: 1}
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
    rounded:
      shapes: &awkward {tokens: ["37 + ((experts * topk)**2 // 2 if experts <= 16 and topk <= 4 else 0)"]}
      inputs: {logits: {normal: [0, 1], round_to: bf16}, bias: 0, scale: 2.5}
    ties: {shapes: *awkward, inputs: {logits: {integers: [-2, 2]}, bias: {integers: [-3, -1]}}}
    extreme:
      shapes: *awkward
      inputs: {logits: {normal: [-40, 30]}, bias: {normal: [12, 0.01]}, shared_weight: 0.5}
    broken:
      shapes: *awkward
      inputs:
        logits:
          normal: [0, 1]
          sprinkle: {values: [nan, inf, -inf], share: 0.05}
          sprinkle_rows: {values: [nan, inf, -inf], share: 0.3}
        token_ids: {integers: [-100, vocab + 100]}
        table: {integers: [-2, experts + 2]}
    any_bits: {shapes: *awkward, inputs: {logits: {bits: random}, bias: {bits: random}}}
    padded: {shapes: *awkward, inputs: {valid_tokens: tokens // 2, is_padding: {integers: [0, 2]}}}

compare: bits
