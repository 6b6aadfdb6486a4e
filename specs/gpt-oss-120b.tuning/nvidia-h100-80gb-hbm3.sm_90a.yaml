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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: c60e942a6a665245}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 5a964da906c8c976}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: dad3fe6c88af50c0}
      - {variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: c0f7b6c5087606f4}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: 4de37c2f3414a22f}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 603e5dc4297c13cb}
      - {variant: few_64, sweep: {warps: 4}, source: 11312c2d6228aed0}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 080f97199e4ab4e1}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 88bbde2a58bb2825}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 22647c006e0f844a}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 805437d1285ce89f}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 7a0a07273ee1ad38}
