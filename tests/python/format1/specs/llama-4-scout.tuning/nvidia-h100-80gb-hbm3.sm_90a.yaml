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
      - {when: "tokens <= 256", variant: unaligned, source: e8c71437c3365490}
      - {variant: few_experts, sweep: {warps: 2}, source: 4a026608ddc029e7}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: few_experts, sweep: {warps: 4}, source: e201ac3db306376d}
  - kernel: align
    rules:
      - {variant: tiny, source: b2a2d1ae8af58e15}
      - {variant: few_32, sweep: {warps: 4}, source: dff693d32e770276}
      - {variant: few_64, sweep: {warps: 4}, source: 3b8a5af660997a41}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 41fb4f2f96e5a29e}
      - {variant: recount_4096, sweep: {warps: 8, rankers: 4}, source: 497ea539b42e772e}
      - {variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 3ff6acee970b4e11}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 8ab09df4ac379492}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 22bceff82d5366f6}
  - kernel: mask
    rules:
      - {when: "rows <= 4", variant: spread, sweep: {slice_bytes: 16384}, source: 6df642a7ced4329b}
      - {variant: top_k, sweep: {most_bytes: 65536}, source: 1eac7efbe13118a9}
      - {when: "present(k)", variant: gathered, sweep: {most_bytes: 81920}, source: da37539a3c58f503}
      - {variant: gathered, sweep: {most_bytes: 65536}, source: da37539a3c58f503}
      - {variant: packed, sweep: {slice_bytes: 65536}, source: 52751754cb008f08}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 51200}, source: 39e3e0bd85425c04}
