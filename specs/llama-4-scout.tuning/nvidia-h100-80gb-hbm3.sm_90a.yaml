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
      - {when: "tokens <= 256", variant: unaligned, source: b2f23044d546d7c3}
      - {variant: few_experts, sweep: {warps: 2}, source: 92b17d74dfac076a}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: few_experts, sweep: {warps: 4}, source: cf9ccd6ada2186f8}
  - kernel: align
    rules:
      - {variant: tiny, source: b2a2d1ae8af58e15}
      - {variant: few_32, sweep: {warps: 4}, source: dff693d32e770276}
      - {variant: few_64, sweep: {warps: 4}, source: 3b8a5af660997a41}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 41fb4f2f96e5a29e}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 497ea539b42e772e}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 3ff6acee970b4e11}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: e39c6d4d9b5c832a}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: e3ae16e05047ba6c}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 37ca37cdbd45f619}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: ac7cb4ee570004e5}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: 6b822defc5983441}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 6b822defc5983441}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 339763b9acc8dbd2}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 6f6390612c0154f8}
