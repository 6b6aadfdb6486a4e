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
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 4f03468742b6edf0}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: ec7504a0e0e2ef13}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: fe605112f48262e0}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 39ca6130db858223}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 99059af8c0c950de}
      - {variant: few_64, sweep: {warps: 4}, source: ad1d968c951d2ba9}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 4e4cc534c1ba6eb4}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 34cfbbf98081316f}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 851a54a4ef09b483}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 49fe6b2231e1b0f4}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: f2208c35594277ca}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 0ed3348074564af2}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 3899a632c3d0af74}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 47c5199b004a41f4}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: e10b344be2d9ebff}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: aecd84cb98a43fc5}
      - {when: "rows <= 63", variant: packed, sweep: {slice_bytes: 51200}, source: 766e792c48f3299b}
