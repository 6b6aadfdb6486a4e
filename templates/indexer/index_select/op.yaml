version: 2
description: Picks the positions with each row's largest scores, and finds their slots.
include: [{file: ../../indexer/constants.yaml, names: all}, {file: ../../indexer/addressing.yaml, names: all}]
tuning_ignores: [cache_format, scale_format, rounding]  # It reads no keys.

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
  least_warps: 8 if topk <= 1024 else 16
  most: min(table_keys if present(requests) else max_keys, max_keys if present(blocks) else width)
require:
  - {that: width <= max_keys, else: "scores has {width} columns, more than 2^30"}
  - that: not present(blocks) or width == listed * block_size
    else: "scores has {width} columns, but {listed} blocks have {listed * block_size}"
  - {that: present(requests) or not present(slots), else: "slots needs requests, and page_table or slot_table"}

variants:
  - name: every_position
    when: width <= topk
    launch: {kernel: select.tl:select, grid: rows, num_warps: least_warps, args: {items: 0}}
  # A block holds 16384 scores in registers, and reads any more twice.
  - name: cluster
    when: aligned(scores, 16) and topk <= 2048 and width > (16384 if 4 * rows <= multiprocessors else 49152)
    launch: {kernel: select.tl:select, grid: rows * peers, cluster: peers, num_warps: warps, min_blocks: 2}
    define: {items: 512 // warps}
    sweep: {peers: [8, 4], warps: [8, 16]}
    constraints: [warps >= least_warps]
  - name: direct
    when: aligned(scores, 16)
    launch: {kernel: select.tl:select, grid: rows, num_warps: warps, min_blocks: 2}
    define: {items: 512 // warps}
    sweep: {warps: [8, 16]}
    constraints: [warps >= least_warps]
  - name: unaligned
    launch: {kernel: select.tl:select, grid: rows, num_warps: 16, args: {items: 16}}

reference:
  launch: {kernel: select.tl:select, grid: rows, num_warps: 8, args: {items: none}}

examples:
  shapes: {rows: [8, 48, 64, 1024], width: [16384]}
  inputs:
    scores: {normal: [0, 1], round_to: bf16}
  floor: {bytes: 4 * rows * (width + topk)}
  cases:
    rounded: {timed: true}
    unrounded: {timed: true, inputs: {scores: {normal: [0, 1]}}}
    long: {timed: true, shapes: {rows: [8, 24, 48, 256], width: [131072]}, inputs: {lengths: width}}
    ragged:
      shapes: {rows: [3], width: [5000]}
      inputs:
        scores: {normal: [0, 1], sprinkle: {values: [nan, inf, -inf, 0, -0.0], share: 0.1}}
        lengths: {choice: [-1, 65, width - 2, width - 1500, width + 5]}
    ties: {shapes: {rows: [1], width: [20000]}, vary: [], inputs: {scores: {choice: [-1, 0, -0.0]}}}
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
