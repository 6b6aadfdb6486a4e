"""Every function of SGLang that the plugin wraps. All go through SGLang's own registry of hooks."""

from collections.abc import Callable
from typing import Any

from sglang.srt.plugins.hook_registry import HookRegistry, HookType

from tilecast.engines.hooks import Hook

INIT_GRAPHS = Hook(
    "sglang.srt.model_executor.model_runner:ModelRunner", "init_cuda_graphs", "self capture_decode_cuda_graph"
)

GATE = Hook(
    "sglang.kernels.ops.moe.moe_fused_gate",
    "moe_fused_gate",
    "scores bias topk scoring_func num_fused_shared_experts renormalize routed_scaling_factor "
    "apply_routed_scaling_factor_on_output moe_softcapping num_expert_group topk_group bias_alt input_ids "
    "bias_alt_token_id num_token_non_padded dp_real_rows renormalize_epsilon packed_out sqrtsoftplus_log1p",
)
WARP_GATE = Hook(
    "sglang.kernels.ops.moe.moe_route_warp",
    "moe_route_warp",
    "scores bias topk scoring_func num_fused_shared_experts renormalize routed_scaling_factor "
    "apply_routed_scaling_factor_on_output num_expert_group topk_group num_token_non_padded renormalize_epsilon "
    "packed_out input_ids bias_alt bias_alt_token_id dp_real_rows",
)
ALIGN = Hook(
    "sglang.srt.layers.moe.moe_runner.triton_utils.moe_align_block_size",
    "moe_align_block_size",
    "topk_ids block_size num_experts ignore_invalid_expert return_inactive_prefix_count pad_expert_ids",
)
EXPERTS = Hook(
    "sglang.srt.layers.moe.moe_runner.triton_utils.fused_moe",
    "fused_experts_impl",
    "hidden_states w1 w2 topk_weights topk_ids b1 b2 inplace activation is_gated apply_router_weight_on_input "
    "use_fp8_w8a8 use_int8_w8a8 use_int8_w8a16 use_int4_w4a16 per_channel_quant w1_scale w2_scale w1_zp w2_zp a1_scale "
    "a2_scale block_shape no_combine routed_scaling_factor gemm1_alpha gemm1_limit filter_expert swiglu_limit "
    "gate_up_interleaved a1_q fuse_swiglu_interleaved defer_sum no_combine_keep_router_weight w2_block_shape",
)
_QUANTIZATION = "sglang.srt.layers.quantization"
LOAD_MXFP4 = Hook(f"{_QUANTIZATION}.mxfp4:Mxfp4MoEMethod", "process_weights_after_loading", "self layer")
LOAD_FP8 = Hook(f"{_QUANTIZATION}.fp8:Fp8MoEMethod", "process_weights_after_loading", "self layer")
WIDEN_MXFP4 = Hook(f"{_QUANTIZATION}.mxfp4", "_dequant_mxfp4_to_bf16", "packed scale")

