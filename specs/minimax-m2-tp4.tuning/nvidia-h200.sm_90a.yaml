# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: few, source: 383a914efe6aeed3}
      - {variant: sorted_16, source: 2b01b0c1e6345c3f}
      - {when: "tokens <= 640", variant: sorted_32, source: 722dce8f9510a1f4}
      - {variant: sorted_64, source: 8d7d4ece29954ab6}
