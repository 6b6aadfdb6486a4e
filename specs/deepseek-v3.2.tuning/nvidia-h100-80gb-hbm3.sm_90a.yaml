# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H100 80GB HBM3"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: route
    specialisation: "dtype=f32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: da8cbfe3223dae67}
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 6506c7c0157c0f7c}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: 6506c7c0157c0f7c}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 5da795c1260c0827}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 229f72ffb5b1f957}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: c8538dc4ad5b25d2}
      - {variant: few_64, sweep: {warps: 4}, source: d320bb29cf767b6d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: dfbc4f9d7933d2a0}
      - {when: "tokens <= 1664", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 2532fa4d93c4cdbb}
      - {when: "tokens <= 2560", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 3d9d445dabc9e5e7}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 7f44e3ab050356c3}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 0c2462d9841bdcbf}
  - kernel: index_store
    specialisation: "slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: d82dbdb26115fb81}
  - kernel: index_store
    specialisation: "slots_dtype=i64"
    rules:
      - {when: "count <= 1408", variant: vectorised, sweep: {warps: 2}, source: 699c119c04814e90}
  # The scorers keep their defaults, which choose by the live lengths. Rules could tell contexts apart only by capacity.
  - kernel: index_select
    rules:
      - {when: "rows <= 18", variant: cluster, sweep: {peers: 8, warps: 16}, source: d4122d6ae9a6a085}
      - {variant: cluster, sweep: {peers: 4, warps: 16}, source: d4122d6ae9a6a085}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: fb6dfd695383d62e}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 9c81f307413bfb5d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: d446c13b427ad520}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: a1d23c73bfde2ab7}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 6b8539bbf1809491}
