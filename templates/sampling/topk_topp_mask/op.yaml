version: 2
description: Sets the logits that min-p, top-k and top-p drop to -inf, in place.
include: [{file: ../../sampling/filters.yaml, names: all}]

arguments:
  logits: {role: in_place, dtype: dtype, shape: [rows, vocab]}
  k: {dtype: i32, shape: [rows], optional: true}
  p: {dtype: f32, shape: [rows], optional: true}
  min_p: {dtype: f32, shape: [rows], optional: true}

# A cluster of `blocks` takes a row, in slices of about `slice_bytes`. They hold it in shared memory if `resident`, and
# otherwise read it for each pass. A thread handles `batch` elements at a time, in vectors of `width`. A `roomy` block
# has a multiprocessor to itself, and spends shared memory on latency. One that `may_erase` blanks the row for a small k
# while it searches.
variants:
  - name: spread
    when: vectors and few_rows and not present(k)
    launch: &launch
      kernel: mask.tl:mask
      grid: rows * blocks
      cluster: blocks
      num_warps: warps
      min_blocks: occupancy
    define: &spread
      blocks: min(cdiv(row_bytes, slice_bytes), most_blocks)
      few_rows: rows * (16 if stands_in else blocks) <= multiprocessors
      resident: row_bytes <= blocks * (max(slice_bytes, most_resident) if large_shared else most_resident)
      roomy: true
      may_erase: false
      warps: spread_warps if resident else 32
      occupancy: 2 if warps == 8 and sizeof(dtype) == 2 else 1 # Where two blocks must share, they need to fit.
      whole_vectors: true
      width: vector
      batch: 2 * vector if resident and cdiv(vocab, blocks * warps * 32 * vector) % 4 != 0 else 16 # Less padding.
    sweep: {slice_bytes: [16384, 32768]}
  - name: top_k # The code of `gathered`, without that of the other filters.
    when: >-
      (vectors or vocab % vector != 0) and few_rows
      and present(k) and not present(p) and not present(min_p)
    launch: *launch
    define: &gathered
      <<: *spread
      # Top-k does little with each element, so more than 8 blocks cost more in messages than they save.
      slice_bytes: clamp(cdiv(row_bytes, 8), 16384, most_bytes)
      may_erase: true
      warps: 8 if resident else 32
      whole_vectors: vocab % vector == 0
      width: vector if whole_vectors else 1
      batch: 2 * vector if resident and whole_vectors else 16
    sweep: {most_bytes: [81920, 65536]}
  - name: gathered
    when: vectors and few_rows
    launch: *launch
    define: *gathered
    sweep: {most_bytes: [81920, 65536]}
  - name: packed
    when: vectors
    launch: *launch
    define: &packed
      <<: *spread
      roomy: false
      warps: packed_warps if resident else 16
      occupancy: packed_occupancy if resident else 2
      batch: 5 * vector if fifths and whole_vectors else 16
    sweep: {slice_bytes: [65536, 51200]}
  - name: odd_spread
    when: vocab % vector != 0 and few_rows
    launch: *launch
    define: {<<: *spread, whole_vectors: false, width: 1, batch: 16}
    sweep: {slice_bytes: [16384, 32768]}
  - name: unaligned
    launch: *launch
    define: {<<: *packed, whole_vectors: false, width: 1, slice_bytes: 65536}

reference:
  launch: {kernel: reference.tl:mask, grid: rows, num_warps: 8}

examples:
  shrink: {vocab: "min(vocab, 4096 + vocab % 1024)"}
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
