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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 71bca5670ea08b82}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: bcd36b60857cb88c}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: 5196f83ceab05470}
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
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 1fe399cce9c15e94}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: d1bfef4eb1ec1a95}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 644165a288dd6e35}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: dfd4a528b9631dea}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: false}, source: 88f2559758fec1b6}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 469643cad3e81575}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: "38ee7554e7863095"}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 2}, source: a856b3d2c17bb2fc}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i64"
    rules:
      - {when: "count <= 80", variant: vectorised, sweep: {warps: 4}, source: a01b6793316ee481}
      - {variant: vectorised, sweep: {warps: 2}, source: a01b6793316ee481}
  - kernel: index_score
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 15", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 12, streaming: true}, source: f792ced789268b19}
      - {when: "rows <= 56", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: true, team_rows: 6, streaming: true}, source: f792ced789268b19}
      - {variant: tensor_cores_pages, sweep: {staged: true, warps: 8, depth: 4, pairs: true, team_rows: 12, streaming: false}, source: 93b00613f04811e4}
  - kernel: index_score
    specialisation: "cache_format=bf16"
    rules:
      - {when: "rows <= 18", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 042bfbe87b3b9754}
      - {when: "rows <= 224", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 6, streaming: false}, source: 042bfbe87b3b9754}
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 042bfbe87b3b9754}
  - kernel: index_score_live
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 18", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: false, team_rows: 12, streaming: true}, source: f6d3cb3b1f7a4619}
      - {when: "num_requests <= 10", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 2, pairs: true, team_rows: 12, streaming: true}, source: f6d3cb3b1f7a4619}
  - kernel: index_score_live
    specialisation: "cache_format=bf16"
    rules:
      - {when: "rows <= 15", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 38982a60a6e25b28}
      - {when: "rows <= 320", variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 6, streaming: false}, source: 38982a60a6e25b28}
      - {variant: tensor_cores_pages, sweep: {staged: false, warps: 8, depth: 1, pairs: false, team_rows: 12, streaming: false}, source: 38982a60a6e25b28}
  - kernel: index_publish
    rules:
      - {variant: every_block, source: 4ddce41f269643fe}
  - kernel: index_score_candidates
    specialisation: "cache_format=fp4"
    rules:
      - {when: "rows <= 12", variant: tensor_cores_pages, sweep: {warps: 8, depth: 1, streaming: true}, source: c7fe1d5f6ad2af9b}
      - {when: "rows <= 128", variant: tensor_cores_pages, sweep: {warps: 4, depth: 2, streaming: true}, source: c7fe1d5f6ad2af9b}
  - kernel: index_score_candidates
    specialisation: "cache_format=bf16"
    rules:
      - {variant: tensor_cores_pages, sweep: {warps: 4, depth: 1, streaming: false}, source: 45b50b0a51da9440}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: 561dc045cce0a8f8}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: 561dc045cce0a8f8}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: fb6dfd695383d62e}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: 9c81f307413bfb5d}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: d446c13b427ad520}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: a1d23c73bfde2ab7}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 6b8539bbf1809491}
