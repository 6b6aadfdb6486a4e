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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: a156249c09bb1f48}
      - {when: "tokens <= 5632", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 1b786f75e28d2e26}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 4aa5b3e1db152f6e}
      - {when: "tokens <= 8192", variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: f93801162a2309e5}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: false, crowded: false}, source: 31b6a685b543ae14}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 384", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 4b78433708e3162a}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: a12077c2341afbe5}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {when: "tokens <= 448", variant: decode, sweep: {warps: 4, expect_ties: true}, source: d79a682d2c83a653}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: f5561a5c57efb11f}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {when: "tokens <= 416", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 3d2cc7929c8d6709}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 58e7998bb2c819af}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {when: "tokens <= 480", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 455dc611ec47a34c}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 70d6acee58953a7d}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 7496c2a47f4f09dd}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 9ae232a32040b7a9}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: ceaaba863217fceb}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 96bd5dd39ad51398}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: e93ae4b276524804}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: b098f1f2672da338}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: c825773ac72862be}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 3b0659433684491f}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 3ed6105ac8917dcf}
      - {variant: few_64, sweep: {warps: 4}, source: e765a0f437f7b258}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 67393cce2ab19848}
      - {when: "tokens <= 2048", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: dca5fc9195afc482}
      - {when: "tokens <= 4608", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 0db2d08a095f3e05}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 322cb14e5eb1b44c}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 53d5e15556253c72}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: f9b7134dc5f4290e}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i64"
    rules:
      - {when: "count <= 4608", variant: vectorised, sweep: {warps: 2}, source: 780c3dcf81299f05}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: 12160335749b6e58}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: 19b63432d80afbbe}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 874ffb6ed154d10e}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: dff3a4bfbb6beaaf}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 8cd695725054394c}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 59f305ca3920a767}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 912b74cc06f6bbc2}
