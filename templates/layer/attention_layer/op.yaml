version: 2
description: A layer up to its MLP or MoE block, which is linear with its norm, attention_decode, and linear again.

include: [{file: ../../layer/attention.yaml, names: all}]

constants:
  width: {type: int, min: 1, max: 65536, example: 2048}
  weight_format: {values: [plain, fp8_block, fp8_channel], default: plain}

define:
  scaled: weight_format != 'plain'
  operand: e4m3 if scaled else dtype
  projected: (heads + 2 * kv_heads) * head_dim
  attended: heads * head_dim

arguments:
  qkv: null
  output: null
  x: {dtype: dtype, shape: [tokens, width]}
  residual: {dtype: dtype, shape: [tokens, width], optional: true}
  norm_weight: {dtype: dtype, shape: [width]}
  qkv_w: {dtype: operand, shape: [projected, width]}
  qkv_scales:
    - {when: weight_format == 'fp8_block', dtype: f32, shape: ["cdiv(projected, 128)", "cdiv(width, 128)"]}
    - {when: weight_format == 'fp8_channel', dtype: f32, shape: [projected, 1]}
  qkv_bias: {dtype: dtype, shape: [projected], optional: true}
  out_w: {dtype: operand, shape: [width, attended]}
  out_scales:
    - {when: weight_format == 'fp8_block', dtype: f32, shape: ["cdiv(width, 128)", "cdiv(attended, 128)"]}
    - {when: weight_format == 'fp8_channel', dtype: f32, shape: [width, 1]}
  out_bias: {dtype: dtype, shape: [width], optional: true}
  y: {role: out, dtype: dtype, shape: [tokens, width]}
  residual_out: {role: out, dtype: dtype, shape: [tokens, width]}

variants:
  - name: chain
    workspace: &workspace
      qkv: {dtype: dtype, shape: [tokens, projected]}
      output: {dtype: dtype, shape: [tokens, attended]}
    launch:
      - &project
        call: linear
        with: {outputs: projected, norm: true, chained: true}
        args: {w: qkv_w, w_scales: qkv_scales, bias: qkv_bias, y: qkv}
      - {call: attention_decode, dependent: early_attention}
      - &finish
        call: linear
        with: {width: attended, outputs: width}
        args: {x: output, w: out_w, w_scales: out_scales, bias: out_bias}
        dependent: early_output
    sweep: {early_attention: [true, false], early_output: [true, false]}

reference:
  workspace: *workspace
  launch:
    - {<<: *project, variant: reference}
    - {call: attention_decode, variant: reference}
    - {<<: *finish, variant: reference, dependent: false}

examples:
  shapes: {tokens: [1, 8, 32, 256]}
  shrink:
    width: min(width, 256 + width % 256)
    heads: heads // kv_heads
    kv_heads: 1
  let: {context: 512, table_pages: "cdiv(8192, page)", pages: "tokens * cdiv(context, page)", known_positions: 4096}
  rotate: [qkv_w, out_w]
  floor: {bytes: (projected + attended) * width * sizeof(operand)}
  inputs:
    residual: {normal: [0, 1]}
    norm_weight: &around_one {uniform: [0.5, 1.5]}
    q_weight: *around_one
    k_weight: *around_one
    qkv_w: {normal: [0, 1 if scaled else width ** -0.5]}
    qkv_scales: {uniform: [0.5 * width ** -0.5, width ** -0.5]}
    out_w: {normal: [0, 1 if scaled else attended ** -0.5]}
    out_scales: {uniform: [0.5 * attended ** -0.5, attended ** -0.5]}
    page_table: {formula: "row * cdiv(context, page) + column"}
    lengths: context
    positions: {integers: [0, known_positions]}
    cos_sin: {uniform: [-1, 1]}
  cases:
    short: {timed: true}
    biased:
      shapes: {tokens: [3, 9]}
      vary: []
      let: {context: 40, known_positions: 50}
      inputs: {qkv_bias: {normal: [0, 0.5]}, out_bias: {normal: [0, 0.5]}, residual: absent}
compare:
  y: &near {relative: 0.13 if fp8 else 2e-2, absolute: 0.3 if scaled else 0.03}
  keys: *near
  values: *near
  residual_out: {relative: 0}
