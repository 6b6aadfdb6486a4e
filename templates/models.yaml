# What `tilecast init` knows: how configs spell things, what each model type implies, and which kernels a model gets.
# docs/init.md describes the format. The routers and config classes of the transformers package are the authority.
version: 1

# Maps inside a config that hold the language model's keys.
sections: [thinker_config, text_config, language_config, llm_config, ffn_config]

values:
  vocab: {type: int, keys: [vocab_size]}

  zero_experts: {type: int, keys: [zero_expert_num]}
  experts: {type: int, keys: [n_routed_experts, num_local_experts, num_experts, moe_num_experts]}
  topk:
    type: int
    keys: [num_experts_per_tok, num_experts_per_token, experts_per_token, moe_top_k, moe_topk, moe_k, top_k_experts]
  sparse:
    type: bool
    keys: [enable_moe_block]
    else: experts > 1 if experts != none else topk != none
  method: {type: string, keys: [topk_method]}
  scoring:
    type: string
    keys: [scoring_func, score_function, score_func, moe_router_activation, moe_router_activation_func, expert_selection_fn]
    words: {sqrtsoftplus: sqrt_softplus}
    assume: "'softmax'"
  has_bias:
    type: bool
    keys: [use_routing_bias, use_expert_bias, use_moe_router_bias, moe_router_enable_expert_bias]
    assume: method == 'noaux_tc'
  groups: {type: int, keys: [n_group, num_expert_group], assume: 1}
  topk_groups: {type: int, keys: [topk_group], else: 1 if groups == 1 else none}
  norm_order: {type: float, keys: [moe_normalize_expert_weights]}
  renormalize: {type: bool, keys: [norm_topk_prob, moe_renormalize, norm_expert_weight, route_norm], assume: true}
  epsilon: {type: float, assume: 0}
  scale:
    type: float
    keys: [routed_scaling_factor, moe_router_scaling_factor, moe_routed_scaling_factor, router_scaling_factor, route_scale]
    assume: 1
  listed_hash_layers: {type: int, keys: [mlp_layer_types], count: hash_moe}
  hash_layers: {type: int, keys: [num_hash_layers], else: listed_hash_layers}
  softcap: {type: float, keys: [moe_router_logit_softcapping]}
  # Why moe_route cannot stand in for the model's router.
  odd_router: {type: string}

  index_heads: {type: int, keys: [index_n_heads]}
  index_head_dim: {type: int, keys: [index_head_dim]}
  index_topk: {type: int, keys: [index_topk]}
  candidates: {type: int, keys: [candidate_topk_blocks]}
  block_size: {type: int, keys: [candidate_block_size]}
  cache_format: {type: string, assume: "'fp4' if candidates else 'fp8'"}
  scale_format: {type: string, keys: [quantization_config.scale_fmt]}
  odd_indexer: {type: string}

