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
      - {variant: decode, sweep: {warps: 2, expect_ties: true}, source: a2a4614dff0bb3da}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: false}, source: 02e68f8093ae39e6}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 4e98f2be6119acf6}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: true}, source: 732ec56a97d0716a}
  - kernel: align
    rules:
      - {variant: tiny, source: 382c80176ae940ee}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 15332f00fd08863c}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 7e41fc9f369b13ff}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 236a7d9c3858ba67}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: ee122773749b54dc}
      - {when: "tokens <= 22", variant: clustered_32, sweep: {aligners: 32, expect_ties: true}, source: 8f58d9947d344785}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 8f58d9947d344785}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: ec927d34f3a3fe65}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 7d15edf90c9cb7ce}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: 78d2d8196cad0a0d}
