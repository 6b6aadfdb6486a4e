# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: direct_1, source: 9f68fe2cb8271d0b}
      - {variant: direct_2, source: c0389bcbd7565b7a}
      - {variant: sorted_8, source: 4467e48557eecbbe}
      - {variant: sorted_16, source: 44640864c8ffc4e6}
      - {when: "tokens <= 1280", variant: sorted_64, source: cec8cf2c6c53c3e2}