families:
  - model_types:
      [mixtral, minimax, gpt_oss, aria_text, jetmoe, granitemoe, granitemoe_swa, granitemoehybrid, granitemoeshared,
       hunyuan_v1_moe, qwen3_5_moe, qwen3_5_moe_text, qwen3_vl_moe, qwen3_vl_moe_text]
    implies: &softmax
      sparse: experts == none or experts > 1
      scoring: "'softmax'"
      has_bias: false
      groups: 1
      topk_groups: 1
      renormalize: true
      epsilon: 0
      scale: 1
  - model_types: [qwen2_moe, qwen3_moe, olmoe, flex_olmo]
    implies: &softmax_as_configured {<<: *softmax, renormalize: null}
    assume: {renormalize: false}
  - model_types: [qwen3_next, qwen3_omni_moe_text, qwen4_exp_text, mellum]
    implies: *softmax_as_configured
  - model_types: [jamba]
    implies: {<<: *softmax, renormalize: false}
  - model_types: [dbrx]
    implies:
      <<: *softmax
      renormalize: norm_order != none
      odd_router: none if norm_order in (none, 1) else 'normalises its weights by another norm than their sum'
  - model_types: [cohere2_moe]
    implies: {<<: *softmax, scoring: null, renormalize: scoring == 'softmax' or given == none or given}
  - model_types: [ernie4_5_moe, ernie4_5_vl_moe_text]
    implies: {<<: *softmax, has_bias: true}
  - model_types: [longcat_flash]
    implies: {<<: *softmax, experts: given and given + (zero_experts or 0), has_bias: true, renormalize: false, scale: null}
  - model_types: [deepseek_v2, deepseek_ocr2_text]
    implies:
      <<: *softmax
      groups: given if method == 'group_limited_greedy' else 1
      topk_groups: given if method == 'group_limited_greedy' else 1
      renormalize: false
      scale: null
  - model_types: [mistral4]
    implies:
      <<: *softmax_as_configured
      groups: null
      topk_groups: null
      epsilon: 1e-20
      scale: null
      odd_router: none if groups == topk_groups else 'ranks groups by two experts each, without a bias'

  - model_types: [llama4, llama4_text]
    implies: {<<: *softmax, scoring: "'sigmoid'", renormalize: false}
  - model_types: [minimax_m2]
    implies: &sigmoid {<<: *softmax, scoring: "'sigmoid'", has_bias: true}
  - model_types: [step3p5, step3p7, minimax_m3_vl_text]
    implies: {<<: *sigmoid, scale: null}
  - model_types: [laguna]
    implies: {<<: *sigmoid, scale: null, odd_router: "'caps its logits with tanh' if softcap else none"}
  - model_types: [afmoe, hy_v3]
    implies: {<<: *sigmoid, epsilon: 1e-20, scale: null}
  - model_types: [lfm2_moe]
    implies: {<<: *sigmoid, has_bias: null, renormalize: null, epsilon: 1e-6, scale: null}
    assume: {has_bias: true}
  - model_types:
      [deepseek_v3, kimi_k2, kimi_linear, glm4_moe, glm4_moe_lite, glm4v_moe_text, axk1, dots1, exaone_moe, mimo_v2_flash,
       nemotron_h, solar_open]
    implies: &grouped {<<: *sigmoid, groups: null, topk_groups: null, renormalize: null, epsilon: 1e-20, scale: null}
  - model_types: [deepseek_v32, glm_moe_dsa, axk2, hy_v4]
    implies: {<<: *grouped, cache_format: "'fp8'"}
  - model_types: [glm5_next_text]
    implies: {<<: *grouped, odd_indexer: "'pools its keys'"}
  - model_types: [deepseek_v4]
    implies: &deepseek_v4 {<<: *sigmoid, scoring: null, epsilon: 1e-20, scale: null, cache_format: "'fp4'"}
    assume: {scoring: "'sqrt_softplus'", scale: 1.5, hash_layers: 3}
  - model_types: [deepseek_v41]
    implies: *deepseek_v4
    assume: {scoring: "'sqrt_softplus'", scale: 1.5}

  - model_types: [gemma4_text, diffusion_gemma_text]
    implies: {odd_router: "'multiplies each weight by a scale of its expert'"}
  - model_types: [phimoe]
    implies: {odd_router: "'weighs experts with a sparse mixer'"}
  - model_types: [inkling_text]
    implies: {odd_router: "'normalises routed and shared experts together'"}
  - model_types: [zaya]
    implies: {odd_router: "'may choose to skip the experts'"}
  - model_types: [openai_privacy_filter]
    implies: {<<: *softmax, scale: topk and 1 / topk}
  - model_types: [doge]
    implies: {sparse: false}

notes:
  - {when: sparse and odd_router, say: "this model's router {odd_router}, which moe_route cannot do, so the spec has no routing kernels"}
  - {when: index_topk and odd_indexer, say: "this model's indexer {odd_indexer}, so the spec has no indexer kernels"}
  - {when: vocab == none, say: "the config has no vocab_size, so the spec has no sampling kernels"}

kernels:
  route:
    op: moe_route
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
  align:
    op: moe_align
    when: sparse
    comment: Sorts the routed tokens into blocks of one expert each.
    with: {experts: experts}
    shapes: {topk: topk}
  route_align:
    op: moe_route_align
    comment: Routing and alignment in one call.
    like: route
  mask:
    op: topk_topp_mask
    when: vocab != none
    comment: Applies min-p, top-k and top-p to logits in place.
    with: &logits {vocab: vocab}
  sample:
    op: sample
    when: vocab != none
    comment: Draws each row's token from raw logits.
    with: *logits

  index_store:
    when: &dense_indexer index_topk and not odd_indexer
    comment: Writes indexer keys into the paged cache.
    with: &indexer
      heads: index_heads
      head_dim: index_head_dim
      topk: index_topk
      candidates: candidates if candidates else none
      block_size: block_size if candidates else none
      cache_format: cache_format
      scale_format: scale_format if cache_format == 'fp8' else none
      rounding: "'f32' if cache_format == 'fp8' else none"
  index_score:
    when: *dense_indexer
    comment: Scores every key of the context.
    with: *indexer
  index_score_live:
    op: index_score
    comment: The same, but it leaves columns past a row's length unwritten, as graphs with a large capacity need.
    like: index_score
    with: {fill_tail: false}
  index_publish:
    when: &candidate_indexer index_topk and not odd_indexer and candidates
    comment: Picks the candidate blocks that later layers score.
    with: &candidates {<<: *indexer, candidates: candidates, block_size: block_size}
  index_score_candidates:
    when: *candidate_indexer
    comment: Scores only the candidate blocks.
    with: *candidates
  index_select:
    when: *dense_indexer
    comment: Picks the positions that attention reads.
    with: *indexer
