# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: sorted_8, source: 110d13e490b63efd}
      - {when: "tokens <= 255", variant: sorted_32, source: f902b09367f1e6e9}
      - {when: "tokens <= 768", variant: sorted_64, source: 71b84cf6edcd7622}
