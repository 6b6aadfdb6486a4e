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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: cc199190038624d4}
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 13cd2804457900b7}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: 13cd2804457900b7}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 756d2b328d736d44}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: f7f0adf0c266daf8}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 0f69409e6643b2fe}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 3306f405ecfa2822}
  - kernel: index_store
    specialisation: "slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: a5ad923323929c06}
  - kernel: index_store
    specialisation: "slots_dtype=i64"
    rules:
      - {when: "count <= 1408", variant: vectorised, sweep: {warps: 2}, source: cedcb86365912acf}
  # The scorers keep their defaults, which choose by the live lengths. Rules could tell contexts apart only by capacity.
  - kernel: index_select
    rules:
      - {when: "rows <= 18", variant: cluster, sweep: {peers: 8, warps: 16}, source: 3e9c2bb8a431deb0}
      - {variant: cluster, sweep: {peers: 4, warps: 16}, source: 3e9c2bb8a431deb0}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 3fe2dbc176b3c743}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: bc475bd5a4e14ec9}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 5c3e64d95499d6fb}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 8e831f6b149754d0}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: cd4f372334168944}
