version: 2
description: Draws a token from each row of logits, after masks, biases, penalties, temperature, min-p, top-k and top-p.
include: [{file: ../../sampling/filters.yaml, names: all}, {file: ../../sampling/draws.yaml, names: all}]

define:
  has_filters: present(k) or present(p) or present(min_p)
  has_details: >-
    present(logprobs) or present(processed_logits) or present(top_ids) or present(top_logprobs) or present(ranks)
  is_bare: vectors and is_plain and not (has_filters or has_details)

require:
  - that: present(requests) or num_requests == rows
    else: "without requests, seed and the filters need an entry for each of the {rows} rows, not {num_requests}"

# A cluster of `blocks` takes a row, in slices of about `slice_bytes`. They hold it in shared memory if `resident`, and
# otherwise read it for each pass. A thread handles `batch_size` elements at a time, in vectors of `width`. A `roomy`
# block has a multiprocessor to itself, and spends shared memory on latency. One that `adjusts` can apply masks, biases
# and penalties, and takes any alignment. It keeps in `scratch` what shared memory cannot hold.
variants:
  - name: unfiltered_spread
    when: is_bare and rows * blocks <= 2 * multiprocessors
    launch: &unfiltered_launch
      kernel: unfiltered.tl:sample
      grid: rows * blocks
      cluster: blocks
      num_warps: warps
    define: &unfiltered
      blocks: min(cdiv(vocab, slice_tokens), most_blocks)
      resident: row_bytes <= blocks * 65536
      warps: min(cdiv(vocab, blocks * 32 * thread_tokens), 32)
      width: vector
      batch_size: 16
    sweep: {slice_tokens: [4096], thread_tokens: [32, 16]}
  - name: unfiltered_packed
    when: is_bare
    launch: *unfiltered_launch
    define: *unfiltered
    sweep: {slice_tokens: [19456, 32768], thread_tokens: [80]}
  - name: spread
    when: vectors and is_plain and few_rows and not is_bare
    launch: &launch
      kernel: sample.tl:sample
      grid: rows * blocks
      cluster: blocks
      num_warps: warps
      min_blocks: occupancy
    define: &spread
      blocks: min(cdiv(row_bytes, slice_bytes), most_blocks)
      few_rows: rows * (16 if stands_in else blocks) <= multiprocessors
      resident: row_bytes <= blocks * most_resident
      adjusts: false
      roomy: true
      warps: spread_warps if resident else 32
      occupancy: 1
      whole_vectors: true
      width: vector
      batch_size: 2 * vector if resident else 16
    sweep: {slice_bytes: [16384, 32768]}
  - name: packed
    when: vectors and is_plain and not is_bare
    launch: *launch
    define: &packed
      <<: *spread
      roomy: false
      warps: packed_warps if resident else 16
      occupancy: packed_occupancy if resident else 2
      batch_size: 5 * vector if fifths else 2 * vector if resident else 16
    sweep: {slice_bytes: [65536, 51200]}
  - name: odd_spread
    when: vocab % vector != 0 and is_plain and few_rows
    launch: *launch
    define: {<<: *spread, whole_vectors: false, width: 4, batch_size: 16}
    sweep: {slice_bytes: [16384, 32768]}
  - name: unaligned
    when: is_plain and (vocab % vector != 0 or not resident)
    launch: *launch
    define: {<<: *packed, whole_vectors: false, width: 4, batch_size: 16, slice_bytes: 65536}
  - name: adjusted_spread
    when: few_rows
    launch: *launch
    workspace: &scratch
      scratch: {dtype: f32, shape: ["rows if has_patches or not resident else 0", scratch_stride]}
    define: &adjusted
      <<: *spread
      has_patches: changes_logits and sizeof(dtype) == 2
      scratch_stride: blocks * round_up(cdiv(vocab, blocks), 32 * warps * batch_size)
      adjusts: true
      whole_vectors: false
      width: vector if vocab % vector == 0 and resident else 4
      batch_size: 16
    sweep: {slice_bytes: [16384, 32768]}
  - name: adjusted
    launch: *launch
    workspace: *scratch
    define:
      <<: *adjusted
      roomy: false
      warps: packed_warps if resident else 16
      occupancy: packed_occupancy if resident else 2
    sweep: {slice_bytes: [65536, 51200]}

reference:
  launch: {kernel: reference.tl:sample, grid: rows, num_warps: 8}

examples:
  shrink: {vocab: "min(vocab, 4096 + vocab % 1024)"}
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
    unfiltered: {timed: true, inputs: {temperature: 0.7}}
    greedy: {shapes: {rows: [6]}, inputs: {temperature: {choice: [0, 1]}, logits: {integers: [0, 200]}}}
    mixed:
      shapes: {rows: [6]}
      inputs: &mixed
        k: {choice: [0, 1, 50, 1000, vocab // 2]}
        p: {choice: [1, 0, 0.5, 0.9, 0.999]}
        min_p: {choice: [0, 0, 0.001]}
        temperature: {choice: [0, 0.1, 0.7, 1, 3]}
        logprobs: present
        processed_logits: present
        ranks: present
    masked:
      shapes: {rows: [6]}
      let: {masks: 2}
      inputs: &masked {<<: *mixed, allowed: {bits: random}, allowed_rows: {integers: [-1, 3]}}
    adjusted:
      shapes: {rows: [3]}
      let: {masks: 2, most_biases: 4, penalty_entries: rows}
      inputs:
        <<: *masked
        bias_ids: {integers: [-1, vocab + 1]}
        bias_values: {choice: [-inf, -1, 12]}
        bias_counts: {integers: [-1, 6]}
        repetition: {choice: [1, 1.3]}
        frequency: {choice: [0, 0.2]}
        presence: {choice: [0, -0.5]}
        prompt_mask: {bits: random}
        output_counts: {constant: 0, sprinkle: {values: [1, 3], share: 0.01}}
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
