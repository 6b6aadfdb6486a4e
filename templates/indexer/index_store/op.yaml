version: 2
description: Quantises indexer keys and writes them to their slots of the cache.
include: [{file: ../../indexer/constants.yaml, names: all}]

arguments:
  keys: {dtype: bf16, shape: [count, head_dim]}
  slots: {dtype: [i32, i64], shape: [count]}
  cache:
    - {when: paged, role: in_place, dtype: u8, shape: [pages, page_bytes], strides: split_rows}
    - {role: in_place, dtype: bf16, shape: [stored, head_dim]}
define:
  slot_count: min(size(cache, 0) * (page_size if paged else 1), 2**31 - 1)
  cache_stride: stride(cache, 0) * sizeof(cache)

variants:
  - name: vectorised
    when: aligned(keys, 16) and aligned(cache, 16)
    launch: {kernel: store.tl:store, grid: "cdiv(count * head_dim, 256 * warps)", num_warps: warps}
    sweep: {warps: [4, 2, 8]}

reference:
  launch: {kernel: store.tl:store, grid: "cdiv(count * head_dim, 1024)", num_warps: 4}

examples:
  shapes: {count: [8, 1024, 16384]}
  let: {pages: "cdiv(2 * count, page_size)", stored: 2 * count}
  inputs:
    slots: {permutation: [0, 2 * count]}
    cache: {integers: [0, 100]}
  floor: {bytes: count * (2 * head_dim + key_bytes + scale_bytes)}
  cases:
    normal: {timed: true}
    any_bits:
      shapes: {count: [37]}
      inputs: {keys: {bits: random}, slots: {permutation: [-20, 2 * count + page_size + 20]}}

compare: bits
