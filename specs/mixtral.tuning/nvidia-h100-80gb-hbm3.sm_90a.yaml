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
      - {when: "tokens <= 4096", variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 6c225c435894b394}
      - {when: "tokens <= 9216", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: d4a0ec5cd488704f}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: d4a0ec5cd488704f}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {when: "tokens <= 2816", variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 4241acee2229ddf6}
      - {when: "tokens <= 8192", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: f80e516d492699e5}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true}, source: f80e516d492699e5}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 64011dc2e43b49dd}
      - {variant: few_64, sweep: {warps: 4}, source: ba6c2407e5a31666}
      - {variant: recount_1024, sweep: {warps: 16, rankers: 4}, source: a6714091251afe3d}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 22595a9e5666e9a9}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {warps: 16, rankers: 4}, source: a6119f79dcfb19d0}
      - {when: "tokens <= 13312", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: a6c3b6de0408cf12}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: bb64de2db60f91b3}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: true}, source: 7c0b230ba1738c77}
      - {variant: clustered_32, sweep: {aligners: 32, expect_ties: true}, source: 95eaceab1ea80feb}
      - {variant: clustered_128, sweep: {aligners: 32, expect_ties: true}, source: b485e133457da2d6}
      - {variant: recount_4096, sweep: {expect_ties: true}, source: 4d4b52460c3c8e35}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {expect_ties: true}, source: 0a7b42be0cbdc75a}
      - {variant: counted_in_clusters, sweep: {expect_ties: true}, source: 9562b1f7556bccce}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: bc2eecd0f4b65a85}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: true}, source: cc7a22ed8a2cd7b1}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 7cf9ae6910291915}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: a1337dd79ca52e6a}
      - {variant: recount_4096, sweep: {expect_ties: true}, source: cd70d8d2f7494b49}
      - {when: "tokens <= 6656", variant: recount_16384, sweep: {expect_ties: true}, source: 676b5954eaa19746}
      - {variant: counted_in_clusters, sweep: {expect_ties: true}, source: b7ec9d7e232529c2}
