version: 2
description: Scores each row's query against every key of its context.
include: [{file: ../../indexer/scoring.yaml, names: all}]
former_axes: [warpgroups, kept_scores, burst, staged, warps, depth, pairs]

constants:
  fill_tail: true
arguments:
  capacity: {scalar: i64}
  ratio: {when: paged, scalar: i32, default: 1}
  scores: {role: out, dtype: f32, shape: [rows, capacity]}
define:
  plain_grid: clamp(cdiv(32 * multiprocessors, max(rows, 1)), 1, cdiv(max(capacity, 1), 128))
require:
  - {that: 0 <= capacity <= max_keys, else: "capacity is {capacity}, outside 0 to 2^30"}

variants:
  - name: whole_pages
    each: {size: ["'few'", "'many'"]}
    when: >-
      fits and supports('wgmma') and page_run == 64 and has_own_table
      and (size == 'many' or fp8 and (rows <= 8 or rows <= 32 and capacity <= 16384))
    define:
      <<: &shares
        # The limits keep the schedule's costs in 32 bits, and the slabs within a grid.
        fits: tensor_cores and capacity <= 2**20 * min(step_keys, 256) and rows <= 2**22
        step_keys: 16 * consumers * tiles
        occupancy: 4 if consumers == 4 else 1
        warps: consumers + (4 if trades else producers)
        consumer_registers: 104 if trades else 0
        producer_registers: 64 if trades else 0
        # The rest of shared memory is the ring, the schedule's five words a thread, and alignment.
        query_bytes: >-
          target_shared_limit() // occupancy - stages * step_keys * ((key_bytes + 4) * run + 20) // run
          - 640 * warps - 3584
        row_bytes: next_power_of_2(heads) * (head_dim * (sizeof(q) if supports('fp8_mma') else 2) + 4)
        product_rows: 2 if heads <= 32 and (tiles == 1 or not fp8) and supports('wgmma') else 1
        group: round_down(clamp(query_bytes // row_bytes, product_rows, max(team_rows, product_rows)), product_rows)
        slab_rows: min(round_up(cdiv(rows, cdiv(max(rows, 1), warps * round_down(32, group))), group), rows)
        slabs: cdiv(rows, max(slab_rows, 1))
        workers: min(max(occupancy * multiprocessors // max(slabs, 1), 8), slab_rows * (cdiv(capacity, step_keys) + 1))
        row_blocks: workers // max(slab_rows, 1)
      table: "'pages'"
      run: 64
      producers: 1
      trades: consumers == 16
      key_size: 16 if cache_format == 'fp4' else 128 # In the tensor map's elements.
    launch:
      - &score
        kernel: dense.tl:score
        grid: [workers, slabs]
        num_warps: warps
        min_blocks: occupancy
        args:
          <<: &tensors {q: {tensor: q}, weights: {tensor: weights}, scores: {tensor: scores}}
          key_map:
            tensor_map: cache
            dtype: u32 if cache_format == 'fp4' else e4m3 if fp8 else bf16
            shape: ["size(cache, 0) if paged else 1", page_size if paged else slot_count, key_size]
            strides: [cache_stride * key_size // key_bytes, "key_size if paged else stride(cache, 0)", 1]
            box: [1, 64, key_size]
      - &past_the_table
        when: not fill_tail and capacity > max_length
        kernel: overhang.tl:fill_overhang
        grid: rows
    sweep:
      consumers: [4 if size == 'few' else 16, 8]
      tiles: [2 if size == 'many' and paged else 1, 1 if size == 'many' and paged else 2]
      stages: [3 if cache_format == 'fp4' and heads <= 32 else 2, 2 if cache_format == 'fp4' and heads <= 32 else 3]
      team_rows: &team_rows [12 if heads <= 32 else 8 if fp8 else 6, 16]
      streaming: [paged, not paged]
    constraints: &room [query_bytes >= product_rows * row_bytes, 1 <= team_rows <= 32]
  - name: tensor_cores
    each: {table: ["'pages'", "'slots'"]}
    when: fits and has_own_table
    define:
      <<: *shares
      run: 1 if table == 'slots' else page_run
      producers: 4
      trades: consumers == 16
    launch:
      - {<<: *score, args: {<<: *tensors, key_map: none, streaming: false}}
      - *past_the_table
    sweep:
      consumers: [16 if cache_format == 'fp4' and (heads <= 32 or supports('wgmma')) else 8, 8]
      tiles: [2 if fp8 else 1, 4 if fp8 else 2]
      stages: [(3 if cache_format == 'fp4' else 2) + (1 if supports('wgmma') else 0), 2]
      team_rows: *team_rows
    constraints: *room

reference:
  launch:
    - kernel: ../../indexer/plain_score.tl:score
      grid: [rows, plain_grid]
      args: {blocks: none, blocks_stride: 0, width: capacity, expected: none, mismatches: none}
    - *past_the_table

examples:
  shapes:
    - {rows: 8, num_requests: 8}
    - {rows: 48, num_requests: 8}
    - {rows: 64, num_requests: 64}
    - {rows: 1024, num_requests: 1}
  let:
    context: 131072
    capacity: context
    table_pages: cdiv(context, page_size)
    pages: num_requests * table_pages
    stored: context
    least_exponent: 124
    exponents: 4
  vary: [rows]
  rotate: {cache: rows < 1024}
  floor: {bytes: context * (num_requests * (key_bytes + scale_bytes) + rows * 4)}
  inputs:
    cache: {normal: [0, 0 if paged else 1]}
    requests: {formula: index * num_requests // rows}
    page_table: {permutation: [0, pages]}
    lengths: context
  prepare: [{kernel: ../../indexer/examples.tl:fill_cache, grid: "size(cache, 0)", when: paged}]
  cases:
    long: {timed: true}
    ragged:
      shapes: {rows: [9], num_requests: [3]}
      let: &small {context: 600, capacity: 651, least_exponent: 120, exponents: 14}
      inputs: &ragged
        lengths: {integers: [-50, context + 200]}
        requests: {choice: [0, 0, 0, 0, 1, 1, -1, num_requests]}
        page_table: {integers: [-1, pages + 1]}
    slots:
      when: paged
      shapes: {rows: [4], num_requests: [2]}
      let: {<<: *small, table_slots: 2 * context - 1}
      vary: []
      inputs: {<<: *ragged, page_table: absent, ratio: 2, slot_table: {integers: [-50, 2 * pages * page_size + 50]}}

compare:
  kernel: ../../indexer/plain_score.tl:score
  grid: [rows, plain_grid]
  args: {blocks: none, blocks_stride: 0, width: capacity, expected: expected_scores}
  partial: not fill_tail