# `register_sampler_backend` would need a flag besides TILECAST_KERNELS, and SGLang's own draws refuse a new backend.
SAMPLE = Hook(
    "sglang.srt.layers.sampler:Sampler",
    "forward",
    "self logits_output sampling_info return_logprob top_logprobs_nums token_ids_logprobs positions logprob_logits",
)
PIPELINE = Hook(
    "sglang.srt.sampling.sampling_pipeline:SamplingPipeline",
    "sample",
    "self logits_output forward_batch observer graph_token_ids uncommitted_output_ids",
)
RUN_STAGES = Hook(
    "sglang.srt.sampling.sampling_pipeline",
    "_adjust_before_watermark",
    "logits sampling_info observer rows grammar_mask",
)
GATHER_BIASES = Hook("sglang.srt.sampling.logit_bias:LogitBiasStore", "gather", "self slots offsets counts")
VERIFY_STAGES = Hook(
    "sglang.srt.sampling.sampling_pipeline:VerifyStep", "_run_stages", "self logits grammar_mask uncommitted_output_ids"
)
VERIFY = Hook(
    "sglang.srt.speculative.eagle_worker_common",
    "accept_draft_tree",
    "batch logits sampling_info watermark verify_input logits_output speculative_runtime_hooks post_verify_graphs "
    "uno_target_max_top_k simulated_acc_len_rng sparse_bonus_argmax",
)
ACCEPT = Hook(
    "sglang.srt.speculative.eagle_utils",
    "_tree_accept",
    "verify_input batch logits_output next_token_logits vocab_shard sampling_info candidates uno_target_max_top_k "
    "watermark simulated_acc_len simulated_acc_len_rng sparse_bonus_argmax local_keys",
)
ACCEPT_BLOCK = Hook(
    "sglang.srt.speculative.dflash_utils",
    "compute_dflash_sampling_correct_drafts_and_bonus",
    "candidates next_token_logits sampling_info max_top_k uniform_top_k_value threshold_single threshold_acc "
    "uniform_samples uniform_samples_for_final_sampling use_sparse_topk",
)
MEASURE_BLOCK = Hook(
    "sglang.srt.speculative.dflash_worker_v2:DFlashWorkerV2",
    "_measure_sampling_peak",
    "self candidates target_logits sampling_info",
)
DRAW = Hook(SAMPLE.owner, "_sample_from_probs", "self probs sampling_info positions simple_sampling_case")
MASK_CAPTURE = Hook("sglang.srt.layers.sampler", "_SamplingMaskCapture", "weights token_ids selected_weight batch_rows")
SYNC_TOKENS = Hook(SAMPLE.owner, "_sync_token_ids_across_tp", "self batch_next_token_ids sampling_info")

SCORE = Hook(
    "sglang.srt.layers.attention.dsa.dsa_indexer:Indexer",
    "_paged_mqa_logits",
    "self q_fp8 kv_cache_fp8 weights context_lens block_table schedule_metadata max_len clean_logits",
)
SELECT = Hook(
    "sglang.srt.layers.attention.dsa.dsa_topk_backend", "_topk_transform_v2_paged", "logits lengths topk attn_metadata"
)

PAGE_TABLE = Hook(
    "sglang.kernels.ops.kvcache.kv_read_table",
    "build_kv_read_table",
    "req_to_token req_pool_indices seq_lens v2p page_size max_pages out seq_len_delta zero_tail",
)
_NORM = Hook(
    "sglang.srt.layers.layernorm:RMSNorm", "forward_cuda", "self x residual post_residual_addition quant_linear"
)
_LAST_READ = Hook("sglang.srt.layers.layer_boundary.stage:StageBoundary", "reads_quantized", "self forward_batch")


def _model(module: str, name: str, model: str, layer: str) -> dict[str, tuple[Hook, ...]]:
    """The model's `forward` is wrapped. Those of its layer and its attention say how tilecast's are called."""
    owner = f"sglang.srt.models.{module}:{name}"
    forwards = (
        Hook(f"{owner}ForCausalLM", "forward", f"self input_ids positions forward_batch input_embeds {model}"),
        Hook(f"{owner}DecoderLayer", "forward", f"self positions hidden_states forward_batch {layer}"),
        Hook(f"{owner}Attention", "forward", "self positions hidden_states forward_batch"),
    )
    return {forwards[0].owner: (*forwards, _NORM, _LAST_READ)}


MODELS = (
    _model("qwen3", "Qwen3", "get_embedding pp_proxy_tensors", "post_residual_addition capture_output")
    | _model("qwen3_moe", "Qwen3Moe", "pp_proxy_tensors", "captured_last_layer_outputs capture_output kwargs")
    | _model("minimax_m2", "MiniMaxM2", "pp_proxy_tensors", "captured_last_layer_outputs")
)


def wrap(hook: Hook, wrapper: Callable[..., Any]) -> None:
    """As `Hook.wrap`. SGLang also replaces the name in every module that has imported it."""
    hook.find()
    HookRegistry.register(hook.path, wrapper, HookType.AROUND)
    HookRegistry.apply_hooks()
