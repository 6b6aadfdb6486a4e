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
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 10a48f776c11904e}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 252a6dd9fbcc6ad3}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: 964efef08d37d404}
      - {when: "tokens <= 10240", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true, crowded: true}, source: 255deefd99bc2c04}
      - {variant: prefill, sweep: {warps: 4, rows: 8, expect_ties: true, crowded: true}, source: 232ff2ba453918fe}
  - kernel: align
    rules:
      - {variant: tiny, source: 55b65e0adc1cfc88}
      - {variant: few_32, sweep: {warps: 4}, source: b732ba4080208126}
      - {variant: few_64, sweep: {warps: 4}, source: bb86dee5fc3cf658}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 35c4cc6e09d9c59b}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: cadbda7f58538a2a}
      - {when: "tokens <= 6656", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 79f554880898ac35}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: e87243a29d04b42f}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 4a2384a8d99ef4d4}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 8fec879f707a33d0}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 144adb61d88548cd}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: bf2b398dfdc0593a}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 11497d92502cf076}
  - kernel: sample
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: 1c2586effda3e540}
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: c823a64457964a6b}
