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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: eac545a700cea996}
      - {when: "tokens <= 5632", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 393861c3a06cbffd}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: c834d395ec2c9420}
      - {when: "tokens <= 8192", variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: bd589d45340661fc}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: false, crowded: false}, source: bd589d45340661fc}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 384", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 0ec4f344aa5a6e4a}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: c9f5bda51853d536}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {when: "tokens <= 448", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 5012c8121edb40cd}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 5b28e7e2be6c366d}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {when: "tokens <= 416", variant: decode, sweep: {warps: 4, expect_ties: true}, source: a66ec1fe1bf17f59}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 12db7f10402cead1}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {when: "tokens <= 480", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 62b28b90369b9622}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: d4505d9efdb6a5be}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 183a6da941331424}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: daa1e0ed6ec9b098}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 4b82e47592eb867b}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 513d3707ffed8c03}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 20dbda57b7bf2b37}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 4efbaf5ae2e9d107}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 65c938b263d38b6c}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 9f6192e71b483210}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: aaf960d8c3a40a2c}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 5d44c4a25d1d22b2}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: eb020fb779a78145}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i64"
    rules:
      - {when: "count <= 4608", variant: vectorised, sweep: {warps: 2}, source: d2b90e69c6f8e294}
  - kernel: index_score
    specialisation: "cache_format=fp4"
    rules:
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 6, streaming: true}, source: eea91bf94188146c}
  - kernel: index_score_live
    specialisation: "cache_format=fp4"
    rules:
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 6, streaming: true}, source: 47529596ec83a456}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: f5c4e1bc95b23f39}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: f5c4e1bc95b23f39}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: fb6dfd695383d62e}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 9c81f307413bfb5d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: d446c13b427ad520}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: a1d23c73bfde2ab7}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 6b8539bbf1809491}
