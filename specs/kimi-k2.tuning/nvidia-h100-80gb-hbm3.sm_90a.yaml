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
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: 2c9e6ea3a7841eb3}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 375ddd398889f8eb}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: a71358586ea21313}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 28af7113a3d3350b}
  - kernel: align
    rules:
      - {variant: tiny, source: e43afc46b37d3261}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: e437cf035dfb5cc8}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 52b23bc28d6e415b}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 69abcd9e43cb6b7b}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 144e5e661f439d1e}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 6b57f81fc12684ff}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 475e7e4bf595d359}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 6bae2da2d610048f}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: def13bee5e559f81}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: b3e4c5c082e315c6}
