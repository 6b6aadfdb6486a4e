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
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 5d48c20b58704d8c}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: 5c138727720f7cd7}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: 8cc7525e691aee0e}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false}, source: 9fe189939537b25d}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 1984ba20f1c87186}
      - {variant: few_64, sweep: {warps: 4}, source: 92badf9deddef451}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 1ceedcf352d28efa}
      - {when: "tokens <= 1536", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 554170dede2913b5}
      - {when: "tokens <= 2816", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: de5f01ba87e36c31}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 9db5d1667b4faac1}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 1d2dc722531b7ce1}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 2442a87b5bb4d4c7}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 8f8ceef2d8ccf13f}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 0af478021af9cd27}
