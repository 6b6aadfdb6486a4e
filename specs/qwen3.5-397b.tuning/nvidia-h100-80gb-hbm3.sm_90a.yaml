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
      - {variant: decode, sweep: {warps: 2, expect_ties: true}, source: 44e3fc48c4d0b95a}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: false}, source: 8f7fd79330dd4f1b}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: a9cb05d04f36d939}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: true}, source: c83f11843c9c4980}
  - kernel: align
    rules:
      - {variant: tiny, source: 66cfa17edaeb6407}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: c26ae923ffb17559}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 761c7a2f05c54274}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 034d163ad05210b2}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 8783e2bc9a091ecd}
      - {when: "tokens <= 22", variant: clustered_32, sweep: {aligners: 32, expect_ties: true}, source: 2d036a601d81f5ee}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: c8a025345c08be61}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: def179baa7026e5b}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 604099d33244a647}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: ea8c9633c78a59db}
