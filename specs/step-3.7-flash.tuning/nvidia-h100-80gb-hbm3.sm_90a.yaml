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
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 35ab9455be04025d}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: ad715f50c09e0f34}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 44068d0954e7a6de}
      - {variant: few_64, sweep: {warps: 4}, source: 061d772d0d39907c}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: b33d16fa8403d983}
      - {when: "tokens <= 1664", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 934b14b0be83e317}
      - {when: "tokens <= 2560", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: cc36115063198751}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 573c8ed98756fe4b}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 9f42869dcf35708f}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: cf82f777dc8ab07f}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 84821def1262bddd}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 3d1658cd3cbc9b37}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 6f5b25d3ffbf11d9}
  - kernel: mask
    rules:
      - {when: "rows <= 3", variant: spread, sweep: {slice_bytes: 16384}, source: dfab2cf0c0752041}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 25d7d5e9d615bc5d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: e041f9a67b8d00b5}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 3d8d3588ea6c8776}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: b23f950a323c94bd}
