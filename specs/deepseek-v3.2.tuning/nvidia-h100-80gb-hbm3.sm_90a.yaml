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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: c978103a99a75d8b}
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 1ccb61da467f4dd0}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: 1ccb61da467f4dd0}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 5be179af03adc9bb}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: b56dd8c338164dc3}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 5c318d8320fce2b0}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 8236f2c2c3a9b496}
  - kernel: index_store
    specialisation: "slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: d49f4787d09b2467}
  - kernel: index_store
    specialisation: "slots_dtype=i64"
    rules:
      - {when: "count <= 1408", variant: vectorised, sweep: {warps: 2}, source: b607e87788257a82}
  # The scorers keep their defaults, which choose by the live lengths. Rules could tell contexts apart only by capacity.
  - kernel: index_select
    rules:
      - {when: "rows <= 18", variant: cluster, sweep: {peers: 8, warps: 16}, source: 6521efe897509a70}
      - {variant: cluster, sweep: {peers: 4, warps: 16}, source: 6521efe897509a70}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 6c716642be8db0e1}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: de11412d2cb7365d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 72a4e14133181cd9}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 4617ff5908ec66cc}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: e59f658bbe308ed0}
