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
      - {when: "tokens <= 4608", variant: batch, sweep: {warps: 4, rows: 1, expect_ties: false}, source: 554c17576cb490bd}
      - {variant: batch, sweep: {warps: 2, rows: 2, expect_ties: false}, source: 554c17576cb490bd}
  - kernel: route
    specialisation: "dtype=bf16"
    rules:
      - {variant: decode, sweep: {warps: 4, expect_ties: false}, source: 13169af09f8bc977}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: false}, source: 0931d8b4ed3b2448}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 208", variant: batch, sweep: {warps: 4, rows: 2, expect_ties: true}, source: 32af90e48d6b8636}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 552d4a9fc1fc7f25}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 59ae828259ab51e4}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 9dbe72bcf3064200}
  - kernel: route_hash
    specialisation: "dtype=f32, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 28c879d5b481fbcd}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i32"
    rules:
      - {when: "tokens <= 144", variant: batch, sweep: {warps: 2, rows: 4, expect_ties: true}, source: 7c129d901d5a7b4c}
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: e4e9676a571f7197}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i32, table_dtype=i64"
    rules:
      - {when: "tokens <= 4608", variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 4480501eba7a729a}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i32"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: 316b6ea8f5abba36}
  - kernel: route_hash
    specialisation: "dtype=bf16, token_ids_dtype=i64, table_dtype=i64"
    rules:
      - {variant: prefill, sweep: {warps: 4, rows: 4, expect_ties: true}, source: a67ccd77083bb2ef}
  - kernel: align
    rules:
      - {variant: few_32, sweep: {warps: 4}, source: 3afb8b3547a4240b}
      - {variant: few_64, sweep: {warps: 4}, source: 0b60737894faab10}
      - {variant: recount_1024, sweep: {warps: 8, rankers: 4}, source: 833560186f56659d}
      - {when: "tokens <= 2048", variant: recount_16384, sweep: {warps: 8, rankers: 4}, source: ca8f65df81c8a9b0}
      - {when: "tokens <= 4608", variant: clustered, sweep: {warps: 8, rankers: 8, parts: 8}, source: 231e1aa47bcc712e}
  - kernel: route_align
    specialisation: "dtype=f32"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: d08bd8196ade9918}
  - kernel: route_align
    specialisation: "dtype=bf16"
    rules:
      - {variant: fused_4, sweep: {aligners: 16, expect_ties: false}, source: d7e75b33edb626cc}
