# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: direct_1, source: b00622b9882e325d}
      - {variant: sorted_8, source: 24d452711981fa78}
      - {variant: sorted_16, source: 043cf83d6164b8e9}
      - {variant: sorted_32, source: 1b58a0c48a18dd70}
