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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 5756c710fa7c0dfb}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: d25793f82577c414}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 9b4e2849b38cb8a5}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 018da858a35b1cf7}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: b1f8387848d1c527}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 78b5b2a60798fc33}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: b3c6461593ee7de8}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: dd4b29b808b3fa3d}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 9465dc5827e96e28}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 11b8d1052de4ac08}
