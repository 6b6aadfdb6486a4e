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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 001f3fed33c7f764}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 1fbe6e5d659a4058}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: dfbdbaa977f6b974}
      - {when: "tokens <= 10240", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 2beb103d8d292088}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true, crowded: true}, source: 2beb103d8d292088}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: f0aaa313fc20379a}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: f29a00228efa2dee}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 8445c50ffc62ed24}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: c188791c1a1e9d24}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: a8d51fa383903b2e}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 105a548aeecc78a5}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: d942419754beedb1}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 69ada7bf32eb8d87}
