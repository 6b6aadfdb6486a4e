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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: f0c9537fc86a9679}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 6dd179e19e3fcfcf}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: ad11d105fa67c9af}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 50f4fce609b878b2}
      - {variant: few_64, sweep: {warps: 4}, source: 92ff18c3ae87ec4d}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 3e67a62c7ec6973c}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 4661a408d45fc64c}
      - {variant: recount_16384, sweep: {warps: 16, rankers: 4}, source: 55ddae985f386b37}
      - {when: "tokens <= 4608", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 02f26957d5548d3b}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 574f38408a23337d}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: c82c0280c62cbc12}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 7ac53c1206895084}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: b99b6574c9a68c3f}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: false}, source: c023565b2590e70b}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 40770ae7f422ca3e}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 92f17c47cf153348}
  - kernel: index_store
    specialisation: "slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 2}, source: b64f6b9666bb718f}
  - kernel: index_store
    specialisation: "slots_dtype=i64"
    rules:
      - {when: "count <= 80", variant: vectorised, sweep: {warps: 4}, source: a135fca1537f14ca}
      - {variant: vectorised, sweep: {warps: 2}, source: a135fca1537f14ca}
  - kernel: index_score
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 15", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 12, streaming: true}, source: ce97add56b679cf2}
      - {when: "rows <= 56", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: true, team_rows: 6, streaming: true}, source: ce97add56b679cf2}
      - {variant: tensor_cores_pages, sweep: {staged: true, warps: 8, depth: 4, pairs: true, team_rows: 12, streaming: false}, source: 9deae765288faa9e}
  - kernel: index_score
    specialisation: "cache_format=bf16"
    rules:
      - {when: "rows <= 18", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 960c65be68f3bc17}
      - {when: "rows <= 224", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 6, streaming: false}, source: 960c65be68f3bc17}
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 960c65be68f3bc17}
  - kernel: index_score_live
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 18", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 12, streaming: true}, source: 4db339a10c52ad25}
      - {when: "num_requests <= 10", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: true, team_rows: 12, streaming: true}, source: 4db339a10c52ad25}
  - kernel: index_score_live
    specialisation: "cache_format=bf16"
    rules:
      - {when: "rows <= 15", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 0475f323280d3a56}
      - {when: "rows <= 320", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 6, streaming: false}, source: 0475f323280d3a56}
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 0475f323280d3a56}
  - kernel: index_publish
    rules:
      - {variant: every_block, source: 6cb89e27612c2b23}
  - kernel: index_score_candidates
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 12", variant: tensor_cores_pages, sweep: {warps: 8, depth: 1, streaming: true}, source: 22e514a9fab2320d}
      - {when: "rows <= 128", variant: tensor_cores_pages, sweep: {warps: 4, depth: 2, streaming: true}, source: 22e514a9fab2320d}
  - kernel: index_score_candidates
    specialisation: "cache_format=bf16"
    rules:
      - {variant: tensor_cores_pages, sweep: {warps: 4, depth: 1, streaming: false}, source: 1b594e455bbb6e9c}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: 7fb823065af0ddf9}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: 7fb823065af0ddf9}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 3fe2dbc176b3c743}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: bc475bd5a4e14ec9}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 5c3e64d95499d6fb}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 8e831f6b149754d0}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: cd4f372334168944}
