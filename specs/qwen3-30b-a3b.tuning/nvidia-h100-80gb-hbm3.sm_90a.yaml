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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 143651ca90f77f21}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: true}, source: c982a6412379a547}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 936959637c5451dc}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 16fd9df32c8a5953}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 603e5dc4297c13cb}
      - {variant: few_64, sweep: {warps: 4}, source: 11312c2d6228aed0}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 080f97199e4ab4e1}
      - {variant: recount_4096, sweep: {warps: 16, rankers: 4}, source: 88bbde2a58bb2825}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: dce1dd85dcda6aa4}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 22647c006e0f844a}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: b650e7000911bae3}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: a7b3947f119765fc}
