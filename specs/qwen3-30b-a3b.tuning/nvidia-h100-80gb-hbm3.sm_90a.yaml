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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 8aa23e67a7e22291}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: cb66787c1996f5ec}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: b732ba4080208126}
      - {variant: few_64, sweep: {warps: 4}, source: bb86dee5fc3cf658}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 35c4cc6e09d9c59b}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: a5349563d6fedf4c}
      - {when: "tokens <= 3328", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 79f554880898ac35}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 423eacee49ea10d1}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: d1c6baf25cc70da7}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 6215143a06274b70}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 65af0f1c8f5394de}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 9ab243ce7315ac0c}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 9bab57a05295aada}
      - {when: "rows <= 128", variant: packed, sweep: {slice_bytes: 51200}, source: 0432ee60a80c0d8f}
