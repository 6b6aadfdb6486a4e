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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 4c3cf0577f24876d}
      - {when: "tokens <= 5632", variant: batch, sweep: {warps: 2, rows: 1, expect_ties: false}, source: 7aeafd623285ecbe}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 14ce52105943c193}
      - {when: "tokens <= 8192", variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: 8b50563e2c98d38b}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: false, crowded: false}, source: 8b50563e2c98d38b}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 384", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 861852aabd7f2740}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 1fd1074f1036c55c}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {when: "tokens <= 448", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 57fbf19393e95efb}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 98125bd3ec991483}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {when: "tokens <= 416", variant: decode, sweep: {warps: 4, expect_ties: true}, source: fa36624c563b89bf}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 2f992bbd9476e6ff}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {when: "tokens <= 480", variant: decode, sweep: {warps: 4, expect_ties: true}, source: 9e4b63f08c9183f8}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 5b22cdd9bd1970e4}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 053ba4cd62947a10}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 6c3e135e047e85cc}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 83ad19c0ab42ee0b}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 3e201e0a039348b3}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 750c549fa49d134f}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 549dfbde143ddd2f}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 8bc1c91c0dc1c408}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: false}, source: 335cb25ddf961a14}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 4d8659807bc52395}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 00d917d95770bca7}
  - kernel: index_store
    specialisation: "slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 4}, source: 4a823718eef843b6}
  - kernel: index_store
    specialisation: "slots_dtype=i64"
    rules:
      - {when: "count <= 4608", variant: vectorised, sweep: {warps: 2}, source: 1c381fab3160887f}
  - kernel: index_score
    rules:
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 6, streaming: true}, source: 8000ed5fb66801ff}
  - kernel: index_score_live
    rules:
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 6, streaming: true}, source: 498c1e789d916f7e}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: df3e3bcbf118834c}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: df3e3bcbf118834c}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 3fe2dbc176b3c743}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: bc475bd5a4e14ec9}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 5c3e64d95499d6fb}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 8e831f6b149754d0}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: cd4f372334168944}
