# What the kernels need to know of whichever table a call has. An absent tensor measures 0.
define:
  table_stride: stride(page_table, 0) + stride(slot_table, 0) if paged else 0
  table_rows: min(size(page_table, 0) + size(slot_table, 0), max_keys) if paged else 0
  table_keys: min(size(page_table, 1) * page_size + cdiv(size(slot_table, 1), ratio), max_keys) if paged else max_keys
require:
  - {that: not paged or ratio >= 1, else: "ratio must be at least 1"}
  - {that: not paged or not (present(page_table) and present(slot_table)), else: "pass page_table or slot_table, not both"}
  - that: not paged or present(requests) == (present(page_table) or present(slot_table))
    else: requests picks a row of page_table or of slot_table, so they come together
