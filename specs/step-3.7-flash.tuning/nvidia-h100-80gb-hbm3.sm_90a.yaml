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
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 7aced8d552758a1b}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: fff1dd1d1502d90e}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: aed6ab631365d12d}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: 15b8619b3eadd1ce}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 14172d8b01104b2b}
      - {variant: few_64, sweep: {warps: 4}, source: f8c25150bc6a2c30}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 60b6ab991c5c765b}
      - {when: "tokens <= 1536", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: e583e6ae46ee86b6}
      - {when: "tokens <= 2816", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: a2236e539ff9cd84}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: f8efb42615a6aa14}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 6f5f6c77e829b291}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: c5809abda1831ea8}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 17f7268b526ec7cf}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: cb5990c2476932b7}
