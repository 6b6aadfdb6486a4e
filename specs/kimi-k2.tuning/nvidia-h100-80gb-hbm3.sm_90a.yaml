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
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: a21808938efe53cf}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 9eac681ef43bcdaf}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: f2bab6211cddec3f}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 7b14012d42d4b97f}
  - kernel: align
    rules:
      - {variant: tiny, source: e43afc46b37d3261}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: db8221d767468b9f}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 0bc232024eee823e}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: cf5cee10173edb48}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 745e14255a86cb2b}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 2f5e6945e8cdc020}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 9e8b1522c90de7a8}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: be4c4340b17d62af}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: cdf5906078051f02}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 33557f484a2fc0c2}
