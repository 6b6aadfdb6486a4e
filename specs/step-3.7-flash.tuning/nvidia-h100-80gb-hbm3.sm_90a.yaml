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
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 98dcb820d0df749c}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 9a8ea272e6f6badc}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: b8de992e370f5db4}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: adc01fb8ce5cda5f}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: cf831092f3b26a47}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: d9f66d73d0634c8a}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 366014d0d36f1e13}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 901d70129abd6c33}
  - kernel: mask
    rules:
      - {when: "rows <= 3", variant: spread, sweep: {slice_bytes: 16384}, source: 36d3a6909fba501d}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: c5e91cd686ebcef9}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: a4735a1d8559fd55}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 6a268c9a867e22a8}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 36ebfc1f694dad4c}
