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
      - {when: "tokens <= 5120", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: ceb3a53c944b874a}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 9f8d11ab47c9bd6d}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: add1f3bd3672868b}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: true}, source: 7a6617bda63aeb3a}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: ef2532af3d25e76b}
      - {variant: few_64, sweep: {warps: 4}, source: 1b513d777bdd1318}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 61ac46cf75d70dda}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 8917685b56983999}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 6b4384cb1a1e9762}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 0c0333826bb40819}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: c05531f2d8c66f48}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: cb129644a5d88822}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 237b01f06a568c94}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 6644b7494f54ab4c}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: c137e5a8462a413b}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 82a6c06993df4235}
      - {when: "rows <= 63", variant: packed, sweep: {slice_bytes: 51200}, source: 301bc1fba1dad923}
