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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 558422b7cd7ba9a2}
      - {when: "tokens <= 5632", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 4823927e4a85d219}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 047a30bfe72bb22c}
      - {when: "tokens <= 8192", variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: 12a24c6372572350}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: false, crowded: false}, source: 12a24c6372572350}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 384", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 14d3ac16327110f2}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 298135c520d55aee}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {when: "tokens <= 448", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 260cdbef3a581615}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: eb551bdce8a9cbe5}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {when: "tokens <= 416", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 7a4f8bcccca61b01}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 748e51e4a84d7169}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {when: "tokens <= 480", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 1c42ced3b69aa96a}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 77ae79ac72916116}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 4d227219b729d9dc}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: a619992e5e3084e0}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 77a0bab4fc2989f3}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 67ec2ed8bc3457ab}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 8c8f493605b3886f}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 1f0d438e485daf0f}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: a3a9474a6db25b04}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 60be62016aa2e838}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 9c047dcb3bcb24a7}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: d9ed852b8aa330e3}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: f2f7a9130d6debdb}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i64"
    rules:
      - {when: "count <= 4608", variant: vectorised, sweep: {warps: 2}, source: 476a21811e4f7456}
  - kernel: index_score
    specialisation: "cache_format=fp4"
    rules:
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 6, streaming: true}, source: 6139a0ed2641d09f}
  - kernel: index_score_live
    specialisation: "cache_format=fp4"
    rules:
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 6, streaming: true}, source: 5c6b2882aa1c613d}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: 62e7da6057320e8c}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: 62e7da6057320e8c}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 6c716642be8db0e1}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: de11412d2cb7365d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 72a4e14133181cd9}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 4617ff5908ec66cc}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: e59f658bbe308ed0}
