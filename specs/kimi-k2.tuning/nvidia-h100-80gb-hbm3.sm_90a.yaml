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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: aefcfd1c8e12d54c}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: 0147370ee6364478}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 8ea5f70d3f463be2}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 0f1dcb1107061887}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 0f6514f99f333fbd}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 5521141e905e33a5}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 3488e52ab2e7d005}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 2b11d53edfef5663}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 59f6bd3d12968233}
