version: 1
description: Picks the positions with each row's largest scores, and finds their slots.
include: [../lib/indexer/constants.yaml, ../lib/indexer/addressing.yaml]

arguments:
  scores: {dtype: f32, shape: [rows, width]}
  lengths: {dtype: i32, shape: [rows], optional: true}
  blocks: {dtype: i32, shape: [rows, listed], optional: true}
  requests: {dtype: i32, shape: [rows], optional: true}
  page_table: {dtype: i32, shape: [num_requests, table_pages], optional: true}
  slot_table: {dtype: i32, shape: [num_requests, table_slots], optional: true}
  ratio: {scalar: i32, default: 1}
  positions: {role: out, dtype: i32, shape: [rows, topk]}
  slots: {role: out, dtype: i32, shape: [rows, topk], optional: true}
define:
  paged: true  # Slots may be wanted whatever format the keys were scored from.
  most: min(table_keys if present(requests) else max_keys, max_keys if present(blocks) else width)
require:
  - {that: width <= max_keys, else: "scores has {width} columns, more than 2^30"}
  - that: not present(blocks) or width == listed * block_size
    else: "scores has {width} columns, but {listed} blocks have {listed * block_size}"
  - {that: present(requests) or not present(slots), else: "slots needs requests, and page_table or slot_table"}

variants:
  - name: every_position
    when: width <= topk
    launch: &launch {kernel: select.tl:select, grid: rows, num_warps: warps, min_blocks: "1 if warps == 32 else 2"}
    define: {method: "'all'", warps: "clamp(topk // 128, 1, 16)", items: 16, group: 1, maxima: none, maxima_stride: 0}
  # Two smaller blocks on a multiprocessor overlap one row's loads with another's selection.
  - name: many_rows
    when: aligned(scores, 16) and (width <= 32768 or present(blocks)) and rows > multiprocessors
    launch: *launch
    define: {method: "'direct'", warps: 16, items: 32, group: 1, maxima: none, maxima_stride: 0}
  - name: direct
    when: aligned(scores, 16) and (width <= 32768 or present(blocks))
    launch: *launch
    define: {method: "'direct'", group: 1, maxima: none, maxima_stride: 0}
    sweep: {warps: [32, 16], items: [16, 32]}
  - name: groups
    when: aligned(scores, 16) and not present(blocks)
    define: {method: "'groups'", maxima_stride: "4 * cdiv(width, 4 * group)"}
    workspace:
      maxima: {dtype: f32, shape: [rows, maxima_stride]}
    launch:
      - kernel: ../lib/indexer/maxima.tl:find_maxima
        grid: [rows, "min(cdiv(32 * multiprocessors, max(rows, 1)), cdiv(maxima_stride, 256))"]
        num_warps: 8
        args: {short: 32 * warps * items}
      - *launch
    sweep: {warps: [32, 16], items: [16, 32], group: [16 if topk <= 1024 else 8, 8 if topk <= 1024 else 4]}
  - name: unaligned
    launch: *launch
    define: {method: "'direct'", warps: 32, items: 16, group: 1, maxima: none, maxima_stride: 0}

reference:
  launch: {kernel: select.tl:select, grid: rows, num_warps: 8}
  define: {method: "'plain'", items: 0, group: 1, maxima: none, maxima_stride: 0}

examples:
  shapes: {rows: [8, 48, 64, 1024], width: [16384]}
  inputs:
    scores: {normal: [0, 1], round_to: bf16}
  floor: {bytes: 4 * rows * (width + topk)}
  cases:
    rounded: {timed: true}
    unrounded: {timed: true, inputs: {scores: {normal: [0, 1]}}}
    long: {timed: true, shapes: {rows: [8, 48, 256], width: [131072]}, inputs: {lengths: width}}
    many: {shapes: {rows: [140], width: [topk + 8]}, vary: []}
    ragged:
      shapes: {rows: [3], width: [5000]}
      inputs:
        scores: {normal: [0, 1], sprinkle: {values: [nan, inf, -inf, 0, -0.0], share: 0.1}}
        lengths: {choice: [-1, 65, width - 2, width - 1500, width + 5]}
    ties: {shapes: {rows: [1], width: [40000]}, vary: [], inputs: {scores: {choice: [-1, 0, -0.0]}}}
    candidates:
      shapes: {rows: [3]}
      vary: [rows]
      let: {listed: topk // 2 + 1, width: listed * block_size, num_requests: 2, table_pages: "cdiv(2 * width, page_size)"}
      inputs:
        lengths: {choice: [2 * width, width]}
        blocks: {distinct: [-1, 2 * listed]}
        requests: {integers: [0, num_requests]}
        page_table: {integers: [0, 1000]}
        slots: present

compare: bits
