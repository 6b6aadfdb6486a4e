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
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: e61a94eca9905c78}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 2e87af31d76b56d8}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 14172d8b01104b2b}
      - {variant: few_64, sweep: {warps: 4}, source: f8c25150bc6a2c30}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 60b6ab991c5c765b}
      - {when: "tokens <= 1664", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: e583e6ae46ee86b6}
      - {when: "tokens <= 2560", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: a2236e539ff9cd84}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: e01f3d5c4f8dc67b}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 85d0676679d7a36a}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 06a6d8b98dcac4dc}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 13ed11b84ab6f527}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: d282540f775d175c}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: e4bad7820b8e853e}
  - kernel: mask
    rules:
      - {when: "rows <= 3", variant: spread, sweep: {slice_bytes: 16384}, source: bcb82d0a25fe3e8a}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 8459ceb09b7093f9}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 9373c8ed29581fdc}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 36cc4fe01e403cab}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: f7448a69ba8cd065}
