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
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 36329d5d340e8ab8}
      - {when: "tokens <= 9216", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: f304b69c60e3e643}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: f304b69c60e3e643}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 2816", variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: b730ae83259ec19d}
      - {when: "tokens <= 8192", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 85bc593f1398e524}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: 85bc593f1398e524}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 3e367b8d5e119220}
      - {variant: few_64, sweep: {warps: 4}, source: 17036fe88d4f0f6f}
      - {variant: recount_1024, sweep: {warps: 16, rankers: 4}, source: e2b8c47922daeaf8}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 6af5be4f4b025990}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {warps: 16, rankers: 4}, source: ac7ba3b55b2b03b3}
      - {when: "tokens <= 13312", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: ebec627c9669015b}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: b7cfc02e813577ac}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: true}, source: 471ff0b049913520}
      - {variant: clustered_32, sweep: {aligners: 32, expect_ties: true}, source: 7bd31200736633ca}
      - {variant: clustered_128, sweep: {aligners: 32, expect_ties: true}, source: 5a9059862a81741f}
      - {variant: recount_4096, sweep: {expect_ties: true}, source: a454d19cef26077a}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {expect_ties: true}, source: af1cb4c3438d39db}
      - {variant: counted_in_clusters, sweep: {expect_ties: true}, source: e8279e81fcb2e4b6}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: ee9b88889e278bb1}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: true}, source: de50526c08b10e85}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: b9fede7faba62617}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 7f117dcf550e3239}
      - {variant: recount_4096, sweep: {expect_ties: true}, source: 8b1abf8a9b478071}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {expect_ties: true}, source: 2bcc3d5731e01bfe}
      - {variant: counted_in_clusters, sweep: {expect_ties: true}, source: 83e1bc444a91cbe3}
