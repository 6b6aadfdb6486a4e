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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 2ad2c7f88ab43f7a}
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 7103d75496f2f5a7}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: df7d1038c0ee7d27}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 0363fea5285eb771}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 43ffaa99f896ced5}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 3ed6105ac8917dcf}
      - {variant: few_64, sweep: {warps: 4}, source: e765a0f437f7b258}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 67393cce2ab19848}
      - {when: "tokens <= 1664", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: dca5fc9195afc482}
      - {when: "tokens <= 2560", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 0db2d08a095f3e05}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 43b61862e09c6974}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: d145ebfa8f6a3522}
  - kernel: index_store
    specialisation: "slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: 9da28012b110ad4c}
  - kernel: index_store
    specialisation: "slots_dtype=i64"
    rules:
      - {when: "count <= 1408", variant: vectorised, sweep: {warps: 2}, source: 82a5d591f660de30}
  # The scorers keep their defaults, which choose by the live lengths. Rules could tell contexts apart only by capacity.
  - kernel: index_select
    rules:
      - {when: "rows <= 18", variant: cluster, sweep: {peers: 8, warps: 16}, source: 4b5d2d10ba10e2f2}
      - {variant: cluster, sweep: {peers: 4, warps: 16}, source: 8f029ffae8f4abc9}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 874ffb6ed154d10e}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: dff3a4bfbb6beaaf}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 8cd695725054394c}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 59f305ca3920a767}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 912b74cc06f6bbc2}
