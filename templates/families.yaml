# What each model's code settles for `tilecast init`. docs/init.md describes the format.
#
# `implies` is built into the model's code, and `defaults` are its config class's. They come from transformers 5.17, and
# for the models that it lacks from vLLM 0.36 and SGLang 1.0.1. A value on which the two engines differ is left out.
version: 1

common:
  - &ungrouped {groups: 1, topk_groups: 1}
  - &softmax {<<: *ungrouped, scoring: "'softmax'", has_bias: false, scale: 1}
  - &normalised_softmax {<<: *softmax, renormalize: true}
  - &biased_sigmoid {scoring: "'sigmoid'", has_bias: true}
  - &normalised_sigmoid {<<: [*biased_sigmoid, *ungrouped], renormalize: true}
  - &deepseek_v3 {<<: *biased_sigmoid, epsilon: 1e-20}
  # Ordinary gated experts: which key is their size, and whether the gate's product is rounded to the model's dtype.
  - &mixtral_experts {expert_size: dense_size, rounds_logits: true}
  - &qwen_experts {expert_size: moe_size, rounds_logits: true}
  - &deepseek_experts {expert_size: moe_size}
  - &clamped_experts {<<: *deepseek_experts, limit: swiglu_limit}
  # Attention with grouped queries, and its usual defaults.
  - &llama_attention {grouped: true, rotary_share: 1}
  - &mistral_attention {<<: *llama_attention, uses_window: true, all_layers_slide: true}
  - &qwen3_attention {<<: *llama_attention, qk_norm: "'head'"}
  - &qwen_defaults {norm_epsilon: 1e-6, sliding_window: 4096}
  - &gated_attention {odd_attention: "'is gated, and linear in most layers'"}
  - &fp8_cache {cache_format: "'fp8'", scale_format: "'ue8m0'"}
  # Hopper's engines keep these caches in FP8, and Blackwell's in FP4.
  - &either_cache {cache_format: "'fp4, fp8'", scale_format: "'ue8m0'"}

