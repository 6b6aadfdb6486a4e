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
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: 724dd22ac85c32e5}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: f70a7010cd72c1ee}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 2, expect_ties: false}, source: 9e2597f3dd86312a}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 4fef7d4e746203f8}
  - kernel: align
    rules:
      - {variant: tiny, source: 0652fa13a866709f}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: dcc6d2e5b98e0948}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: c0fe4678bf8af988}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 98d78c4cf8ba2e99}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 08bafab947b15882}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 4cdd4d25929a0b5f}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 32ea62f79a8e9914}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: ebbbd8b541bca46d}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 0d68e4d9fcca2231}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: ee366c19688a7ddb}
