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
      - {variant: few_experts, sweep: {warps: 4}, source: 8e949e02a9104940}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: few_experts, sweep: {warps: 4}, source: 9010927662a48ef9}
  - kernel: align
    rules:
      - {variant: tiny, source: 24f8d275dc6402f5}
      - {variant: few_32, sweep: {warps: 4}, source: a8b63bed2a171e9b}
      - {variant: few_64, sweep: {warps: 4}, source: 23bb581ab8f980d3}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: c571c8ba781f9431}
      - {variant: recount_4096, sweep: {warps: 16, rankers: 4}, source: 61afb2c1bc779f93}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 32f98de4357a1fb2}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 0470eed159fe9e1c}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 9248e51c4b34c6ac}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 43282ef20f34b582}
  - kernel: mask
    rules:
      - {when: "rows <= 10", variant: spread, sweep: {slice_bytes: 16384}, source: 072f650bcf6d8828}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 9c3c4faced4128f4}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: 0297fab7a1c9dfbf}
      - {variant: spread, sweep: {slice_bytes: 32768}, source: 81857a10e6f918cb}
  - kernel: sample
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 764fde4334fe1915}
      - {when: "not present(k)", variant: spread, sweep: {slice_bytes: 16384}, source: 764fde4334fe1915}
      - {variant: spread, sweep: {slice_bytes: 32768}, source: fc0d43dba4da8685}