families:
  # Dense models.
  - names: [llama]
    implies: {<<: *llama_attention, dense_mlp: true}
    defaults: {kv_heads: heads, norm_epsilon: 1e-6}
  - names: [mistral]
    implies: {<<: *mistral_attention, dense_mlp: true}
    defaults: {kv_heads: 8, norm_epsilon: 1e-6, sliding_window: 4096}
  - names: [qwen2]
    implies: {<<: *llama_attention, dense_mlp: true}
    defaults: {<<: *qwen_defaults, kv_heads: 32}
  - names: [qwen3]
    implies: {<<: *qwen3_attention, dense_mlp: true}
    defaults: {<<: *qwen_defaults, kv_heads: 32, head_dim: 128}

  # Softmax, with weights that sum to 1.
  - names: [mixtral, QuantMixtral]
    implies: {<<: [*normalised_softmax, *mixtral_experts, *mistral_attention]}
    defaults: {vocab: 32000, experts: 8, topk: 2, kv_heads: 8, norm_epsilon: 1e-5}
  - names: [minimax, minimax_text_01, minimax_m1]
    implies: {<<: [*normalised_softmax, *mixtral_experts]}
    defaults: {vocab: 32000, experts: 8, topk: 2}
  - names: [gpt_oss]
    implies:
      <<: [*normalised_softmax, *mixtral_experts, *llama_attention]
      activation: "'swigluoai'"
      limit: 7
      expert_bias: true
      uses_window: true
    defaults: {vocab: 201088, experts: 128, topk: 4, kv_heads: 8, head_dim: 64, norm_epsilon: 1e-5, sliding_window: 128}
  - names: [aria_text, aria]
    implies: *normalised_softmax
    defaults: {vocab: 32000, experts: 8, topk: 2}
  - names: [jetmoe]
    implies: *normalised_softmax
    defaults: {vocab: 32000, experts: 8, topk: 2}
  - names: [granitemoe, granitemoe_swa, granitemoehybrid, granitemoeshared]
    implies: {<<: [*normalised_softmax, *mixtral_experts]}
    defaults: {vocab: 32000, experts: 8, topk: 2}
  - names: [hunyuan_v1_moe, HunYuanMoEV1, hunyuan, hunyuan_image_3_moe, HunyuanImage3]
    implies: {<<: *softmax, renormalize: true if topk != 1 else none}  # SGLang leaves a single weight as it is.
    defaults: {vocab: 290943, experts: 1, topk: 1}
  - names: [qwen3_5_moe_text, qwen3_5_moe, intern_s2_preview]
    implies: {<<: [*normalised_softmax, *qwen_experts, *gated_attention]}
    defaults: {vocab: 248320, experts: 256, topk: 8}
  - names: [qwen3_vl_moe_text, qwen3_vl_moe]
    implies: {<<: [*normalised_softmax, *qwen_experts]}
    defaults: {vocab: 151936, experts: 60, topk: 4}
  - names: [iquest_q1]
    implies: *normalised_softmax
    defaults: {experts: 256, topk: 8}
  - names: [moondream3, moondream3_text, HfMoondream]
    implies: *normalised_softmax
    defaults: {experts: 64, topk: 8}
  - names: [minicpm]
    implies: *normalised_softmax
  - names: [mistral_large_3, mistral_large_4]
    marks: [dim, moe]  # Mistral's params.json.
    implies: {scoring: "'softmax'", has_bias: false, renormalize: true}
    defaults: {scale: 1}
  - names: [openai_privacy_filter]
    implies: {<<: *normalised_softmax, scale: topk and 1 / topk}
    defaults: {vocab: 200064, experts: 128, topk: 4}

  # Softmax, renormalised if the config says so.
  - names: [qwen2_moe]
    implies: {<<: [*softmax, *qwen_experts, *llama_attention]}
    defaults: {<<: *qwen_defaults, vocab: 151936, experts: 60, topk: 4, renormalize: false, kv_heads: 16}
  - names: [qwen3_moe]
    implies: {<<: [*softmax, *qwen_experts, *qwen3_attention]}
    defaults: {<<: *qwen_defaults, vocab: 151936, experts: 128, topk: 8, renormalize: false, kv_heads: 4}
  - names: [qwen3_next]
    implies: {<<: [*softmax, *qwen_experts, *gated_attention]}
    defaults: {vocab: 151936, experts: 512, topk: 10, renormalize: true}
  - names: [qwen3_omni_moe_text, qwen3_omni_moe, qwen3_omni_moe_thinker]
    implies: {<<: [*softmax, *qwen_experts]}
    defaults: {vocab: 3584, experts: 128, topk: 8, renormalize: true}
  - names: [qwen3_omni_moe_talker_text]
    implies: *softmax
    defaults: {experts: 128, topk: 8, renormalize: false}
  - names: [qwen4_exp_text, qwen4_exp, qwen4_moe]
    implies: {<<: [*softmax, *qwen_experts]}
    defaults: {vocab: 248320, experts: 512, topk: 10, renormalize: true}
  - names: [olmoe]
    implies: {<<: [*softmax, *mixtral_experts, *llama_attention], qk_norm: "'layer'"}
    defaults: {vocab: 50304, experts: 64, topk: 8, renormalize: false, kv_heads: heads, norm_epsilon: 1e-5}
  - names: [flex_olmo]
    implies: {<<: [*softmax, *mixtral_experts]}
    defaults: {vocab: 100352, experts: 7, topk: 5, renormalize: false}
  - names: [mellum]
    implies: {<<: [*softmax, *qwen_experts]}
    defaults: {vocab: 98304, experts: 64, topk: 8, renormalize: true}
  - names: [dbrx]
    implies: *softmax
    defaults: {vocab: 32000, experts: 4, topk: 1, renormalize: true}
  - names: [step3_text, step3_vl]
    implies: *softmax
    defaults: {experts: 48, topk: 3, renormalize: false}
  - names: [interns2_mobius, interns2_mobius_text]
    implies: *softmax
    defaults: {renormalize: true}
  - names: [deepseek, xverse, XverseMoe]
    implies: *softmax
    defaults: {renormalize: false}
  - names: [interns1_pro, interns1_pro_text, sdar_moe]
    implies: *softmax

  # Other kinds of softmax.
  - names: [jamba]
    implies: {<<: [*softmax, *mixtral_experts], renormalize: false}
    defaults: {vocab: 65536, experts: 16, topk: 2}
  - names: [nomic_bert]
    implies: {<<: *softmax, renormalize: false}
  - names: [ernie4_5_moe]
    implies: &ernie {<<: *normalised_softmax, has_bias: true}
    defaults: {vocab: 103424, experts: 64, topk: 6}
    ignores: &ernie_training
      [moe_norm_min, moe_use_aux_free, moe_gate, moe_capacity, "moe_group*", "moe_multimodal_*", moe_use_hard_gate,
       "moe_*_token_drop", moe_all_to_all_dropout, "moe_dense_experts_*", "moe_fuse_*", "use_recompute_*"]
  - names: [ernie4_5_vl_moe_text, ernie4_5_vl_moe, ernie4_5_moe_vl]
    implies: *ernie
    defaults: {vocab: 103424, experts: 64, topk: 6}
    ignores: *ernie_training
  - names: [longcat_flash, longcat_flash_ngram, LongcatCausalLM]
    implies: {<<: *ungrouped, scoring: "'softmax'", has_bias: true, renormalize: false}
    defaults: {vocab: 131072, experts: 512, zero_experts: 256, topk: 12, scale: 6}
    ignores: [router_bias, nextn_use_scmoe]  # That bias is part of the logits.
  - names: [mistral4]
    implies:
      scoring: "'softmax'"
      has_bias: false
      epsilon: 1e-20
      odd_router: none if groups == topk_groups else 'ranks groups by two experts each, without a bias'
    defaults: {vocab: 131072, experts: 128, topk: 4, renormalize: true, scale: 1}

  # The config chooses the scores.
  - names: [deepseek_v2]
    # Only the engines run noaux_tc. Without it transformers never renormalises, and ranks groups only if asked to.
    implies: &deepseek_v2
      <<: *deepseek_experts
      groups: none if ranks_groups else 1
      topk_groups: none if ranks_groups else 1
      renormalize: none if has_bias else false
    defaults: {vocab: 102400, experts: 64, scoring: "'softmax'", has_bias: false, renormalize: false, scale: 1}
  - names: [deepseek_ocr2_text, deepseek_ocr2]
    implies: *deepseek_v2
    defaults: {vocab: 102400, experts: 64, scoring: "'softmax'", has_bias: false, renormalize: false, scale: 1}
  - names: [deepseek_vl_v2, DeepseekVL2, DeepseekOCR, unlimited_ocr, unlimited_language, UnlimitedOCRV2]
    defaults: {scoring: "'softmax'", has_bias: false, renormalize: false, scale: 1}
  - names: [cohere2_moe]
    implies:
      <<: [*ungrouped, *mixtral_experts]
      has_bias: false
      scale: 1
      renormalize: true if scoring == 'softmax' else none
    defaults: {vocab: 256000, experts: 8, topk: 2, scoring: "'softmax'", renormalize: true}
  - names: [bailing_moe]
    defaults: {has_bias: false, scoring: none if has_bias else 'softmax', scale: 1}
  - names: [bailing_moe_v2, bailing_moe_linear, bailing_hybrid, BailingMoeV2_5, BailingMoeV3, llada2_moe, LLaDA2MoeModelLM]
    defaults: {groups: none}
  - names: [k2_horizon, xllm]
    implies: *ungrouped
    defaults: {scale: 1}
  - names: [flint]  # SGLang's router has a bias, and vLLM's has none.
    implies: {<<: *ungrouped, scale: 1}
    defaults: {experts: 256, topk: 6, scoring: "'sigmoid'", renormalize: true}

  # Sigmoid, without groups.
  - names: [llama4_text, llama4]
    implies:
      <<: [*softmax, *mixtral_experts]
      scoring: "'sigmoid'"
      renormalize: false
      weight_on_input: true
      odd_attention: "'rotates neighbouring columns, and sees a chunk of the context'"
    defaults: {vocab: 202048, experts: 16, topk: 1}
  - names: [minimax_m2]
    implies:
      <<: *normalised_sigmoid
      scale: 1
      expert_size: dense_size
      gate_dtype: "'f32'"
      grouped: true
      qk_norm: "'layer'"
    defaults: {vocab: 200064, experts: 256, topk: 8, dtype: "'bf16'", kv_heads: 8, head_dim: 128, norm_epsilon: 1e-6}
  - names: [minimax_m3_vl_text, minimax_m3_vl, minimax_m3, MiniMaxM3Sparse]
    implies:
      <<: *normalised_sigmoid
      odd_indexer: "'picks blocks of keys for each head'"
      expert_size: dense_size
      gate_dtype: "'f32'"
      activation: "'swigluoai_uninterleave'"
      limit: swiglu_limit
      alpha: swiglu_alpha
      beta: 1
    defaults: {vocab: 200064, experts: 128, topk: 4, scale: 2, swiglu_limit: 7, swiglu_alpha: 1.702}
    ignores: ["index_*", sparse_attention_config]
  - names: [step3p5, step3p7]
    implies:
      <<: [*normalised_sigmoid, *clamped_experts]
      gate_dtype: "'f32'"
      activation: "'swiglustep' if limit else 'silu'"
    defaults: {vocab: 128815, experts: 288, topk: 8, scale: 1}
  - names: [step5, step5_vl]
    implies: *normalised_sigmoid
    defaults: {scale: 1}
  - names: [laguna]
    implies: {<<: [*normalised_sigmoid, *deepseek_experts]}
    defaults: {vocab: 100352, experts: 256, topk: 8, scale: 1}
  - names: [afmoe]
    implies: {<<: [*normalised_sigmoid, *deepseek_experts], epsilon: 1e-20}
    defaults: {vocab: 200192, experts: 64, topk: 6, scale: 1}
  - names: [hy_v3]
    implies: {<<: [*normalised_sigmoid, *deepseek_experts], epsilon: 1e-20}
    defaults: {vocab: 120832, experts: 192, topk: 8, scale: 2.826}
  - names: [lfm2_moe]
    implies: {<<: [*ungrouped, *deepseek_experts], scoring: "'sigmoid'", epsilon: 1e-6, activation: "'silu'"}
    defaults: {vocab: 65536, experts: 32, topk: 4, has_bias: true, renormalize: true, scale: 1}
  - names: [ergo]
    implies: *normalised_sigmoid
    defaults: {topk: 8, scale: 1}
  - names: [alice_ai]
    implies: {<<: [*biased_sigmoid, *ungrouped], scale: 1}
    defaults: {renormalize: true}
  - names: [pangu_ultra_moe, PanguProMoEV2]
    implies: {<<: *ungrouped, scoring: "'sigmoid'"}
    defaults: {has_bias: false}

  # Sigmoid with a bias, in groups.
  - names: [deepseek_v3, kimi_k2, dots_vlm]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: &deepseek_v3_defaults
      {<<: *fp8_cache, vocab: 129280, experts: 256, topk: 8, groups: 8, topk_groups: 4, renormalize: true, scale: 2.5}
  - names: [deepseek_v32]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {<<: *deepseek_v3_defaults, index_heads: 64, index_head_dim: 128, index_topk: 2048}
  - names: [glm4_moe]
    implies:
      <<: [*deepseek_v3, *deepseek_experts]
      gate_dtype: "'f32'"
      grouped: true
      qk_norm: "'head' if has_qk_norm else 'none'"
    defaults:
      {vocab: 151552, experts: 128, topk: 8, renormalize: true, scale: 1, kv_heads: 8, norm_epsilon: 1e-5,
       rotary_share: 0.5}
  - names: [glm4v_moe_text, glm4v_moe]
    implies: {<<: [*deepseek_v3, *deepseek_experts], gate_dtype: "'f32'"}
    defaults: {vocab: 151424, experts: 128, topk: 8, renormalize: true, scale: 1}
  - names: [glm4_moe_lite]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {vocab: 154880, experts: 64, topk: 4, renormalize: true, scale: 1.8}
  - names: [glm_moe_dsa]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults:
      {<<: *fp8_cache, vocab: 154880, experts: 256, topk: 8, renormalize: true, scale: 2.5, index_heads: 32,
       index_head_dim: 128, index_topk: 2048}
  - names: [glm5_next_text, glm5_next]
    implies: {<<: [*deepseek_v3, *clamped_experts], odd_indexer: "'pools its keys'"}
    defaults: {vocab: 154880, experts: 288, topk: 8, renormalize: true, scale: 2.5, swiglu_limit: 10}
    ignores: ["index_kpool*"]
  - names: [hy_v4, hy_v4_vl]
    implies: {<<: [*deepseek_v3, *clamped_experts]}
    defaults:
      {<<: *fp8_cache, vocab: 120832, experts: 256, topk: 8, renormalize: true, scale: 2.827, index_heads: 16,
       index_head_dim: 128, index_topk: 2048, swiglu_limit: 10}
  - names: [hy_v4_flash, hy_v4_flash_text, hy_v4_flash_vl]
    implies: {<<: *deepseek_v3, odd_indexer: "'pools its keys'"}
    defaults: {renormalize: true}
    ignores: ["*compressed_indexer*"]
  - names: [kimi_linear]  # Its scale is 2.446 by default in transformers, and 1 in the engines.
    implies: *deepseek_v3
    defaults: {vocab: 163840, experts: 256, topk: 8, renormalize: true}
  - names: [axk1]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {vocab: 163840, experts: 192, topk: 8, groups: 8, topk_groups: 4, renormalize: true, scale: 2.5}
  - names: [axk2]  # No engine runs it, so nothing settles its cache's format.
    implies:
      <<: *deepseek_v3
      odd_router: none if groups == topk_groups else 'lets experts of dropped groups beat those with negative keys'
    defaults:
      {vocab: 163840, experts: 128, topk: 8, renormalize: true, scale: 2.5, index_heads: 16, index_head_dim: 128,
       index_topk: 2048}
  - names: [dots1]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {vocab: 152064, renormalize: false, scale: 1}
  - names: [exaone_moe]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {vocab: 102400, experts: 64, topk: 8, renormalize: true, scale: 2.5}
  - names: [mimo_v2_flash, mimo_v2]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {vocab: 152576, experts: 256, topk: 8, renormalize: true, scale: 1}
  - names: [nemotron_h, nemotron_h_puzzle]
    implies:
      <<: [*deepseek_v3, *deepseek_experts]
      sparse: false if moe_layers == 0 else none
      activation: "'relu2_no_mul' if hidden_act == 'relu2' else 'an ungated one'"
    defaults: {vocab: 131072, experts: 8, topk: 2, renormalize: true, scale: 1}
  - names: [solar_open]
    implies: {<<: [*deepseek_v3, *deepseek_experts]}
    defaults: {vocab: 196608, experts: 128, topk: 8, renormalize: true, scale: 1}
  - names: [sarvam_mla, sarvam_moe]
    implies: {has_bias: true, renormalize: true}
    defaults: {scoring: "'sigmoid'", scale: 2.5}
  - names: [beam]
    implies: {<<: *biased_sigmoid, renormalize: true}
    defaults: {topk: 8, groups: none}
  - names: [minicpm5_moe, MiniCPM5]
    implies: *biased_sigmoid
    defaults: {experts: 160, topk: 16, renormalize: true, scale: 3.66}
    ignores: [topk_method]
  - names: [dots3_note]
    implies: {scoring: "'sigmoid'"}
    defaults: {<<: *fp8_cache, experts: 128, topk: 6, has_bias: true, renormalize: true, scale: 1}
  - names: [gigachat3_5, gigachat4]
    defaults: {<<: [*biased_sigmoid, *fp8_cache], experts: 64, topk: 6, renormalize: true, scale: 2.5}
  - names: [xing4_0]
    defaults: {<<: *biased_sigmoid, experts: 64, topk: 4, renormalize: true, scale: 2}

  # The square root of softplus.
  - names: [deepseek_v4]
    implies: &deepseek_v4
      {<<: [*ungrouped, *clamped_experts], has_bias: true, renormalize: true, epsilon: 1e-20,
       has_image_bias: vision_layers}
    defaults:
      <<: &deepseek_v4_defaults {<<: *either_cache, scoring: "'sqrt_softplus'", scale: 1.5, swiglu_limit: 10}
      vocab: 129280
      experts: 256
      topk: 6
      hash_layers: 3 if listed_hash_layers == none else listed_hash_layers
      index_heads: 64
      index_head_dim: 128
      index_topk: 512
    ignores: [n_group, topk_group]
  - names: [deepseek_v41, deepseek_v41_text]
    implies: *deepseek_v4
    defaults: *deepseek_v4_defaults
    ignores: [n_group, topk_group]

  # Routers that moe_route cannot match.
  - names: [gemma4_text, gemma4, diffusion_gemma_text, diffusion_gemma]
    implies: {odd_router: "'multiplies each weight by a scale of its expert'"}
  - names: [ernie5_5_moe]
    implies: {odd_router: "'joins two routers, and multiplies each weight by a scale of its expert'"}
  - names: [phimoe]
    implies: {odd_router: "'weighs experts with a sparse mixer'"}
    defaults: {vocab: 32064, experts: 16, topk: 2}
  - names: [inkling_text, inkling, inkling_model, inkling_mm_model, inkling2, inkling2_model, inkling2_loop]
    implies: {odd_router: "'normalises routed and shared experts together'"}
    ignores: [norm_after_topk, gate_activation, rms_norm_eps_moe_gate]
  - names: [zaya]
    implies: {odd_router: "'may choose to skip the experts'"}
    defaults: {vocab: 262272, experts: 16, topk: 1}
    ignores: [skip_expert_mode]
  - names: [grok_1, Grok1Model]
    implies: {odd_router: "'caps its logits with tanh'"}
    ignores: [residual_moe]
  - names: [nemotron4, nemotron4_text]
    implies: {odd_router: "'adds its bias to the logits, before the sigmoid'"}
    ignores: [moe_router_bias_space, "moe_shortcut_*", moe_use_norm_before_up_proj]
  - names: [muse_spark, muse_spark_text]
    implies: {odd_router: "'multiplies its logits by output_multiplier'"}
  - names: [switch_transformers, nllb_moe]
    implies: {odd_router: "'drops the tokens that an expert has no room for'"}
  - names: [doge]
    implies: {odd_router: "'looks its experts up by product keys'"}
    defaults: {sparse: false}
