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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 69ccade53f946336}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 6373b9e793373dc0}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: 954dd6e4bc21cbdc}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 654064ef2bfc5a1b}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: c5f953c27fb3edd0}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: faade59b0d72aaea}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: e16ec728c004ce47}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: false}, source: 7e9a8025373ebcc3}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 671c9ca92c7cefc6}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: d877b99d12041530}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 2}, source: e23caebb8ab86fe6}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i64"
    rules:
      - {when: "count <= 80", variant: vectorised, sweep: {warps: 4}, source: 549a7d549884252f}
      - {variant: vectorised, sweep: {warps: 2}, source: 549a7d549884252f}
  - kernel: index_score
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 15", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 12, streaming: true}, source: 3bc7ab2669e9faa2}
      - {when: "rows <= 56", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: true, team_rows: 6, streaming: true}, source: 3bc7ab2669e9faa2}
      - {variant: tensor_cores_pages, sweep: {staged: true, warps: 8, depth: 4, pairs: true, team_rows: 12, streaming: false}, source: dd2e7622e4dfbf6f}
  - kernel: index_score
    specialisation: "cache_format=bf16"
    rules:
      - {when: "rows <= 18", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: c76fe86f1761ac69}
      - {when: "rows <= 224", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 6, streaming: false}, source: c76fe86f1761ac69}
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: c76fe86f1761ac69}
  - kernel: index_score_live
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 18", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 12, streaming: true}, source: e88cd9593470d74e}
      - {when: "num_requests <= 10", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: true, team_rows: 12, streaming: true}, source: e88cd9593470d74e}
  - kernel: index_score_live
    specialisation: "cache_format=bf16"
    rules:
      - {when: "rows <= 15", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 016a5db0e28ed6fd}
      - {when: "rows <= 320", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 6, streaming: false}, source: 016a5db0e28ed6fd}
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 016a5db0e28ed6fd}
  - kernel: index_publish
    rules:
      - {variant: every_block, source: 1e0bf07433a616eb}
  - kernel: index_score_candidates
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 12", variant: tensor_cores_pages, sweep: {warps: 8, depth: 1, streaming: true}, source: 1b65d4295358cd68}
      - {when: "rows <= 128", variant: tensor_cores_pages, sweep: {warps: 4, depth: 2, streaming: true}, source: 1b65d4295358cd68}
  - kernel: index_score_candidates
    specialisation: "cache_format=bf16"
    rules:
      - {variant: tensor_cores_pages, sweep: {warps: 4, depth: 1, streaming: false}, source: 3ec93a4a235f59a1}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: 3677342328bb1239}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: 3677342328bb1239}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 6c716642be8db0e1}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: de11412d2cb7365d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 72a4e14133181cd9}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 4617ff5908ec66cc}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: e59f658bbe308ed0}
