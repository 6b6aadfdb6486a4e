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
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 9d769ed838fed517}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 7178bb5c91d977c8}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 680873da50510dc7}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 18a0c2858e2d6d18}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 99059af8c0c950de}
      - {variant: few_64, sweep: {warps: 4}, source: ad1d968c951d2ba9}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 4e4cc534c1ba6eb4}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 34cfbbf98081316f}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 851a54a4ef09b483}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 2d0eaf9b172b06ca}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: b0e85faffb17e13e}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: f6d0149b71ae7268}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: b5f24c2e0114f428}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: a80f22e8d0fd4ec2}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: 346b5dc306517589}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: fc9589ccf56a7741}
      - {when: "rows <= 63", variant: packed, sweep: {slice_bytes: 51200}, source: 0cee10aa6d2878d7}
