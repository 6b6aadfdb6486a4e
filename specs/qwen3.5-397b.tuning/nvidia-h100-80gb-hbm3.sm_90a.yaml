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
      - {variant: decode, sweep: {warps: 2, expect_ties: true}, source: 675165933fa7b18b}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 9cb8727beac523f8}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 50f5279758d024f7}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: fb39283d6e8d6914}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 0eb3436805d21e27}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 3e97102ed53032ae}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 1a47180438dfeaf8}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: d18cbdc402a5bdce}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: d8f3d16c62bedcfe}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 4996edf7fa17fb88}
