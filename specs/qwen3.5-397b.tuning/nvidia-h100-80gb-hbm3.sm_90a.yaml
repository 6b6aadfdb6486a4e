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
      - {variant: decode, sweep: {warps: 2, expect_ties: true}, source: 7ce04ce7fb1a686f}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 2f110e3f23e65cbb}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 5691a5332abc9da4}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 9117762846c06d05}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 12f3f6e2d2865732}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 28a44308dc3a3d6f}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 0302a7593c853457}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 0af6975257ecf082}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 360c9ec35185ed59}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: 0501ae503e13c931}
