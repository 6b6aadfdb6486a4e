# The arguments that lead verify's signature.
arguments:
  starts: {dtype: i32, shape: [boundaries]}
  drafts: {dtype: i32, shape: [rows]}
  draft_logits: {dtype: dtype, shape: [draft_count, vocab], optional: true}
  draft_rows: {dtype: i32, shape: [rows], optional: true}
  tokens: {role: out, dtype: id_dtype, shape: [batch, steps + 1]}
  counts: {role: out, dtype: i32, shape: [batch]}
