version: 1
description: Sets the logits that min-p, top-k and top-p drop to -inf, in place.
include: [filters.yaml]

arguments:
  logits: {role: in_place, dtype: dtype, shape: [rows, vocab]}
  k: {dtype: i32, shape: [rows], optional: true}
  p: {dtype: f32, shape: [rows], optional: true}
  min_p: {dtype: f32, shape: [rows], optional: true}

# A cluster of `blocks` takes a row. They hold it in shared memory if `resident`, and otherwise read it for each pass.
# A thread handles `batch` elements at a time, in vectors of `width`.
variants:
  - name: spread
    when: vectors and rows * blocks <= multiprocessors
    launch: &launch
      kernel: mask.tl:mask
      grid: rows * blocks
      cluster: blocks
      num_warps: warps
      min_blocks: occupancy
    define: {blocks: "min(cdiv(row_bytes, 16384), 16)", resident: row_bytes <= 2**21, width: vector, copies: true, eager: true, blank_bytes: 16384, occupancy: 1}
    sweep: {warps: [8, 16], batch: [16]}
  - name: resident
    when: vectors and blocks <= 16
    launch: *launch
    define: {blocks: "cdiv(row_bytes, 65536)", resident: true, width: vector, copies: true, eager: rows * blocks <= multiprocessors, blank_bytes: 0, occupancy: 3}
    sweep: {warps: [8], batch: [16]}
  - name: streamed
    when: vectors
    launch: *launch
    define: {blocks: 1, resident: false, width: vector, copies: true, eager: rows * blocks <= multiprocessors, blank_bytes: 0, occupancy: 2}
    sweep: {warps: [16], batch: [16]}
  - name: unaligned
    when: blocks <= 16
    launch: *launch
    define: {blocks: "cdiv(vocab, 8192)", resident: true, width: 1, copies: false, eager: rows * blocks <= multiprocessors, blank_bytes: 0, occupancy: 3, warps: 8, batch: 16}
  - name: unaligned_streamed
    launch: *launch
    define: {blocks: 1, resident: false, width: 1, copies: false, eager: rows * blocks <= multiprocessors, blank_bytes: 0, occupancy: 1, warps: 32, batch: 16}

reference:
  launch: {kernel: reference.tl:mask, grid: rows, num_warps: 8}

examples:
  shapes: {rows: [1, 16, 64, 256, 1024]}
  inputs:
    logits: {zipf: 1.1}
  rotate: [logits]
  floor: {bytes: 2 * rows * row_bytes}
  cases:
    top_k: {timed: true, inputs: {k: 50}}
    top_p: {timed: true, inputs: {p: 0.9}}
    both: {timed: true, inputs: {k: 100, p: 0.9}}
    mixed:
      shapes: {rows: [6]}
      inputs: &mixed
        k: {choice: [0, 1, 50, 1000, vocab // 2]}
        p: {choice: [1, 0, 0.5, 0.9, 0.999]}
        min_p: {choice: [0, 0, 0.001]}
    rounded: {shapes: {rows: [6]}, inputs: {<<: *mixed, logits: {normal: [0, 1], round_to: bf16}}}
    ties: {shapes: {rows: [6]}, inputs: {<<: *mixed, logits: {integers: [0, 2]}}}
    broken:
      shapes: {rows: [6]}
      inputs:
        <<: *mixed
        logits:
          normal: [0, 3]
          sprinkle: {values: [nan, -inf], share: 0.5}
          sprinkle_rows: {values: [nan, inf, -inf], share: 0.4}
    any_bits: {shapes: {rows: [3]}, inputs: {<<: *mixed, logits: {bits: random}}}

compare: bits
