# What sample and verify have in common, beyond the filters' file.
constants:
  id_dtype: {values: [i32, i64], default: i32}
  logprobs_mode: {values: [processed, raw, unfiltered], default: processed}
  processed_dtype: {values: [f32, bf16, f16], default: f32}
  top: {type: int, min: 0, max: 32, default: 0}
  fill_top: false
  order: {values: [biases_first, biases_last], default: biases_first}
  top_p_of: {values: [kept, all], default: kept}

define:
  mask_words: cdiv(vocab, 32)
  has_penalties: present(repetition) or present(frequency) or present(presence)
  changes_logits: has_penalties or present(bias_ids)
  is_plain: not (changes_logits or present(allowed))
  aligned_tables: aligned(logits, 16) and aligned(output_counts, 16)

require:
  - that: present(allowed_rows) or not present(allowed) or masks >= rows
    else: "without allowed_rows, allowed needs a mask for each of the {rows} rows, not {masks}"
  - that: present(allowed) or not present(allowed_rows)
    else: allowed_rows needs allowed
  - that: present(bias_ids) == present(bias_values) and (present(bias_ids) or not present(bias_counts))
    else: biases need both bias_ids and bias_values
  - that: present(output_counts) or not (present(frequency) or present(presence))
    else: frequency and presence need output_counts
  - that: present(prompt_mask) or present(output_counts) or not present(repetition)
    else: repetition needs prompt_mask, output_counts or both
  - that: present(penalty_rows) or not has_penalties or penalty_entries == num_requests
    else: "without penalty_rows, penalties need an entry for each of the {num_requests} requests, not {penalty_entries}"
  - that: top > 0 or not (present(top_ids) or present(top_logprobs))
    else: top_ids and top_logprobs need a kernel whose constant top is above 0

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
  allowed: {dtype: i32, shape: [masks, mask_words], optional: true}
  allowed_rows: {dtype: i32, shape: [rows], optional: true}
  bias_ids: {dtype: i32, shape: [num_requests, most_biases], optional: true}
  bias_values: {dtype: f32, shape: [num_requests, most_biases], optional: true}
  bias_counts: {dtype: i32, shape: [num_requests], optional: true}
  repetition: {dtype: f32, shape: [penalty_entries], optional: true}
  frequency: {dtype: f32, shape: [penalty_entries], optional: true}
  presence: {dtype: f32, shape: [penalty_entries], optional: true}
  prompt_mask: {dtype: i32, shape: [penalty_entries, mask_words], optional: true}
  output_counts: {dtype: i32, shape: [penalty_entries, vocab], optional: true}
  penalty_rows: {dtype: i32, shape: [rows], optional: true}
  top_ids: {role: out, dtype: i32, shape: [rows, top], optional: true}
  top_logprobs: {role: out, dtype: f32, shape: [rows, top], optional: true}
  ranks: {role: out, dtype: i32, shape: [rows], optional: true}
