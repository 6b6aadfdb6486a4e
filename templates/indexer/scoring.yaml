# What index_score and index_score_candidates share.
include: [constants.yaml, addressing.yaml]
arguments:
  q: {dtype: "e4m3 if cache_format == 'fp8' else bf16", shape: [rows, heads, head_dim]}
  weights: {dtype: "f32 if cache_format == 'fp8' else bf16", shape: [rows, heads]}
  cache:
    - {when: paged, dtype: u8, shape: [pages, page_bytes], strides: split_rows}
    - {dtype: bf16, shape: [stored, head_dim]}
  requests: {when: paged, dtype: i32, shape: [rows]}
  page_table: {when: paged, dtype: i32, shape: [num_requests, table_pages], optional: true}
  slot_table: {when: paged, dtype: i32, shape: [num_requests, table_slots], optional: true}
  lengths: {dtype: i32, shape: [rows]}
define:
  fp8: cache_format == 'fp8'
  slot_count: min(size(cache, 0) * (page_size if paged else 1), 2**31 - 1)
  max_length: table_keys if paged else min(slot_count, max_keys)
  cache_stride: stride(cache, 0) * sizeof(cache)
  tensor_cores: >-
    head_dim == 128 and heads % 8 == 0 and heads <= 64
    and aligned(q, 16) and aligned(cache, 16) and slot_count > 0 and 0 <= cache_stride
  page_run: gcd(page_size, 64) if paged else 64 # Keys that surely lie side by side.
  # Of a variant that is repeated for each `table`.
  has_own_table: >-
    (present(slot_table) and not present(page_table) if table == 'slots'
    else present(page_table) and not present(slot_table)) if paged else table == 'pages'
require:
  - {that: heads * head_dim <= 16384, else: "{heads} heads of {head_dim} are more than the 16384 elements that a query may have"}
