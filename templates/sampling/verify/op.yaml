version: 2
description: Checks chains of draft tokens against the model's logits, for speculative decoding.
include:
  - {file: ../../sampling/filters.yaml, names: all}
  - {file: chains.yaml, names: all}
  - {file: ../../sampling/draws.yaml, names: all}

constants:
  steps: {type: int, min: 1, max: 255, example: 3}

define:
  batch: boundaries - 1
  longest: min(steps + 1, rows)

require:
  - that: boundaries >= 1
    else: starts needs an entry for each chain, and one more
  - that: present(requests) or num_requests == batch or num_requests == rows
    else: >-
      without requests, seed and the filters need an entry for each of the {batch} chains or each of the {rows} rows,
      not {num_requests}
  - that: present(draft_rows) or not present(draft_logits) or draft_count == rows
    else: "without draft_rows, draft_logits needs {rows} rows, not {draft_count}"
  - that: present(draft_logits) or not present(draft_rows)
    else: draft_rows needs draft_logits

arguments:
  tokens: {role: out, dtype: id_dtype, shape: [batch, steps + 1]}

# These are sample's kernel and its definitions. The first `early_steps` have a launch each, so that a chain which ends
# there costs no more. That pays once a single step fills the GPU.
variants:
  - name: spread
    when: vectors and aligned(draft_logits, 16) and is_plain and few_rows
    launch:
      - &rest
        kernel: ../sample/sample.tl:sample
        grid: [batch * blocks, longest - early_steps]
        args: {end_step: longest}
        cluster: blocks
        num_warps: warps
        min_blocks: occupancy
      - &finish {kernel: finish.tl:finish, grid: batch, dependent: true}
    define: &spread
      blocks: min(cdiv(row_bytes, slice_bytes), most_blocks)
      few_rows: rows * (16 if stands_in else blocks) <= multiprocessors
      resident: row_bytes <= blocks * most_resident
      draft_resident: large_shared and row_bytes <= blocks * 65536
      early_steps: 0
      adjusts: false
      roomy: true
      warps: spread_warps if resident else 32
      occupancy: 1
      whole_vectors: true
      width: vector
      batch_size: 2 * vector if resident else 16
    sweep: {slice_bytes: [16384, 32768]}
  - name: packed
    when: vectors and aligned(draft_logits, 16) and is_plain
    launch: &stages
      - {<<: *rest, grid: [batch * blocks, "min(early_steps, 1)"], args: {end_step: "min(early_steps, 1)"}}
      - {<<: *rest, grid: [batch * blocks, early_steps // 2], args: {end_step: early_steps}}
      - *rest
      - *finish
    define: &packed
      <<: *spread
      draft_resident: false
      early_steps: min(batch * blocks // (early_blocks * multiprocessors), 2, longest)
      roomy: false
      warps: packed_warps if resident else 16
      occupancy: packed_occupancy if resident else 2
      batch_size: 5 * vector if fifths else 2 * vector if resident else 16
    sweep: {slice_bytes: [65536, 51200], early_blocks: [2, 1000]}
  - name: adjusted
    launch: *stages
    workspace:
      scratch: {dtype: f32, shape: ["rows if has_patches or not resident else 0", scratch_stride]}
    define:
      <<: *packed
      has_patches: changes_logits and sizeof(dtype) == 2
      scratch_stride: blocks * round_up(cdiv(vocab, blocks), 32 * warps * batch_size)
      adjusts: true
      whole_vectors: false
      width: vector if vocab % vector == 0 and resident else 4
      batch_size: 16
    sweep: {slice_bytes: [65536, 51200], early_blocks: [2]}

reference:
  launch:
    - {kernel: ../sample/reference.tl:sample, grid: [batch, steps + 1], num_warps: 8}
    - {kernel: finish.tl:finish, grid: batch}

examples:
  shrink: {vocab: "min(vocab, 4096 + vocab % 1024)"}
  shapes: {chains: [1, 16, 64, 256]}
  let: {boundaries: chains + 1, rows: chains * (steps + 1), num_requests: chains, draft_count: rows}
  inputs:
    logits: {zipf: 1.1}
    starts: {formula: index * (steps + 1)}
    drafts: 0
    seed: {bits: random}
    position: {integers: [0, 100000]}
  rotate: [logits]
  floor: {bytes: rows * row_bytes}
  cases:
    top_p: {timed: true, inputs: {p: 0.9}}
    # Two tokens share most of the probability, so many drafts are right. Every other chain is a row short.
    ragged:
      shapes: {chains: [2]}
      let: &ragged {rows: chains * steps + chains // 2}
      inputs: &likely
        logits: {formula: 16 if column < 2 else column % 7}
        starts: {formula: index * steps + index // 2}
        drafts: {choice: [-1, 0, 0, 0, 1, 1]}
        k: {choice: [0, 50]}
        p: {choice: [1, 0.4, 0.999]}
        temperature: {choice: [0, 0.7, 2]}
        logprobs: present
        processed_logits: present
        ranks: present
    draft_logits:
      shapes: {chains: [2]}
      let: *ragged
      inputs: &drafted {<<: *likely, draft_logits: {formula: 16 - column if column < 2 else column % 5}, temperature: 2}
    adjusted:
      shapes: {chains: [1]}
      let: {<<: *ragged, masks: 2, most_biases: 4, penalty_entries: chains}
      inputs:
        <<: *drafted
        draft_rows: {integers: [-1, rows]}
        allowed: {bits: random}
        allowed_rows: {integers: [-1, 3]}
        bias_ids: {integers: [-1, 4]}
        bias_values: {choice: [-1, 2]}
        repetition: 1.05
        frequency: 0.2
        output_counts: {constant: 0, sprinkle: {values: [1, 3], share: 0.01}}

compare: bits
