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
      - {variant: few_experts, sweep: {warps: 4}, source: 732f89f7a15247f3}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: few_experts, sweep: {warps: 4}, source: 6d0009add48bc8bf}
  - kernel: align
    rules:
      - {variant: tiny, source: 41876ce6aca3765e}
      - {variant: few_32, sweep: {warps: 4}, source: 64011dc2e43b49dd}
      - {variant: few_64, sweep: {warps: 4}, source: ba6c2407e5a31666}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: a6714091251afe3d}
      - {variant: recount_4096, sweep: {warps: 16, rankers: 4}, source: 22595a9e5666e9a9}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: a6119f79dcfb19d0}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: a6c3b6de0408cf12}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: cd32a38cc1714fb6}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 46b7f9ecb23c3508}
  - kernel: mask
    rules:
      - {when: "rows <= 10", variant: spread, sweep: {slice_bytes: 16384}, source: 00cd9b1df70ac179}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 57063f69e2c40a1a}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: f2590253f627f8a1}
      - {variant: spread, sweep: {slice_bytes: 32768}, source: 00cd9b1df70ac179}
  - kernel: sample
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: bcbe386e680bbd30}
      - {when: "not present(k)", variant: spread, sweep: {slice_bytes: 16384}, source: bcbe386e680bbd30}
      - {variant: spread, sweep: {slice_bytes: 32768}, source: bcbe386e680bbd30}
