version: 2
description: Draws a token from each row of logits, after temperature, min-p, top-k and top-p.
include: [{file: ../../sampling/filters.yaml, names: all}]

constants:
  id_dtype: {values: [i32, i64], default: i32}
  logprobs_mode: {values: [processed, raw], default: processed}
  processed_dtype: {values: [f32, bf16, f16], default: f32}

require:
  - that: present(requests) or num_requests == rows
    else: "without requests, seed and the filters need an entry for each of the {rows} rows, not {num_requests}"

arguments:
  k: {dtype: i32, shape: [num_requests], optional: true}
  p: {dtype: f32, shape: [num_requests], optional: true}
  min_p: {dtype: f32, shape: [num_requests], optional: true}
  temperature: {dtype: f32, shape: [num_requests], optional: true}
  seed: {dtype: i64, shape: [num_requests]}
  position: {dtype: i64, shape: [rows]}
  requests: {dtype: i32, shape: [rows], optional: true}
  tokens: {role: out, dtype: id_dtype, shape: [rows]}
  logprobs: {role: out, dtype: f32, shape: [rows], optional: true}
  processed_logits: {role: out, dtype: processed_dtype, shape: [rows, vocab], optional: true}

# A cluster of `blocks` takes a row, in slices of about `slice_bytes`. They hold it in shared memory if `resident`, and
# otherwise read it for each pass. A thread handles `batch` elements at a time, in vectors of `width`. A `roomy` block
# has a multiprocessor to itself, and spends shared memory on latency.
variants:
  - name: spread
    when: vectors and rows * blocks <= multiprocessors
    launch: &launch
      kernel: sample.tl:sample
      grid: rows * blocks
      cluster: blocks
      num_warps: warps
      min_blocks: occupancy
    define: &spread
      blocks: min(cdiv(row_bytes, slice_bytes), most_blocks)
      resident: row_bytes <= blocks * 65536
      roomy: true
      warps: 8 if resident else 32
      occupancy: 1
      whole_vectors: true
      width: vector
      batch: 2 * vector if resident else 16
    sweep: {slice_bytes: [16384, 32768]}
  - name: packed
    when: vectors
    launch: *launch
    define: &packed
      <<: *spread
      roomy: false
      warps: 8 if resident else 16
      occupancy: 3 if resident else 2
    sweep: {slice_bytes: [65536, 51200]}
  - name: odd_spread
    when: vocab % vector != 0 and rows * blocks <= multiprocessors
    launch: *launch
    define: {<<: *spread, whole_vectors: false, width: 4, batch: 16}
    sweep: {slice_bytes: [16384, 32768]}
  - name: unaligned
    launch: *launch
    define: {<<: *packed, whole_vectors: false, width: 4, batch: 16, slice_bytes: 65536}

reference:
  launch: {kernel: reference.tl:sample, grid: rows, num_warps: 8}

examples:
  shapes: {rows: [1, 16, 64, 256, 1024]}
  let: {num_requests: rows}
  inputs:
    logits: {zipf: 1.1}
    seed: {bits: random}
    position: {integers: [0, 100000]}
  rotate: [logits]
  floor: {bytes: rows * row_bytes}
  cases:
    top_p: {timed: true, inputs: {p: 0.9}}
    both: {timed: true, inputs: {k: 50, p: 0.9}}
    mixed:
      shapes: {rows: [6]}
      inputs: &mixed
        k: {choice: [0, 1, 50, 1000, vocab // 2]}
        p: {choice: [1, 0, 0.5, 0.9, 0.999]}
        min_p: {choice: [0, 0, 0.001]}
        temperature: {choice: [0, 0.1, 0.7, 1, 3]}
        logprobs: present
        processed_logits: present
    requests: {shapes: {rows: [6]}, let: {num_requests: 3}, inputs: {<<: *mixed, requests: {integers: [-1, 4]}}}
    ties: {shapes: {rows: [6]}, inputs: {<<: *mixed, logits: {integers: [0, 2]}}}
    broken:
      shapes: {rows: [6]}
      inputs:
        <<: *mixed
        logits:
          normal: [0, 3]
          sprinkle: {values: [nan, -inf], share: 0.5}
          sprinkle_rows: {values: [nan, inf, -inf], share: 0.4}
    any_bits: {shapes: {rows: [3]}, inputs: {<<: *mixed, logits: {bits: random}, temperature: {bits: random}}}

compare: bits
