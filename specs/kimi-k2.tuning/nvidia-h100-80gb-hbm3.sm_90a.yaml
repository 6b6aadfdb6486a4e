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
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: fa214552a27b06dc}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 3f8f4283934791e0}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: 252885f9b2ef8c7c}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 2d3412c280f60840}
  - kernel: align
    rules:
      - {variant: tiny, source: e43afc46b37d3261}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: d9e0545929a3d0a2}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 5404616155ef3905}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: d6fbbe49394c5ae5}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 50970f1537ee13e6}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 69aee7b7c24bb2b7}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 0fb394a437de3b59}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 152e2321fcd72ca1}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: ebe50afb5e129781}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 19296926ae1b1080}
