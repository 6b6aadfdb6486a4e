version: 2
description: Joins a grammar, allowed ids, a minimum length and bad words into one mask for sample or verify.

constants:
  vocab: {type: int, min: 1, max: 1048576, example: 32000}

define:
  mask_words: cdiv(vocab, 32)

require:
  - that: present(grammar_rows) or not present(grammar) or masks >= rows
    else: "without grammar_rows, grammar needs a mask for each of the {rows} rows, not {masks}"
  - that: present(grammar) or not present(grammar_rows)
    else: grammar_rows needs grammar
  - that: present(allowed_ids) or not present(allowed_counts)
    else: allowed_counts needs allowed_ids
  - that: >-
      present(stop_ids) == present(min_lengths) == present(position) and (present(stop_ids) or not present(stop_counts))
    else: a minimum length needs stop_ids, min_lengths and position
  - that: >-
      present(bad_words) == present(bad_word_starts) == present(history) == present(prompt_lengths) == present(lengths)
      and (present(bad_words) or not present(bad_word_counts))
    else: bad words need bad_words, bad_word_starts, history, prompt_lengths and lengths
  - that: present(drafts) == present(depths)
    else: drafts and depths need each other

arguments:
  requests: {dtype: i32, shape: [rows]}
  grammar: {dtype: i32, shape: [masks, mask_words], optional: true}
  grammar_rows: {dtype: i32, shape: [rows], optional: true}
  allowed_ids: {dtype: i32, shape: [num_requests, most_allowed], optional: true}
  allowed_counts: {dtype: i32, shape: [num_requests], optional: true}
  stop_ids: {dtype: i32, shape: [num_requests, most_stops], optional: true}
  stop_counts: {dtype: i32, shape: [num_requests], optional: true}
  min_lengths: {dtype: i32, shape: [num_requests], optional: true}
  position: {dtype: i64, shape: [rows], optional: true}
  bad_words: {dtype: i32, shape: [num_requests, bad_tokens], optional: true}
  bad_word_starts: {dtype: i32, shape: [num_requests, boundaries], optional: true}
  bad_word_counts: {dtype: i32, shape: [num_requests], optional: true}
  history: {dtype: i32, shape: [num_requests, longest], optional: true}
  prompt_lengths: {dtype: i32, shape: [num_requests], optional: true}
  lengths: {dtype: i32, shape: [num_requests], optional: true}
  drafts: {dtype: i32, shape: [rows], optional: true}
  depths: {dtype: i32, shape: [rows], optional: true}
  allowed: {role: out, dtype: i32, shape: [rows, mask_words]}
  allowed_rows: {role: out, dtype: i32, shape: [rows]}

reference:
  launch: {kernel: mask.tl:token_mask, grid: rows, num_warps: 8}

examples:
  shapes: {rows: [1, 64]}
  let: {num_requests: 4, masks: 3, most_allowed: 5, most_stops: 3, bad_tokens: 8, boundaries: 5, longest: 6}
  inputs:
    requests: {integers: [-1, 5]}
    grammar: {bits: random}
    grammar_rows: {integers: [-1, 4]}
    allowed_ids: {integers: [-1, vocab + 1]}
    allowed_counts: {choice: [-1, 0, 0, 3, 9]}
    stop_ids: {integers: [-1, vocab + 1]}
    min_lengths: {integers: [0, 9]}
    position: {integers: [0, 9]}
    bad_words: {integers: [-1, 2]}
    bad_word_starts: {integers: [-1, 10]}
    history: {integers: [0, 2]}
    prompt_lengths: {integers: [-1, 4]}
    lengths: {integers: [-1, 9]}
    drafts: {integers: [-1, 2]}
    depths: {integers: [-1, 4]}

compare: bits
