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
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: d28e7433f59cff8c}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 6d0b5fe7a8bd55c7}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 9dd2609aeb8838ac}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: d95b639939006427}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: f7d6065d0622b8e7}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 6a4afac625de2c23}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: eaa87580dde8af41}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: f70a580cd8557474}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 44c68d0cddbe86b9}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: c39bb110aac892ca}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: c8fc2145c863a28e}
      - {when: "rows <= 63", variant: packed, sweep: {slice_bytes: 51200}, source: 51a0399e7cd72f36}
