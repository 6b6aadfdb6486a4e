# Bugs for test_planted_bugs.py, written by a model that had not read the code of `check`. In OPERATOR/FILE, `new` replaces `old`.
- name: sums_not_faded
  operator: attention
  file: attention.tl
  old: 'sums = sums * fade[:, None] + '
  new: 'sums = sums + '
  wrong_for: more than 64 tokens
- name: total_not_faded
  operator: attention
  file: attention.tl
  old: 'total = total * fade + '
  new: 'total = total + '
  wrong_for: more than 64 tokens
- name: largest_not_carried
  operator: attention
  file: attention.tl
  old: '        largest = new_largest

    '
  new: ''
  wrong_for: more than 64 tokens
- name: sees_one_ahead
  operator: attention
  file: attention.tl
  old: places[None, :] <= rows[:, None]
  new: places[None, :] <= rows[:, None] + 1
  wrong_for: any
- name: heads_interleaved
  operator: attention
  file: attention.tl
  old: head // GROUP
  new: head % (tl.num_programs(1) // GROUP)
  wrong_for: two or more kv heads
- name: values_take_keys_stride
  operator: attention
  file: attention.tl
  old: places[:, None] * v_stride1
  new: places[:, None] * k_stride1
  wrong_for: k and v with different row strides
- name: values_unmasked
  operator: attention
  file: attention.tl
  old: v_stride1 + columns, mask=inside, other=0)
  new: v_stride1 + columns)
  wrong_for: 'tokens not a multiple of 64: reads past the end'
- name: store_one_past
  operator: attention
  file: attention.tl
  old: total[:, None], mask=rows[:, None] < tokens)
  new: total[:, None], mask=rows[:, None] <= tokens)
  wrong_for: tokens not a multiple of 32
- name: no_maximum_taken
  operator: attention
  file: attention.tl
  old: tl.maximum(largest, tl.max(scores, 1))
  new: tl.zeros([QUERIES], tl.float32)
  wrong_for: scores above 11, whose weights overflow f16
- name: scale_fixed
  operator: attention
  file: attention.tl
  old: tl.trans(keys)) * scale
  new: tl.trans(keys)) * 0.177
  wrong_for: another scale than the default
- name: sums_overwritten
  operator: split
  file: split.tl
  old: sums += tl.dot
  new: sums = tl.dot
  wrong_for: k above 128
- name: share_rounded_down
  operator: split
  file: split.tl
  old: tl.cdiv(k, SPLITS * TILE) * TILE
  new: k // (SPLITS * TILE) * TILE
  wrong_for: k not a multiple of 128
- name: end_not_clamped
  operator: split
  file: split.tl
  old: tl.minimum(split * share + share, k)
  new: split * share + share
  wrong_for: k not a multiple of 128
- name: empty_split_unwritten
  operator: split
  file: split.tl
  old: '    sums = tl.zeros([TILE, TILE]'
  new: "    if split * share >= k:\n        return\n    sums = tl.zeros([TILE, TILE]"
  wrong_for: k of 96 or less, or 129 to 192
- name: last_split_not_added
  operator: split
  file: split.tl
  old: 'for split in range(SPLITS):'
  new: 'for split in range(SPLITS - 1):'
  wrong_for: k of 128
- name: rows_taken_contiguous
  operator: split
  file: split.tl
  old: rows[:, None] * a_stride0
  new: rows[:, None] * k
  wrong_for: a is a slice of a wider matrix
- name: parts_columns_unmasked
  operator: split
  file: split.tl
  old: inside = (rows[:, None] < m) & (columns < n)
  new: inside = rows[:, None] < m
  wrong_for: n not a multiple of 32
- name: sums_in_half_precision
  operator: split
  file: split.tl
  old: sums += tl.dot(left, right)
  new: sums = (sums + tl.dot(left, right)).to(tl.bfloat16).to(tl.float32)
  wrong_for: results near zero of long sums
- name: total_not_reset
  operator: split
  file: split.tl
  old: "    for first in range(0, n, BLOCK):\n        columns = first + tl.arange(0, BLOCK)\n        total = tl.zeros([BLOCK], tl.float32)\n"
  new: "    total = tl.zeros([BLOCK], tl.float32)\n    for first in range(0, n, BLOCK):\n        columns = first + tl.arange(0, BLOCK)\n"
  wrong_for: n above 128
- name: output_takes_other_stride
  operator: split
  file: split.tl
  old: c + row * c_stride0
  new: c + row * n
  wrong_for: c is a slice of a wider matrix
- name: squares_overwritten
  operator: norm
  file: norm.tl
  old: squares += added * added
  new: squares = added * added
  wrong_for: width above 1024
- name: mean_over_padded_width
  operator: norm
  file: norm.tl
  old: tl.sum(squares) / width
  new: tl.sum(squares) / (tl.cdiv(width, BLOCK) * BLOCK)
  wrong_for: width not a multiple of 1024
- name: epsilon_missing
  operator: norm
  file: norm.tl
  old: ' / width + epsilon)'
  new: ' / width)'
  wrong_for: a row of zeros or of small values
- name: epsilon_outside_root
  operator: norm
  file: norm.tl
  old: tl.rsqrt(tl.sum(squares) / width + epsilon)
  new: 1 / (tl.sqrt(tl.sum(squares) / width) + epsilon)
  wrong_for: values near 1e-3, or a large epsilon
- name: squares_in_half_precision
  operator: norm
  file: norm.tl
  old: squares += added * added
  new: squares += added.to(tl.float16) * added.to(tl.float16)
  wrong_for: values above 256
- name: gains_of_first_block
  operator: norm
  file: norm.tl
  old: weight + places, mask
  new: weight + places % BLOCK, mask
  wrong_for: width above 1024
- name: tail_dropped
  operator: norm
  file: norm.tl
  old: 'for first in range(0, width, BLOCK):'
  new: 'for first in range(0, tl.maximum(width // BLOCK, 1) * BLOCK, BLOCK):'
  wrong_for: width above 1024 and no multiple of it
- name: residual_takes_x_stride
  operator: norm
  file: norm.tl
  old: added += tl.load(residual + row * residual_stride0
  new: added += tl.load(residual + row * x_stride0
  wrong_for: x and residual with different row strides
- name: mask_one_past
  operator: norm
  file: norm.tl
  old: inside = columns < width
  new: inside = columns <= width
  wrong_for: width not a multiple of 1024
- name: padding_counts_as_one
  operator: norm
  file: norm.tl
  old: x_stride0 + columns, mask=inside, other=0)
  new: x_stride0 + columns, mask=inside, other=1)
  wrong_for: width not a multiple of 1024
