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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 08c16e28a1fdf09b}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 65761352b3072963}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 605e889c6ddf606b}
      - {when: "tokens <= 10240", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 10ca5416b8b8bfd3}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true, crowded: true}, source: 10ca5416b8b8bfd3}
  - kernel: align
    rules:
      - {variant: tiny, source: a01c837cf5855b89}
      - {variant: few_32, sweep: {warps: 4}, source: 5dedd2f955fb6222}
      - {variant: few_64, sweep: {warps: 4}, source: ac180d3af3fbb87d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 44dc0221109660d0}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: fafe6598b935b418}
      - {when: "tokens <= 6656", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: ab799a67fb1dfbb7}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 04273c97abc70762}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 5f3737dcd19c2894}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 5edaffd87444ba76}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: ad555761daf8ec58}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: 26db45376c8abeb8}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 68ce254863742653}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: af4d21e3bfe40f5d}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 5c3364b675cc4fe3}
