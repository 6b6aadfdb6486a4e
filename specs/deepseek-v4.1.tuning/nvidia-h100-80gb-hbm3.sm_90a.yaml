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
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 6b3cfe5f1628438d}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: 1fdfe63954e14774}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 4608", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: fcda7da0f4c0b321}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: fcda7da0f4c0b321}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 0f1dcb1107061887}
      - {variant: few_64, sweep: {warps: 4}, source: fbffadf9131c7b6c}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: dcac81dfa4748509}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 2295d0d48ba1d79d}
      - {variant: recount_16384, sweep: {warps: 16, rankers: 4}, source: bffa70f1de1c2c2c}
      - {when: "tokens <= 4608", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 64613a4b51da4e8a}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: efc3f2c2756f4808}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 832e5bdf247116d8}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: a66bd355eb06eef2}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: ee99f9bd0c1cc41c}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: false}, source: 79cf53b15e4a3f90}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: cf883c5dc45649a4}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: aef48617985d3846}
