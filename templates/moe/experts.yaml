# What moe_experts and moe_layer both declare. Each defines `held`, the experts on this rank; `all_ids`, those on all
# ranks; `slots`, a token's ids; and `router_bytes`, the shared memory that a block needs to route.
version: 2

constants:
  width: {type: int, min: 32, max: 65536, example: 3072}
  intermediate: {type: int, min: 32, max: 65536, example: 384}
  dtype: {values: [bf16, f16], default: bf16}
  weight_format: {values: [plain, fp8_block, fp8_channel, mxfp4, int4], default: plain}
  group_size: {values: [32, 64, 128], default: 32}
  activation:
    values: [silu, gelu, gelu_tanh, swigluoai, swigluoai_uninterleave, swiglustep, situ, relu2_no_mul]
    default: silu
  limit: {type: float, min: 0, derive: "7.0 if activation in ('swigluoai', 'swiglustep') else 0.0"}
  alpha: {type: float, derive: "1.702 if activation == 'swigluoai' else 1.0"}
  beta: {type: float, derive: "1.0 if activation in ('swigluoai', 'situ') else 0.0"}
  linear_beta: {type: float, min: 0, default: 0}
  id_dtype: {values: [i32, i64], default: i32}
  expert_bias: false
  weight_on_input: false
  batch_invariant: false

define:
  fp8: weight_format in ('fp8_block', 'fp8_channel')
  four_bit: weight_format in ('mxfp4', 'int4')
  stored_dtype: u8 if weight_format == 'mxfp4' else i32 if four_bit else e4m3 if fp8 else dtype
  per_element: 2 if weight_format == 'mxfp4' else 8 if four_bit else 1  # The columns in a stored element.
  group_dtype: u8 if weight_format == 'mxfp4' else dtype  # Of a 4-bit group's scale.
  gated: activation != 'relu2_no_mul'
  oai: activation in ('swigluoai', 'swigluoai_uninterleave')
  w13_rows: 2 * intermediate if gated else intermediate
  # In rows of w13: from a run to the next of its half, to its partner, and from a row to the next. See strips.tl.
  run_step: 8 if gated and activation != 'swigluoai' else 16
  half_step: 1 if activation == 'swigluoai' else intermediate if gated else 8
  row_step: 2 if activation == 'swigluoai' else 1
  pairs: tokens * slots
  slab: 64 if weight_format == 'plain' else 128  # The columns in 128 bytes of a row, or with 4 bits in 64.
  wide_access: aligned(hidden, 16) and aligned(output, 16) and aligned(w13, 16) and aligned(w2, 16)
    and (not four_bit or (contiguous(w13_scales) and address(w13_scales) % 16 == 0))
    and (not four_bit or (contiguous(w2_scales) and address(w2_scales) % 16 == 0))
  # An expert's pairs, if the routing is even.
  load: pairs // max(all_ids, 1)
  # few.tl has a block for each strip of each pair, which holds the token, and with `fp8_channel` the scales of w2.
  strips: cdiv(w13_rows, 64)
  strip_columns: 32 if gated else 64
  token_bytes: max(next_power_of_2(width) * (1 if fp8 else 2), 1024)
  scale_bytes: 4 * max(next_power_of_2(width), 1024) if weight_format == 'fp8_channel' else 0
  few_bytes: token_bytes + scale_bytes + router_bytes + 4096
  # Sorting wins once the blocks outnumber the multiprocessors, or are too few and too long to keep the memory busy.
  few_limit: 2 if slots * strips <= 66 else 1
  few_tokens: 1 <= tokens <= few_limit and not four_bit and not batch_invariant and few_bytes <= 48 * 1024
    and (slots * strips >= 90 or token_bytes <= 4096)
  # direct.tl reads an expert once for each of its pairs. A warp holds up to 8 slabs of 128 columns in registers.
  up_warps: clamp(cdiv(width, 1024), min(8, cdiv(width, 128)), 16)
  slot_warps: clamp(cdiv(intermediate, 384), 1, max(16 // slots, 1))
  direct_tokens: four_bit and 1 <= tokens <= 2 and not batch_invariant and slots <= 16
    and width <= 1024 * up_warps and intermediate <= 1024 * slot_warps
  # For the examples.
  weight_spread: 1e9 if weight_format == 'int4' else 0.02 if weight_format == 'plain' else 64
  least_scale: 119 if weight_format == 'mxfp4' else 1e-3 if four_bit else 1e-4

require:
  - that: width % 32 == 0 and intermediate % 32 == 0
    else: "width and intermediate must be multiples of 32, not {width} and {intermediate}"
  - {that: group_size == 32 or weight_format == 'int4', else: "{weight_format} takes no group_size"}
  - that: width % group_size == 0 and intermediate % group_size == 0
    else: "width and intermediate must be multiples of group_size, not {width} and {intermediate}"
  - {that: limit == 0 or oai or activation == 'silu' or activation == 'swiglustep', else: "{activation} takes no limit"}
  - {that: limit > 0 or not (oai or activation == 'swiglustep'), else: "{activation} needs a limit above 0"}
  - {that: alpha == 1 or oai, else: "{activation} takes no alpha"}
  - {that: beta == 0 or oai or activation == 'situ', else: "{activation} takes no beta"}
  - {that: beta > 0 or activation != 'situ', else: "situ needs a beta above 0"}
  - {that: linear_beta == 0 or activation == 'situ', else: "{activation} takes no linear_beta"}
  - {that: pairs < 2**31, else: "{tokens} tokens have 2^31 ids or more"}
  - that: not overlaps(output, hidden) or (address(output) == address(hidden) and output_stride0 == hidden_stride0)
    else: "output may be hidden itself, but may not overlap it in another way"

arguments:
  hidden: {dtype: dtype, shape: [tokens, width]}
  ids: {dtype: id_dtype, shape: [tokens, slots]}
  weights: {dtype: f32, shape: [tokens, slots]}
  w13: {dtype: stored_dtype, shape: [held, w13_rows, width // per_element]}
  w2: {dtype: stored_dtype, shape: [held, width, intermediate // per_element]}
  w13_scales:
    - {when: weight_format == 'fp8_block', dtype: f32, shape: [held, "cdiv(w13_rows, 128)", "cdiv(width, 128)"]}
    - {when: weight_format == 'fp8_channel', dtype: f32, shape: [held, w13_rows, 1]}
    - {when: four_bit, dtype: group_dtype, shape: [held, w13_rows, width // group_size]}
  w2_scales:
    - {when: weight_format == 'fp8_block', dtype: f32, shape: [held, "cdiv(width, 128)", "cdiv(intermediate, 128)"]}
    - {when: weight_format == 'fp8_channel', dtype: f32, shape: [held, width, 1]}
    - {when: four_bit, dtype: group_dtype, shape: [held, width, intermediate // group_size]}
  w13_bias: {when: expert_bias, dtype: dtype, shape: [held, w13_rows]}
  w2_bias: {when: expert_bias, dtype: dtype, shape: [held, width]}
  expert_map: {dtype: i32, shape: [map_size], optional: true}
  output: {role: out, dtype: dtype, shape: [tokens, width]}
