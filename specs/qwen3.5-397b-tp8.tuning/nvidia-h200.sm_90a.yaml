# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
version: 1
gpu: "NVIDIA H200"
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: layer
    rules:
      - {variant: few, source: 5d7b40342273d591}
      - {when: "tokens <= 5", variant: sorted_8, source: cf1682e9963d6d56}
      - {variant: sorted_16, source: d0fd92266253427f}
      - {when: "tokens <= 2507", variant: sorted_64, source: 21215ba574f2fd7f}
      - {variant: sorted_128, source: 413cbaffe6217e83}
