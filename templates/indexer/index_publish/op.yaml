version: 2
description: Picks each row's candidate blocks from its dense scores.
include: [{file: ../../indexer/constants.yaml, names: all}, {file: ../../indexer/addressing.yaml, names: all}]
tuning_ignores: [cache_format, scale_format, rounding]  # It reads no keys.

arguments:
  scores: {dtype: f32, shape: [rows, capacity]}
  lengths: {dtype: i32, shape: [rows]}
  blocks: {role: out, dtype: i32, shape: [rows, candidates]}
  # Only the table's width counts: it clamps the lengths as it does in the scorer.
  requests: {dtype: i32, shape: [rows], optional: true}
  page_table: {dtype: i32, shape: [num_requests, table_pages], optional: true}
  slot_table: {dtype: i32, shape: [num_requests, table_slots], optional: true}
  ratio: {scalar: i32, default: 1}
define:
  paged: true  # A table may come whatever format the keys were scored from.
  most: min(capacity, table_keys) if present(requests) else capacity
require:
  - {that: capacity <= max_keys, else: "scores has {capacity} columns, more than 2^30"}

variants:
  - name: every_block
    when: capacity <= candidates * block_size
    launch: {kernel: publish.tl:publish_all, grid: rows, num_warps: 16}
  - name: best_blocks
    each: {alignment: [16, 4]}
    when: aligned(scores, alignment) and candidates > 1 and block_size <= 32
    define: {maxima_stride: "4 * cdiv(capacity, 4 * block_size)", items: 512 // warps}
    workspace:
      maxima: {dtype: f32, shape: [rows, maxima_stride]}
    launch:
      - kernel: ../../indexer/maxima.tl:find_maxima
        grid: [rows, "min(cdiv(waves * 8 * multiprocessors, max(rows, 1)), cdiv(maxima_stride, 256))"]
        num_warps: 8
        args: {short: candidates * block_size, group: block_size}
      - {kernel: publish.tl:publish_best, grid: rows, num_warps: warps, min_blocks: "1 if warps == 32 else 2"}
    sweep: {warps: [16, 32], waves: [4, 1]}

reference:
  launch: {kernel: publish.tl:publish_plainly, grid: rows, num_warps: 8}

examples:
  shapes: {rows: [8, 48, 256], capacity: [131072]}
  inputs:
    scores: {normal: [0, 1], round_to: bf16}
    lengths: capacity
  floor: {bytes: 4 * rows * (capacity + candidates)}
  cases:
    long: {timed: true}
    ragged:
      shapes: {rows: [3], capacity: [candidates * block_size + 3001]}
      vary: [rows]
      inputs:
        scores: {normal: [0, 1], sprinkle: {values: [nan, inf, -inf, 0, -0.0], share: 0.3}}
        lengths: {choice: [-1, 65, capacity - 2, capacity - 1500, capacity + 5]}
    ties:
      shapes: {rows: [2], capacity: [candidates * block_size + 3000]}
      vary: [capacity]
      inputs: {scores: {choice: [-1, 0, -0.0]}}

compare: bits
