version: 2
description: Scores each row's query against every key of its context.
include: [{file: ../../indexer/scoring.yaml, names: all}]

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
  - name: whole_pages # For decode and verification. More rows to a request are bound by the tensor cores.
    each: {size: ["'few'", "'many'"]}
    when: >-
      fp8 and page_size % 64 == 0 and tensor_cores and present(page_table) and not present(slot_table)
      and capacity <= 2**26 and rows <= min(most_rows, 3 * num_requests)
    define:
      few: size == 'few'
      warps: 4 * warpgroups + 1
      # The rest of shared memory is the ring, and the schedule's five words a thread.
      query_bytes: 220 * 1024 - warpgroups * stages * 64 * (head_dim + 4) - warps * 640
      burst_rows: cdiv(4 * burst, heads * head_dim) # A burst's scores lie after the queries, in the room of more rows.
      group: clamp(query_bytes // (heads * (head_dim + 4)) - burst_rows, 1, 8)
      most_rows: 32 if few else min(256, warps * round_down(32, group))  # A thread schedules each.
      workers: min(max(multiprocessors, rows if few else 1), rows * (cdiv(capacity, 64) + 1))
      row_blocks: workers // max(rows, 1)
    launch:
      - {kernel: paged.tl:score, grid: workers, num_warps: warps, min_blocks: 1}
      - &past_the_table
        when: not fill_tail and capacity > max_length
        kernel: overhang.tl:fill_overhang
        grid: rows
    sweep:
      warpgroups: [4, 3]
      stages: [2, 3]
      kept_scores: [2**22, 0]
      burst: [0 if few else 18432, 0 if few else 4096]
    constraints:
      - warpgroups >= 1 and stages >= 1
      - few or burst >= 64 * group  # A burst holds a run for each row of a team.
  - name: tensor_cores
    each: {table: ["'pages'", "'slots'", "'far_pages'", "'far_slots'"]}
    # The limits keep the schedule's costs in 32 bits, and the slabs within a grid.
    when: tensor_cores and table_matches and capacity <= 2**28 and rows <= 2**22
    define:
      has_large_shared: target_shared_limit() >= 227 * 1024
      # FP8 keys and staged ones pass through shared memory, and the schedule takes five words a thread.
      query_bytes: >-
        (225 * 1024 // occupancy - 1024 - warps * (640 + (8192 if fp8 else 4608 if staged else 0)))
        if has_large_shared else 65536 // occupancy
      group: clamp(query_bytes // (heads * (head_dim * sizeof(q) + 4)), 1, team_rows)
      slab_rows: round_up(cdiv(rows, cdiv(max(rows, 1), warps * round_down(32, group))), 1 if fp8 else group)
      slabs: cdiv(rows, max(slab_rows, 1))
      occupancy: ((8 if pairs else 12) if fp8 else 16) // warps
      workers: min(max(occupancy * multiprocessors // max(slabs, 1), 8), slab_rows * (cdiv(capacity, 64 * warps) + 1))
      # With more registers, ptxas gives every tile its own accumulators and puts off their sums.
      registers: 200 if fp8 and pairs else 0
    launch:
      - kernel: dense.tl:score
        grid: [workers, slabs]
        num_warps: warps
        min_blocks: occupancy
        max_registers: registers
      - *past_the_table
    sweep:
      staged: [heads <= 32, heads > 32] # With more heads, its room is better spent on the rows of a team.
      warps: [8, 4, 12]
      depth: [2, 4, 1]
      pairs: [true, false]
      team_rows: [16 if fp8 else 6, 8 if fp8 else 12]
      streaming: [cache_format == 'fp4', false]
    constraints:
      - not staged or (cache_format == 'fp4' and has_large_shared and depth == 4 and not streaming)
      - not fp8 or (depth == 4 and pairs == (warps == 8) and (team_rows == 16 or pairs))
      - fp8 or (depth * key_bytes in (128, 256) and warps <= 8 and (warps == 8 or team_rows == 6))
      - fp8 or not pairs or (heads <= 32 and (staged or depth * key_bytes == 128))  # Registers for two rows of sums.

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
