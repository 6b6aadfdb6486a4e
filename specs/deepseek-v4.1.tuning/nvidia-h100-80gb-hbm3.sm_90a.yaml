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
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: d1f8bb509852387d}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 8f1d47fa63635f39}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: false, crowded: false}, source: 8c8656456465a5c3}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 9d084702ea576b65}
      - {variant: few_64, sweep: {warps: 4}, source: 5def50a6187078f6}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 9942baea608838d5}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 429c22483a15025a}
      - {variant: recount_16384, sweep: {warps: 16, rankers: 4}, source: 4e3cf3d79623a8c3}
      - {when: "tokens <= 4608", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 6fe355d9396b3c74}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 88e3159ba8dee6c2}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 8693ffdb62964d15}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 0e18c90f12916e48}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: 6439387dc4f93733}
      - {variant: fused_8, sweep: {aligners: 32, expect_ties: false}, source: 3821a29c3a5c5d57}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: false}, source: 80e90c4257e469cc}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: false}, source: 009c6f485335a9c1}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i32"
    rules:
      - {variant: vectorised, sweep: {warps: 2}, source: 45864383a72cf566}
  - kernel: index_store
    specialisation: "cache_format=fp4, slots_dtype=i64"
    rules:
      - {when: "count <= 80", variant: vectorised, sweep: {warps: 4}, source: 8079fb7ef9950a7f}
      - {variant: vectorised, sweep: {warps: 2}, source: 780c3dcf81299f05}
  - kernel: index_publish
    rules:
      - {variant: every_block, source: 92e7d967d4af9284}
  - kernel: index_select
    rules:
      - {when: "rows <= 36", variant: cluster, sweep: {peers: 8, warps: 8}, source: 12160335749b6e58}
      - {variant: cluster, sweep: {peers: 4, warps: 8}, source: 19b63432d80afbbe}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 874ffb6ed154d10e}
      - {variant: top_k, sweep: {most_bytes: 81920}, source: dff3a4bfbb6beaaf}
      - {variant: gathered, sweep: {most_bytes: 81920}, source: 8cd695725054394c}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 59f305ca3920a767}
      - {when: "rows <= 26 and not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 912b74cc06f6bbc2}
