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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: a25a8b17ee7e8ba9}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: d0a0ed74a3de4b8f}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: c79da4cca78a82d9}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 50f4fce609b878b2}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: aedbba05a04a88c8}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 5b9d1398de583875}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 63a49070a411a995}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 69f271c63dcd39dc}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 223647276fb2a6e3}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 186b4ba15c1b5711}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: b2e5ab8b2c436a6d}
