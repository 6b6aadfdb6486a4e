version: 1
gpu: NVIDIA H100 80GB HBM3
capability: 90
driver: 13000
target: sm_90a
kernels:
  - kernel: route
    specialisation: dtype=f32
    rules:
      - {when: tokens <= 96 and not present(k), variant: decode, sweep: {warps: 2, mode: "'a'"}, source: 0123456789abcdef}
      - {variant: reference}
