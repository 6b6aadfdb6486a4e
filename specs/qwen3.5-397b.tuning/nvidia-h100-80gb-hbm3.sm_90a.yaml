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
      - {variant: decode, sweep: {warps: 2, expect_ties: true}, source: b1c9892f5bec0f8d}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: false}, source: bdba3b04b09c81ad}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 2140138ca3fa5641}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: true}, source: b8d0c3c19212a829}
  - kernel: align
    rules:
      - {variant: tiny, source: 382c80176ae940ee}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 52bd817f99ae48ae}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: dd16f0de81fa9d49}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 793acae736398c61}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 13cf54dba1154c70}
      - {when: "tokens <= 22", variant: clustered_32, sweep: {aligners: 32, expect_ties: true}, source: 8cbacb23251b2d09}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 8cbacb23251b2d09}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 19eee308f7fe2ea1}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 76881995ae071550}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: e6e27f6fd94b19c1}
