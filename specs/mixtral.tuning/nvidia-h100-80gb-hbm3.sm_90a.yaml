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
      - {variant: few_experts, sweep: {warps: 4}, source: c8474efb89d1ccd1}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: few_experts, sweep: {warps: 4}, source: 36f889bf5469e711}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 83f53db49ed6aaeb}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 0d2b222108b06db7}
  - kernel: mask
    rules:
      - {when: "rows <= 10", variant: spread, sweep: {slice_bytes: 16384}, source: 5d9277cb0980d894}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 5f1770707250631a}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: ffd17ff92b80359e}
      - {variant: spread, sweep: {slice_bytes: 32768}, source: 5d9277cb0980d894}
  - kernel: sample
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 8c2e73f14f52733d}
      - {when: "not present(k)", variant: spread, sweep: {slice_bytes: 16384}, source: 8c2e73f14f52733d}
      - {variant: spread, sweep: {slice_bytes: 32768}, source: 8c2e73f14f52733d}
