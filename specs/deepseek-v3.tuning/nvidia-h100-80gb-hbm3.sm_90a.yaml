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
      - {when: "tokens <= 4608", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: f361731cb7976ddc}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: f361731cb7976ddc}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 9a3620808d19a55e}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: 5fff1d08efee222d}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 3afb8b3547a4240b}
      - {variant: few_64, sweep: {warps: 4}, source: 0b60737894faab10}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 833560186f56659d}
      - {when: "tokens <= 1664", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: ca8f65df81c8a9b0}
      - {when: "tokens <= 2816", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 231e1aa47bcc712e}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: fe8e7127b4068211}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 81fcffc9255350f7}
