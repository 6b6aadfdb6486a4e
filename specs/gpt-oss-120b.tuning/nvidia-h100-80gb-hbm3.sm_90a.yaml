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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: f4f6d1da3df2d591}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: ff26f8f378cbaf8a}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 798d3c6c05324571}
      - {variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: c51d6658950d6b37}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: 3b9340064cfe166a}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 5dedd2f955fb6222}
      - {variant: few_64, sweep: {warps: 4}, source: ac180d3af3fbb87d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 44dc0221109660d0}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: fafe6598b935b418}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: ab799a67fb1dfbb7}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 82f3d7afa7546c70}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 055661b877486d14}
