version: 1
description: The kernels that check, bench and tune launch for themselves. Bundles carry them hidden.
arguments:
  first: {dtype: u32, shape: [words]}
  second: {dtype: u32, shape: [words]}
  differs: {role: in_place, dtype: u32, shape: [1]}
require:
  - {that: "aligned(first, 16) and aligned(second, 16) and words % 4 == 0", else: it compares whole vectors}
variants:
  - name: empty
    when: words == 0
    launch: {kernel: "tools.tl:empty", grid: 1, num_warps: 1}
reference:
  launch: {kernel: "tools.tl:compare", grid: "cdiv(words, 2048)", args: {BLOCK: 2048}}
