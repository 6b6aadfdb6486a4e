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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: a63ca3ab52afd76a}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 64e62119a7717844}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: a4a3cc592b4c05f8}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: c8538dc4ad5b25d2}
      - {variant: few_64, sweep: {warps: 4}, source: d320bb29cf767b6d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: dfbc4f9d7933d2a0}
      - {when: "tokens <= 1664", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 2532fa4d93c4cdbb}
      - {when: "tokens <= 2560", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 3d9d445dabc9e5e7}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 72d04dad3dba913b}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: ad6dbd5e0af8c2e7}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: e575aa9f3e417a4d}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 010cc36b119b98f9}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: a97a3fb27f1fa545}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 1f464dc76ab06126}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 63b9128091913e0c}
