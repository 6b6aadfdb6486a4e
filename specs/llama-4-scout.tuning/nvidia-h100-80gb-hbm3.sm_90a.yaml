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
      - {when: "tokens <= 144", variant: unaligned, source: 2223966f54b0f29f}
      - {when: "tokens <= 10240", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: b57c56a449557752}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: b57c56a449557752}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 256", variant: decode, sweep: {warps: 4, expect_ties: true}, source: f83a04dc099ca539}
      - {when: "tokens <= 6656", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 5209f031d9031e82}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: 5209f031d9031e82}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: dff693d32e770276}
      - {variant: few_64, sweep: {warps: 4}, source: 3b8a5af660997a41}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 41fb4f2f96e5a29e}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 497ea539b42e772e}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 3ff6acee970b4e11}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: ddf52c12c257cfb4}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: true}, source: 23a9cdcce5de3038}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 0605dfa5482260b4}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 02ebf71d1dc8e413}
      - {variant: recount_4096, sweep: {expect_ties: true}, source: 11013f371809fe0c}
      - {variant: counted_in_clusters, sweep: {expect_ties: true}, source: a50111af83252d15}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 78f910aa0a8cd348}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: true}, source: 3ae0b2a5994900c4}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: e079c0a8e83f5e90}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: f819860497a3b2ed}
      - {variant: recount_4096, sweep: {expect_ties: true}, source: 5391417b692d8f76}
      - {variant: counted_in_clusters, sweep: {expect_ties: true}, source: 22c245d5428ec493}
