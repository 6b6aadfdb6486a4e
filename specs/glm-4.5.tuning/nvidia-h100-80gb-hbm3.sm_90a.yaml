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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: a408f009191479c0}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 4608", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 435328dc3a174456}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: a872923673d21ac5}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 65c6f14a74ad2ebf}
      - {variant: few_64, sweep: {warps: 4}, source: e1177d5f486ffa64}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: ff7e9254ebeea2d5}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 39f77929d6585c91}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: ca6beb05ac1454e8}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: bc550b5f73c6172e}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 7a838520c423bc09}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 26b52f7c9122577f}
