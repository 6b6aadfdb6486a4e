# Written by `tilecast tune`. A call takes the first rule whose range and whose variant's guard hold.
# Ranked by the simulator's instruction counts. These are no GPU timings, and no GPU uses them.
version: 1
gpu: simulator
capability: 80
driver: 0
target: sm_80
kernels:
  - kernel: k
    rules:
      - {variant: few_4, sweep: {block: 256, warps: 1}, source: 33a44f223e61026c}
      - {variant: any, sweep: {block: 256, warps: 1}, source: ad3d998e86f554a1}
