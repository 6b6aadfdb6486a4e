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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 83b3105760650ff7}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 30795bee023e7547}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 8776cbf6c9a5cb17}
      - {when: "tokens <= 10240", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 6e5e22634f68eaa7}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true, crowded: true}, source: 6e5e22634f68eaa7}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 9404356b09f12137}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: be5932fef1db41d3}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 1fd1a186004692b1}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 6bc6093bef7db158}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: 190a1f668ca9be29}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 3cebf5b22223a51a}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 10cfdfe7e632e4ba}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 9b1b5316f9132bc2}
