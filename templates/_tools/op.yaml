version: 1
description: The kernels that check, bench and tune launch for themselves. Bundles carry them hidden.
arguments:
  first: {dtype: u32, shape: [words]}
  second: {role: in_place, dtype: u32, shape: [words]}
  differs: {role: in_place, dtype: u32, shape: [1], optional: true} # Without it, the call is a copy.
require:
  - {that: "aligned(first, 16) and aligned(second, 16) and words % 4 == 0", else: it takes whole vectors}
variants:
  - name: empty
    when: words == 0
    launch: {kernel: "tools.tl:empty", grid: 1, num_warps: 1}
reference:
  launch: {kernel: "tools.tl:compare_or_copy", grid: "cdiv(words, 1024)", args: {BLOCK: 1024}}
