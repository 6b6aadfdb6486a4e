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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 236fcb370a277f0f}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 780c1d0151a5847f}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 5dedd2f955fb6222}
      - {variant: few_64, sweep: {warps: 4}, source: ac180d3af3fbb87d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 44dc0221109660d0}
      - {when: "tokens <= 1408", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: c190f4f4fec5e12b}
      - {when: "tokens <= 3328", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: ab799a67fb1dfbb7}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: fd004ace4ac6b5c6}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 21781e0a030f7fb8}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 284f3b5934d8e1a0}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 60c09be855140ce6}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: 30583aea740b22aa}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 79e9627836ae139b}
      - {when: "rows <= 128", variant: packed, sweep: {slice_bytes: 51200}, source: b1987300f4c68d95}
