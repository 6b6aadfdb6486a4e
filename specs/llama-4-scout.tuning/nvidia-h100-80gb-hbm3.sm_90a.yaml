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
      - {when: "tokens <= 256", variant: unaligned, source: dc9f9facd4a1a8aa}
      - {variant: few_experts, sweep: {warps: 2}, source: 60226a34527b4c32}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: few_experts, sweep: {warps: 4}, source: a764c8469cc709d5}
  - kernel: align
    rules:
      - {variant: tiny, source: 6d61847bb96a4450}
      - {variant: few_32, sweep: {warps: 4}, source: 4c635398d5d80c93}
      - {variant: few_64, sweep: {warps: 4}, source: 3f4e585eb5a903d8}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 24e42ae6c961abed}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: ecd98a9354a48779}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 7c9612079b9891fd}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 506b82e0bca18bda}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 5e694961ffb312c8}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 238f8e035d95398d}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: c318a6de88886d4a}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: 5e138e7346a43748}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 955daec11411fdb4}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 59806fdbf8aa69f4}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 5f63c73c0bd3fd48}
