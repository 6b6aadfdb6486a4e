# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: few, source: 579f8ba69ff76cf6}
      - {when: "tokens <= 288", variant: sorted_32, source: 1d480d3c5069f9bf}
      - {variant: sorted_64, source: f9defa32f3f3060d}
