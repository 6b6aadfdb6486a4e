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
      - {variant: decode, sweep: {warps: 2, expect_ties: true}, source: b56d53c2a53ea981}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: false}, source: 5da702dcd17defe9}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: true}, source: de2e2c324cd96565}
      - {variant: prefill, sweep: {warps: 4, rows: 2, expect_ties: true, crowded: true}, source: 91123075d3fcbe15}
  - kernel: align
    rules:
      - {variant: tiny, source: 382c80176ae940ee}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: d8dd1c6d73b86fd5}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 6e12168a7e269f10}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: a3b90346459df6aa}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: true}, source: 6224784dbbc14715}
      - {when: "tokens <= 22", variant: clustered_32, sweep: {aligners: 32, expect_ties: true}, source: 64cb124bfb208d06}
      - {variant: clustered_32, sweep: {aligners: 64, expect_ties: true}, source: 64cb124bfb208d06}
      - {variant: clustered_128, sweep: {aligners: 64, expect_ties: true}, source: a2698314a0277cf0}
  - kernel: mask
    rules:
      - {variant: spread, sweep: {slice_bytes: 16384}, source: e1782d6bebcc49eb}
  - kernel: sample
    rules:
      - {when: "not present(k)", variant: packed, sweep: {slice_bytes: 65536}, source: 6b070b923a7c8028}
