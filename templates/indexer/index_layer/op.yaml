version: 2
description: One layer of the indexer in one call. It scores the keys, selects the best, and may publish candidate blocks.
include: [{file: ../../indexer/scoring.yaml, names: all}]

constants:
  has_candidates: false
arguments:
  # With bf16 keys, a table only serves to find the slots.
  requests: {dtype: i32, shape: [rows], optional: not paged}
  page_table: {dtype: i32, shape: [num_requests, table_pages], optional: true}
  slot_table: {dtype: i32, shape: [num_requests, table_slots], optional: true}
  blocks: {when: has_candidates, dtype: i32, shape: [rows, listed], optional: true}
  capacity: {scalar: i64, default: max_keys}
  ratio: {scalar: i32, default: 1}
  positions: {role: out, dtype: i32, shape: [rows, topk]}
  slots: {role: out, dtype: i32, shape: [rows, topk], optional: true}
  published: {when: has_candidates, role: out, dtype: i32, shape: [rows, candidates], optional: true}
dimensions:
  # The columns of scores. The limit on `listed` is repeated so that `capacity` and `rows` bound the workspace.
  width: {default: "min(listed, candidates) * block_size if present(blocks) else clamp(max_length, 0, capacity)"}
define:
  score_stride: round_up(width, 32)  # The fast variants want aligned rows.
require:
  - {that: 0 <= capacity <= max_keys, else: "capacity is {capacity}, outside 0 to 2^30"}
  - {that: listed <= candidates, else: "blocks has {listed} columns, but the kernel was built for at most {candidates}"}
  - that: not (present(blocks) and present(published))
    else: a layer publishes from the whole context, so pass blocks or published, not both

variants:
  - name: chain
    workspace: &workspace
      scores: {dtype: f32, shape: [rows, score_stride]}
    launch:
      - &score_context
        call: index_score
        when: not present(blocks)
        with: {fill_tail: false}
        args:
          scores: &scores {value: scores, shape: [rows, width], strides: [score_stride, 1]}
          capacity: width
      - &score_candidates {call: index_score_candidates, when: present(blocks), args: {scores: *scores}}
      # The width of the scores already keeps to the table.
      - &publish
        call: index_publish
        when: present(published)
        args: {scores: *scores, blocks: published, requests: none, page_table: none, slot_table: none}
      - &select {call: index_select, args: {scores: *scores}}

# The scorers' variants differ in their last bits, which can change a selection. So the reference takes the same scores.
reference:
  workspace: *workspace
  launch:
    - *score_context
    - *score_candidates
    - {<<: *publish, variant: reference}
    - {<<: *select, variant: reference}

examples:
  shapes:
    - {rows: 8, num_requests: 8}
    - {rows: 48, num_requests: 8}
    - {rows: 64, num_requests: 64}
  let:
    context: 131072
    capacity: context
    table_pages: cdiv(context, page_size)
    pages: num_requests * table_pages
    stored: context
    least_exponent: 124
    exponents: 4
  vary: [rows]
  rotate: {cache: true}
  floor: {bytes: context * num_requests * (key_bytes + scale_bytes)}
  inputs:
    cache: {normal: [0, 0 if paged else 1]}
    requests: {formula: index * num_requests // rows}
    page_table: {permutation: [0, pages]}
    lengths: context
    slots: present
  prepare: [{kernel: ../../indexer/examples.tl:fill_cache, grid: "size(cache, 0)", when: paged}]
  cases:
    long: {timed: true}
    ragged:
      shapes: {rows: [3], num_requests: [2]}
      let: &small {context: topk + 200, capacity: context + 51}
      vary: []
      inputs: &ragged
        lengths: {choice: [-1, 65, context - 2, context + 200]}
        requests: {integers: [0, num_requests]}
        page_table: {integers: [-1, pages + 1]}
    source:
      when: has_candidates
      shapes: {rows: [3], num_requests: [2]}
      let: *small
      vary: []
      inputs: {<<: *ragged, published: present}
    consumer:
      when: has_candidates
      shapes: {rows: [3], num_requests: [2]}
      let: {<<: *small, listed: "min(candidates, 75)"}
      vary: []
      inputs: {<<: *ragged, blocks: {distinct: [-9, context // block_size + 75]}}

compare: bits
