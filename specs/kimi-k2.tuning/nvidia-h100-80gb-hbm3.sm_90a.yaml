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
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 41318c2e84c81466}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: e512a59cb1ffba72}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 08bafab947b15882}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: d99a33ed26c1abf5}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: ec05b8d6ba9f4a09}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 116d0f85f7cf72b7}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: c7a273cf2f7897a9}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 09f3fb6b877c82be}
