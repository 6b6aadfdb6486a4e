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
      - {when: "tokens <= 4608", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 5c0f89f52d231e1e}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: 5c0f89f52d231e1e}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 0a999b317adf95b0}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: false}, source: 57a8151deb3ce79f}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 208", variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 124a5066622be7ae}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 4e3f5ef0ad58d6cd}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 26989d93548cd76c}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: f661d76c399cf068}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 1557ef0234e4c6f5}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 144", variant: batch, sweep: {warps: 2, rows: 4, expect_ties: true}, source: 391c0da47bf91fb4}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: e3c411a98e17f2ef}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {when: "tokens <= 4608", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: fc5d8eac237111f2}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 24da835588f19c8e}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 1b2826acd7f74807}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: c8538dc4ad5b25d2}
      - {variant: few_64, sweep: {warps: 4}, source: d320bb29cf767b6d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: dfbc4f9d7933d2a0}
      - {when: "tokens <= 2048", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: 2532fa4d93c4cdbb}
      - {when: "tokens <= 4608", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 3d9d445dabc9e5e7}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: f4f1c3ca1fcba1a9}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 44c8ef7a5ad4989f}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 2eaff1f56647f6bc}
  - kernel: sample
    rules:
      - {when: "rows <= 3", variant: spread, sweep: {slice_bytes: 16384}, source: e9e73837969e6942}
      - {when: "not present(k)", variant: spread, sweep: {slice_bytes: 16384}, source: e9e73837969e6942}
      - {when: "present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: 105738dcc29bad7a}
      - {when: "rows <= 30", variant: packed, sweep: {slice_bytes: 51200}, source: 105738dcc29bad7a}
