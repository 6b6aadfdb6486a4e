version: 2
description: Scores each row's query against the keys of its candidate blocks.
include: [{file: ../../indexer/scoring.yaml, names: all}]
former_axes: [warps, depth, streaming]

arguments:
  blocks: {dtype: i32, shape: [rows, listed]}
  ratio: {when: paged, scalar: i32, default: 1}
  scores: {role: out, dtype: f32, shape: [rows, listed * block_size]}
define:
  width: listed * block_size
  plain_grid: clamp(cdiv(32 * multiprocessors, max(rows, 1)), 1, cdiv(width, 128))
require:
  - {that: listed <= candidates, else: "blocks has {listed} columns, but the kernel was built for at most {candidates}"}

variants:
  - name: few_rows # Shorter steps let the first keys be scored while the others are on their way.
    when: tensor_cores and has_own_table and cache_format == 'fp4' and supports('wgmma') and rows <= 16
    define:
      <<: &shares
        step_keys: 16 * consumers * tiles
        run: 1 if table == 'slots' else gcd(block_size, page_run)
        occupancy: (16 if supports('wgmma') else 12) // consumers
        resident: occupancy * multiprocessors
        # One wave of blocks if that nearly fills the GPU, and otherwise several.
        wanted: resident // rows if 0 < 8 * rows <= resident else cdiv(3 * resident, max(rows, 1))
        splits: min(cdiv(width, 64 * consumers), wanted)
      table: "'pages'"
    launch: &score
      kernel: candidates.tl:score
      grid: [rows, splits]
      num_warps: consumers + consumers // 4
      min_blocks: occupancy
      args: {q: {tensor: q}, weights: {tensor: weights}, blocks: {tensor: blocks}}
    sweep: {consumers: [4, 8], tiles: [1], stages: [4, 2]}
  - name: tensor_cores
    each: {table: ["'pages'", "'slots'"]}
    when: tensor_cores and has_own_table
    define: *shares
    launch: *score
    sweep: {consumers: [4, 8], tiles: [2 if paged else 1, 4 if paged else 1], stages: [2, 4]}
    constraints: [stages * step_keys * key_bytes * occupancy <= 192 * 1024]

reference:
  launch:
    kernel: ../../indexer/plain_score.tl:score
    grid: [rows, plain_grid if width else 0]
    args: {blocks_stride: blocks_stride0, fill_tail: true, expected: none, mismatches: none}

examples:
  shapes:
    - {rows: 8, num_requests: 8}
    - {rows: 48, num_requests: 8}
    - {rows: 64, num_requests: 64}
    - {rows: 1024, num_requests: 1}
  let:
    context: 131072
    listed: candidates
    table_pages: cdiv(context, page_size)
    pages: num_requests * table_pages
    stored: context
    least_exponent: 124
    exponents: 4
  vary: [rows]
  rotate: {cache: rows < 1024}
  floor: {bytes: rows * listed * block_size * (key_bytes + scale_bytes + 4)}
  inputs:
    cache: {normal: [0, 0 if paged else 1]}
    requests: {formula: index * num_requests // rows}
    page_table: {permutation: [0, pages]}
    lengths: context
    blocks: {distinct: [0, context // block_size]}
  prepare: [{kernel: ../../indexer/examples.tl:fill_cache, grid: "size(cache, 0)", when: paged}]
  cases:
    long: {timed: true}
    ragged:
      shapes: {rows: [3], num_requests: [2]}
      let: &small {context: 700, listed: "min(candidates, 75)", least_exponent: 120, exponents: 14}
      inputs: &ragged
        lengths: {integers: [-50, context + 200]}
        blocks: {distinct: [-9, context // block_size + 9]}
        requests: {integers: [0, num_requests]}
        page_table: {integers: [-1, pages + 1]}
    slots:
      when: paged
      shapes: {rows: [3], num_requests: [2]}
      let: {<<: *small, table_slots: 2 * context - 1}
      vary: []
      inputs: {<<: *ragged, page_table: absent, ratio: 2, slot_table: {integers: [-50, 2 * pages * page_size + 50]}}

compare:
  kernel: ../../indexer/plain_score.tl:score
  grid: [rows, plain_grid if width else 0]
  args: {blocks_stride: blocks_stride0, fill_tail: true, expected: expected_scores}
