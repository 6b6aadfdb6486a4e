# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: sorted_16, source: fab9ebc4c37b0361}
      - {when: "tokens <= 576", variant: sorted_32, source: 16a650146c4cf907}
      - {variant: sorted_64, source: ad7e01aeba812da0}
