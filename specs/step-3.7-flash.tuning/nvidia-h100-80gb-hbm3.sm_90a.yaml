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
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 3e49c470bf1c837b}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 1a905ed03b42e7bb}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 230f6c1efd9513f6}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 923e2642ac4fb6b1}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 17126f5fa413d269}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: a6269b4980e9308a}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 411dcf9efc4cd023}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: cffec5d9c1adc183}
  - kernel: mask
    rules:
      - {when: "rows <= 3", variant: spread, sweep: {slice_bytes: 16384}, source: d6ae07dddf9ebdb7}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 6b4ea7d45319153d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 4fe0a014ca8b5eff}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: c0617c4606619564}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 6d184d0e2d9255d8}
