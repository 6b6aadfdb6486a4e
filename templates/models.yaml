# How `tilecast init` reads a config: the ways to spell each value, the keys to watch, and the kernels that a model gets.
# families.yaml adds what each model's code settles. docs/init.md describes both formats.
version: 1

# Maps inside a config that hold the language model's keys.
sections: [thinker_config, text_config, language_config, llm_config, ffn_config, moe]

values:
  vocab: {type: int, keys: [vocab_size]}
  # These depend on how a model is served, so only --set gives them.
  top_logprobs: {type: int}
  draft_tokens: {type: int}
  token_limits: {type: bool}

  # Experts that return their input. The router chooses among them too.
  zero_experts: {type: int, keys: [zero_expert_num]}
  experts:
    type: int
    keys: [n_routed_experts, num_local_experts, num_experts, moe_num_experts, n_experts]
    plus: zero_experts
  topk:
    type: int
    keys:
      [num_experts_per_tok, num_experts_per_token, experts_per_token, n_experts_per_tok, moe_top_k, moe_topk, moe_k,
       top_k_experts, moe_router_topk]
  lettered_moe_layers: {type: int, keys: [hybrid_override_pattern], count: "*E*"}
  moe_layers: {type: int, keys: [layers_block_type], count: moe, else: lettered_moe_layers}
  sparse:
    type: bool
    keys: [enable_moe_block, use_moe, is_moe]
    else: experts > 1 if experts != none else topk != none and topk > 0
  has_bias:
    type: bool
    keys:
      - use_expert_bias
      - use_routing_bias
      - use_moe_router_bias
      - use_load_balancing_bias
      - moe_router_enable_expert_bias
      - router_enable_expert_bias
      - router_bias_correction
      - moe_gate_bias
      - topk_method: {noaux_tc: true, greedy: false, gready: false, group_limited_greedy: false}  # DeepSeek spells both.
  scoring:
    type: string
    keys:
      [scoring_func, score_function, score_func, router_score_func, router_score_function,
       moe_router_score_func, moe_router_activation, moe_router_activation_func, moe_gate_act, expert_selection_fn]
    words: {sqrtsoftplus: sqrt_softplus, softmax: softmax, sigmoid: sigmoid}
  ranks_groups:
    type: bool
    keys:
      - use_grouped_topk
      - topk_method: {noaux_tc: true, group_limited_greedy: true}
  needs_groups:
    type: bool
    keys:
      - topk_method: {group_limited_greedy: true}
  groups:
    type: int
    keys:
      - n_group
      - num_expert_group
      - num_expert_groups
      - &greedy {topk_method: {greedy: 1, gready: 1}}
      - &ungrouped {use_grouped_topk: {false: 1}}
    words: {0: 1}
    else: none if needs_groups else 1
  topk_groups:
    type: int
    keys: [topk_group, num_expert_groups_per_tok, *greedy, *ungrouped]
    words: {0: 1}
    else: 1 if groups == 1 else none
  renormalize:
    type: bool
    keys:
      - norm_topk_prob
      - moe_renormalize
      - norm_expert_weight
      - route_norm
      - renorm_strategy: {weights: true}
      - moe_normalize_expert_weights: {1: true, 1.0: true, "null": false, false: false}  # The order of a norm.
  # The engines add nothing to the sum that they divide by.
  epsilon: {type: float, else: 0}
  scale:
    type: float
    keys:
      [routed_scaling_factor, moe_router_scaling_factor, moe_routed_scaling_factor, router_scaling_factor, route_scale,
       routed_scale]
    unused: 1
  listed_hash_layers: {type: int, keys: [mlp_layer_types], count: hash_moe}
  hash_layers: {type: int, keys: [num_hash_layers, n_hash_layers], else: listed_hash_layers}
  vision_layers: {type: int, keys: [vision_n_layers, vision_config.num_hidden_layers]}
  has_image_bias: {type: bool}
  other_experts: {type: int, keys: [mova_num_experts, mtp_num_experts, mtp_n_routed_experts, dspark_n_routed_experts]}

  softcap: {type: float, keys: [moe_router_logit_softcapping]}
  even_groups: {type: int, keys: [router_n_groups], else: 0}
  # Why moe_route cannot stand in for the model's router.
  odd_router:
    type: string
    else: >-
      'caps its logits with tanh' if softcap else
      'takes the same number of experts from every group (router_n_groups)' if even_groups > 1 else none

  # Experts with FP8 weights in blocks take their inputs quantised in groups as wide as a block.
  model_format:
    type: string
    keys:
      - quantization_config.quant_method: {fp8: fp8, fbgemm_fp8: fp8}
      - quantization_config.quant_algo: {fp8: fp8}
      - quantization.qformat_weight: {fp8_e4m3: fp8}
  expert_format:
    type: string
    keys: [expert_dtype, quantization_config.expert_dtype, quantization_config.store_dtype]
    else: model_format
  weight_block: {type: int, keys: [quantization_config.weight_block_size.1]}
  input_scheme: {type: string, keys: [quantization_config.activation_scheme]}
  fp8_blocks: {type: bool, else: expert_format == 'fp8' and weight_block == 128 and input_scheme != 'static'}
  # The same in the words of compressed-tensors. With a second scheme, the experts' is not known.
  input_type: {type: string, keys: [quantization_config.config_groups.group_0.input_activations.type]}
  input_bits: {type: int, keys: [quantization_config.config_groups.group_0.input_activations.num_bits]}
  input_group: {type: int, keys: [quantization_config.config_groups.group_0.input_activations.group_size]}
  second_scheme: {type: int, keys: [quantization_config.config_groups.group_1.weights.num_bits]}
  fp8_inputs: {type: bool, else: input_type == 'float' and input_bits == 8}
  fp8_groups: {type: bool, else: fp8_inputs and input_group == 128 and not second_scheme}
  quantize: {type: bool, else: fp8_blocks or fp8_groups}
  input_scale_format: {type: string, keys: [quantization_config.scale_fmt], words: {float: f32, float32: f32}}

  # The experts' matrices. A family whose experts are known says which key is their size.
  width: {type: int, keys: [hidden_size]}
  dense_size: {type: int, keys: [intermediate_size]}
  moe_size: {type: int, keys: [moe_intermediate_size]}
  expert_size: {type: int}
  latent_width: {type: int, keys: [moe_latent_size, routed_expert_hidden_size]}
  tp: {type: int, else: 1}
  ep: {type: int, else: 1}
  local_experts: {type: int, else: experts // ep if experts and ep and ep > 1 and experts % ep == 0 else none}
  held_experts: {type: int, else: local_experts or experts}
  quant_method: {type: string, keys: [quantization_config.quant_method, compression_config.quant_method]}
  dtype:
    type: string
    keys: [dtype, torch_dtype]
    words: {bfloat16: bf16, float16: f16}
    else: "'bf16' if quant_method == 'mxfp4' else none"  # The engines serve it in no other.
  gate_dtype: {type: string}
  rounds_logits: {type: bool}
  logits_dtype: {type: string, else: dtype if rounds_logits else none}
  swiglu_limit: {type: float, keys: [swiglu_limit, swiglu_limits]}
  swiglu_alpha: {type: float, keys: [swiglu_alpha]}
  limit: {type: float}
  alpha: {type: float}
  beta: {type: float}
  hidden_act:
    type: string
    keys: [hidden_act, mlp_hidden_act]
    words: {swish: silu, gelu_new: gelu_tanh, gelu_pytorch_tanh: gelu_tanh}
  activation: {type: string, else: hidden_act}
  expert_bias: {type: bool}
  weight_on_input: {type: bool}

  # How the experts' weights are quantised, in the words of transformers, ModelOpt, Mistral, MLX and compressed-tensors.
  quant_algo: {type: string, keys: [quantization_config.quant_algo, quantization.qformat_weight]}
  quant_bits: {type: int, keys: [quantization_config.bits, quantization.bits]}
  block_rows: {type: int, keys: [quantization_config.weight_block_size.0]}
  weight_type: {type: string, keys: [quantization_config.config_groups.group_0.weights.type]}
  weight_bits: {type: int, keys: [quantization_config.config_groups.group_0.weights.num_bits], else: quant_bits}
  weight_strategy: {type: string, keys: [quantization_config.config_groups.group_0.weights.strategy]}
  strategy_block: {type: int, keys: [quantization_config.config_groups.group_0.weights.block_structure]}
  fp8_weights: {type: bool, else: weight_type == 'float' and weight_bits == 8 and fp8_inputs and not second_scheme}
  expert_algo: {type: string, keys: [quantization_config.moe_quant_algo]}
  quantisation:
    type: string
    else: expert_algo or expert_format or quant_algo or quant_method or ('integer' if quant_bits else none)
  packing: {type: string, keys: [quantization_config.config_groups.group_0.format, quantization_config.format]}
  group_size: {type: int, keys: [quantization_config.config_groups.group_0.weights.group_size]}
  symmetric: {type: bool, keys: [quantization_config.config_groups.group_0.weights.symmetric], else: true}
  column_order: {type: string, keys: [quantization_config.config_groups.group_0.weights.actorder]}
  transforms: {type: int, keys: [quantization_config.transform_config.config_groups], count: "*"}
  known_groups: {type: bool, else: "group_size in (32, 64, 128)"}
  # Why moe_experts cannot read weights that compressed-tensors has packed into 4 bits.
  odd_packing:
    type: string
    else: >-
      none if weight_bits != 4 or not weight_type else
      'share the model with a second scheme' if second_scheme else
      'take quantised inputs' if input_bits else
      'have zero points' if symmetric == false else
      'are grouped in another order of columns (actorder)' if column_order in ('group', 'dynamic', 'true') else
      'need their inputs transformed (transform_config)' if transforms else
      'have no scale for each 32, 64 or 128 columns' if weight_strategy != 'group' or not known_groups else none
  packed_weights: {type: bool, else: weight_bits == 4 and not odd_packing and not expert_algo}
  weight_format:
    type: string
    else: >-
      'plain' if not quantisation else
      'fp8_block' if (fp8_blocks and block_rows == 128) or (fp8_weights and strategy_block == 128) else
      'fp8_channel' if fp8_weights and weight_strategy == 'channel' else
      'mxfp4' if quantisation == 'mxfp4' or (quantisation == 'fp4' and model_format == 'fp8') else
      'mxfp4' if packed_weights and packing == 'mxfp4-pack-quantized' and group_size == 32 else
      'int4' if packed_weights and packing == 'pack-quantized' and weight_type == 'int' else none
  # The engines give each rank whole groups of MXFP4, and fill the last ranks' up with zeros.
  pads_experts: {type: bool, else: weight_format == 'mxfp4' and expert_size and tp > 0 and expert_size % 32 == 0}
  intermediate:
    type: int
    else: >-
      none if not (expert_size and tp and tp > 0) else
      round_up(cdiv(expert_size, tp), 32) if pads_experts else expert_size // tp
  unquantised_experts:
    type: int
    keys: &unquantised
      [quantization_config.modules_to_not_convert, quantization_config.ignored_layers, quantization_config.ignore]
    count: "*[.*]experts*"

  # Attention. A family implies `grouped` if its layers are RMS norm, projection, attention_decode and projection.
  grouped: {type: bool}
  odd_attention: {type: string}
  latent_rank: {type: int, keys: [kv_lora_rank]}
  heads: {type: int, keys: [num_attention_heads]}
  kv_heads: {type: int, keys: [num_key_value_heads], unused: heads}
  even_head_dim: {type: int, else: width // heads if width and heads else none}
  head_dim: {type: int, keys: [head_dim], else: even_head_dim}
  norm_epsilon: {type: float, keys: [rms_norm_eps]}
  has_qk_norm: {type: bool, keys: [use_qk_norm]}
  qk_norm: {type: string, keys: [{qk_norm_type: {per_layer: layer, per_head: head}}], else: "'none'"}
  rotary_share: {type: float, keys: [partial_rotary_factor, rope_parameters.partial_rotary_factor]}
  rotary_dim:
    type: int
    keys: [rotary_dim]
    else: head_dim and int(head_dim * (1 if rotary_share == none else rotary_share))
  interleaved_rotary: {type: bool, keys: [rope_interleaved, rope_interleave]}
  rotary_axes: {type: int, keys: [rope_parameters.mrope_section, rope_scaling.mrope_section], count: "*"}
  attention_clip: {type: float, keys: [clip_qkv, attn_logit_softcapping]}
  uses_window: {type: bool, keys: [use_sliding_window]}
  sliding_window: {type: int, keys: [sliding_window]}
  window: {type: int, else: sliding_window if uses_window else none}
  all_layers_slide: {type: bool}
  page: {type: int}
  cache_dtype: {type: string}
  attention_tp: {type: int, else: tp * ep if tp and ep else none}
  shares_heads:
    type: bool
    else: >-
      heads and kv_heads and attention_tp and min(kv_heads, attention_tp) > 0 and heads % attention_tp == 0
      and max(kv_heads, attention_tp) % min(kv_heads, attention_tp) == 0 and heads % kv_heads == 0
  rank_heads: {type: int, else: heads // attention_tp if shares_heads else none}
  rank_kv_heads: {type: int, else: "max(kv_heads // attention_tp, 1) if shares_heads else none"}
  rank_qk_norm: {type: string, else: "'none' if qk_norm == 'layer' and attention_tp != 1 else qk_norm"}
  dense_mlp: {type: bool}
  unquantised_modules: {type: int, keys: *unquantised, count: "*attn"}
  unquantised_patterns: {type: int, keys: *unquantised, count: "*attn*[*$]"}
  unquantised_matrices: {type: int, keys: *unquantised, count: "*[qkvo]_proj"}
  projection_format:
    type: string
    # MXFP4 checkpoints quantise only their experts.
    else: >-
      'plain' if quant_method == 'mxfp4' else
      none if weight_format in ('mxfp4', 'int4') else
      none if unquantised_modules or unquantised_patterns or unquantised_matrices else weight_format

  index_heads: {type: int, keys: [index_n_heads]}
  index_head_dim: {type: int, keys: [index_head_dim]}
  index_topk: {type: int, keys: [index_topk]}
  candidates: {type: int, keys: [candidate_topk_blocks]}
  block_size: {type: int, keys: [candidate_block_size]}
  # The engines fix these two in a model's code, however its weights are quantised.
  cache_format: {type: strings}
  scale_format: {type: string, else: "'f32' if cache_format in ('fp4', 'bf16') else none"}
  # Why the indexer's operators cannot stand in for the model's.
  odd_indexer: {type: string}

# A key that matches, that no value reads and that is not harmless stops the kernels of its part.
watched:
  indexer: ["index_*", "*indexer*", "*_index_topk*", "candidate_*", "sparse_*", "*_sparse_att*", dsa, "dsa_*", "*_dsa"]
  router:
    ["*expert*", "*moe*", "*rout*", "*topk*", "*top_k_*", "*_top_k", "*scoring*", "*score_*", "renorm*", "*_renorm*",
     "*hash_layer*", "gate_*", "*gating_func*", n_group, "group_limited*", multi_gate, "*capacity*", "*load_balanc*"]

harmless:
  # Other networks, and what is no part of one.
  ["vision_*", "*_vision_config", "visual*", "audio_*", "talker_*", "code2wav_*", "quantization*", compression_config,
   auto_map, id2label, label2id, "base_model_*_plan", candidate_resolutions, linear_attn_config, "sparse_pred*",
   # The experts' sizes, and what they do.
   "*intermediate_size*", "*hidden_size", "*latent_size", "*hidden_dim", "*inner_dim", "*share*_expert*", "*swiglu*",
   moe_expert_output_rms_norm, latent_moe_use_norm, use_mixed_mlp_moe, zero_expert_type, enable_moe_fp32_combine,
   moe_apply_router_weight_on_input, inference_moe_w13_interleaved,
   # Which layers have experts.
   "moe_layer*", "*_moe_layer*", "moe_every_n_layer*", moe_start_layer, "expert_layer_*", route_every_n, start_layer,
   first_k_dense_replace,
   # The precision of the logits.
   "*router_dtype", router_fp32,
   # Training.
   "*loss*", "*jitter*", "*dropout*", "*update_rate*", load_balance_coeff, output_router_logits,
   # The router of a draft layer or of attention, which has a note.
   mova_num_experts_per_tok, mtp_num_experts_per_tok, dspark_num_experts_per_tok,
   # Which layers run the indexer, and how its queries and keys are made.
   indexer_types, index_topk_freq, index_topk_pattern, index_skip_topk_offset, "index_share_*", "*_source_layer_id*",
   "index*_rope_*", "index*_norm_*", indexer_rotate_activation_enabled, compress_rates, rope_parameters]

notes:
  - when: sparse and odd_router
    say: this model's router {odd_router}, which moe_route cannot do, so the spec has no routing kernels
  - when: sparse and other_experts
    say: the spec has no kernels for this model's second router, of {other_experts} experts, in its attention or draft layers
  - when: sparse and has_image_bias and hash_layers
    say: this model's hash layers route image tokens by a bias, which route_hash cannot do, so it serves text alone
  - when: sparse and not (quantize or fp8_blocks or fp8_groups) and (fp8_inputs or model_format == 'fp8')
    say: route_align does not quantize, as the config does not give its experts FP8 inputs in groups of 128
  - when: sparse and pads_experts and intermediate * tp != expert_size
    say: each of {tp} ranks holds {intermediate} of an expert's {expert_size} rows, with zeros after the last
  - when: grouped and shares_heads and rank_qk_norm != qk_norm
    say: the norm of q and k spans the heads of all ranks, so the engine must apply it between qkv and attention
  - when: odd_indexer
    say: this model's indexer {odd_indexer}, so the spec has no indexer kernels
  - when: vocab == none
    say: the config has no vocab_size, so the spec has no sampling kernels; give it with --set vocab=VALUE

kernels:
  route:
    op: moe_route
    part: router
    when: sparse and not odd_router
    comment: Picks each token's experts and their weights.
    with:
      {experts: experts, topk: topk, scoring: scoring, has_bias: has_bias, groups: groups, topk_groups: topk_groups,
       renormalize: renormalize, epsilon: epsilon, scale: scale, dtype: [f32, bf16]}
  route_hash:
    op: moe_route
    when: hash_layers
    comment: For the layers that look their experts up by token id.
    like: route
    with: {hash: true, has_bias: false}
  route_images:
    op: moe_route
    when: has_image_bias and has_bias
    comment: For batches with image tokens, which have a bias of their own.
    like: route
    with: {has_image_bias: true}
  align:
    op: moe_align
    part: router
    when: sparse
    comment: Sorts the routed tokens into blocks of one expert each.
    with: {experts: experts}
    shapes: {topk: topk}
  route_align:
    op: moe_route_align
    comment: Routing and alignment in one call.
    like: route
    with:
      quantize: true if quantize else none
      scale_format: input_scale_format if quantize else none
  layer:
    op: moe_layer
    when: width
    comment: The whole MoE layer, from the gate to the sum.
    like: route
    refusals:
      - when: not expert_size
        say: >-
          init does not know this model's experts, or the config lacks their size; if they are ordinary gated ones, give
          it with --set expert_size=VALUE
      - when: latent_width
        say: the experts work on a projection of the token, {latent_width} wide
      - when: not weight_format and odd_packing
        say: the experts' 4-bit weights {odd_packing}, which moe_experts cannot do
      - when: not weight_format and weight_bits and not odd_packing
        say: the experts' weights are {quantisation} with {weight_bits} bits, in a scheme that moe_experts cannot read
      - when: not weight_format and not weight_bits
        say: the experts' weights are {quantisation}, in a scheme that moe_experts cannot read
      - when: unquantised_experts
        say: >-
          the config leaves some experts unquantised; choose a layer's format with --set weight_format=VALUE and
          --set unquantised_experts=0
      - when: >-
          activation and activation not in
          ('silu', 'gelu', 'gelu_tanh', 'swigluoai', 'swigluoai_uninterleave', 'swiglustep', 'relu2_no_mul')
        say: init knows no activation of moe_experts for {activation}
      - when: limit and activation in ('gelu', 'gelu_tanh', 'relu2_no_mul')
        say: moe_experts cannot clamp the activation {activation}
      - when: swiglu_limit and limit == none
        say: init does not know what this model clamps to {swiglu_limit}; if it is silu's input, pass --set limit=VALUE
      - when: dtype and dtype not in ('bf16', 'f16')
        say: the model's dtype is {dtype}; give the one that it is served in with --set dtype=bf16 or f16
      - when: not (0 < width <= 65536 and width % 32 == 0)
        say: a token's width of {width} is no multiple of 32 up to 65536
      - when: >-
          expert_size
          and not (intermediate and 0 < intermediate <= 65536 and (pads_experts or expert_size % (32 * tp) == 0))
        say: an expert's size of {expert_size} does not give each of {tp} ranks a multiple of 32 up to 65536
      - when: weight_format == 'fp8_block' and intermediate and intermediate % 128
        say: a rank's {intermediate} rows of an expert would cut its FP8 blocks of 128; try another --tp, or --ep
      - when: weight_format == 'int4' and group_size and intermediate and gcd(width, intermediate) % group_size
        say: a rank's {width} by {intermediate} would cut its groups of {group_size}; try another --tp, or --ep
      - when: ep != 1 and not local_experts
        say: "{experts} experts do not form {ep} equal parts; give a rank's with --set local_experts=VALUE"
    with: &layer
      <<: &matrices
        width: width
        intermediate: intermediate
        dtype: dtype
        weight_format: weight_format
        group_size: group_size if weight_format == 'int4' else none
        activation: activation
        limit: limit if limit else none
        alpha: alpha if alpha else none
        beta: beta if beta else none
        expert_bias: true if expert_bias else none
        weight_on_input: true if weight_on_input else none
      local_experts: local_experts if local_experts else none
      gate_dtype: gate_dtype if gate_dtype else none
      logits_dtype: logits_dtype if logits_dtype else none
  layer_hash:
    op: moe_layer
    when: hash_layers
    comment: The same for the layers that look their experts up by token id.
    like: route
    follows: layer
    with: {<<: *layer, hash: true, has_bias: false}
  experts:
    op: moe_experts
    comment: The layer after routing, for an engine that routes by itself.
    follows: layer
    with: {experts: held_experts, topk: topk, <<: *matrices}
  attention:
    op: attention_decode
    when: heads and width and not (window and all_layers_slide)
    comment: Attention for one new token a request, with its norms, its rotation and the cache's write.
    refusals: &attention_refusals
      - {when: latent_rank, say: "the model's attention is latent (MLA), and attention_decode is for grouped queries"}
      - {when: odd_attention, say: "the model's attention {odd_attention}, which attention_decode cannot do"}
      - when: not (grouped or latent_rank or odd_attention)
        say: init does not know this model's attention; if it is a known family's, name that with --set model_type=NAME
      - {when: grouped and (interleaved_rotary or rotary_axes), say: the model does not rotate as GPT-NeoX does}
      - {when: grouped and attention_clip, say: "the model's attention is clipped at {attention_clip}"}
      - {when: "grouped and head_dim not in (64, 128, 256)", say: "a head's size of {head_dim} is not 64, 128 or 256"}
      - when: grouped and not shares_heads
        say: "{attention_tp} ranks cannot share {heads} heads and {kv_heads} keys evenly; try --set attention_tp=VALUE"
      - when: grouped and dtype and dtype not in ('bf16', 'f16')
        say: the model's dtype is {dtype}; give the one that it is served in with --set dtype=bf16 or f16
    with: &attention
      heads: rank_heads
      kv_heads: rank_kv_heads
      head_dim: head_dim
      dtype: dtype
      qk_norm: rank_qk_norm
      epsilon: norm_epsilon
      rotary_dim: rotary_dim
      page: page if page else none
      cache_dtype: cache_dtype if cache_dtype else none
  attention_window:
    op: attention_decode
    when: heads and width and window
    comment: Attention in the layers that have a sliding window.
    refusals: *attention_refusals
    with: {<<: *attention, window: window}
  qkv:
    op: linear
    when: grouped and shares_heads and width and head_dim
    comment: The residual add, the norm and the projection before attention.
    refusals:
      - when: not projection_format
        say: >-
          the projections are {quantisation} in a scheme that linear cannot read, or only some of them are; give a
          layer's format with --set projection_format=VALUE
      - when: projection_format == 'fp8_block' and gcd(rank_heads, rank_kv_heads) * head_dim % 128
        say: a rank's heads would cut FP8 blocks of 128
      - when: dtype and dtype not in ('bf16', 'f16')
        say: the model's dtype is {dtype}; give the one that it is served in with --set dtype=bf16 or f16
    with:
      <<: &projection {dtype: dtype, weight_format: projection_format}
      width: width
      outputs: (rank_heads + 2 * rank_kv_heads) * head_dim
      norm: true
      epsilon: norm_epsilon
  attention_out:
    op: linear
    comment: The projection after attention.
    follows: qkv
    with: {<<: *projection, width: rank_heads * head_dim, outputs: width}
  gate_up:
    op: linear
    when: dense_mlp and dense_size
    comment: The residual add, the norm and the MLP's first two projections.
    follows: qkv
    refusals:
      - when: dense_size % (attention_tp * (128 if projection_format == 'fp8_block' else 1))
        say: "{attention_tp} ranks cannot share the MLP's size of {dense_size} in whole rows and blocks"
    with: {<<: *projection, width: width, outputs: 2 * dense_size // attention_tp, norm: true, epsilon: norm_epsilon}
  down:
    op: linear
    comment: The MLP's last projection.
    follows: gate_up
    with: {<<: *projection, width: dense_size // attention_tp, outputs: width}
  mask:
    op: topk_topp_mask
    when: vocab != none
    comment: Applies min-p, top-k and top-p to logits in place.
    with: {vocab: vocab}
  sample:
    op: sample
    when: vocab != none
    comment: Draws each row's token from raw logits.
    with: &draws {vocab: vocab, top: top_logprobs if top_logprobs else none}
  verify:
    op: verify
    when: vocab != none and draft_tokens
    comment: Checks chains of draft tokens, for speculative decoding.
    with: {<<: *draws, steps: draft_tokens}
  limits:
    op: token_mask
    when: vocab != none and token_limits
    comment: Turns allowed ids, minimum lengths and bad words into a mask for the draw.
    with: {vocab: vocab}

  index_store:
    part: indexer
    when: &dense_indexer (index_topk or index_heads) and not odd_indexer
    comment: Writes indexer keys into the paged cache.
    with: &cached
      <<: &indexer
        heads: index_heads
        head_dim: index_head_dim
        topk: index_topk
        candidates: candidates if candidates else none
        block_size: block_size if candidates else none
      cache_format: cache_format
      scale_format: scale_format
  index_score:
    part: indexer
    when: *dense_indexer
    comment: Scores every key of the context.
    with: *cached
  index_score_live:
    op: index_score
    comment: The same, but it leaves columns past a row's length unwritten, as graphs with a large capacity need.
    like: index_score
    with: {fill_tail: false}
  index_publish:
    part: indexer
    when: &candidate_indexer index_topk and not odd_indexer and candidates
    comment: Picks the candidate blocks that later layers score.
    with: {<<: *indexer, candidates: candidates, block_size: block_size}
  index_score_candidates:
    part: indexer
    when: *candidate_indexer
    comment: Scores only the candidate blocks.
    with: {<<: *cached, candidates: candidates, block_size: block_size}
  index_select:
    part: indexer
    when: *dense_indexer
    comment: Picks the positions that attention reads.
    # It reads no cache. With FP8 alone it names the format as the shipped specs do, whose tuning then fits it.
    with:
      <<: *indexer
      cache_format: cache_format if cache_format == 'fp8' else none
      scale_format: scale_format if cache_format == 'fp8' else none
  index_layer:
    comment: Scoring and selection in one call.
    like: index_score
    with: {has_candidates: true if candidates else none}
