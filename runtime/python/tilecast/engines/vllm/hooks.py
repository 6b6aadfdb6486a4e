"""Every function of vLLM that the plugin wraps or overrides, and every private one that it calls."""

from tilecast.engines.hooks import Hook

TESTED = ("0.35", "0.36")

_MOE = "vllm.model_executor.layers.fused_moe"
_SAMPLE = "vllm.v1.worker.gpu.sample"
_INDEXER = "vllm.model_executor.layers.sparse_attn_indexer"
_TOPK = "vllm.model_executor.layers.indexer_topk:SparseIndexerTopk"

# vLLM tells a plugin neither that it is in a worker, nor that the model is loaded.
INIT_DEVICE = Hook("vllm.v1.worker.worker_base:WorkerWrapperBase", "init_device", "self")
INITIALIZE_CACHE = Hook(
    "vllm.v1.worker.gpu.model_runner:GPUModelRunner",
    "initialize_kv_cache",
    "self kv_cache_config is_profiling kv_cache_allocation_context extensible",
)
WARM_UP = Hook("vllm.v1.worker.gpu_worker:Worker", "compile_or_warm_up_model", "self")

# Overridden in subclasses, which vLLM's `register_oot` puts in place.
_ROUTING = "self hidden_states router_logits indices_type input_ids"
ROUTERS = (
    Hook(f"{_MOE}.router.fused_topk_router:FusedTopKRouter", "_compute_routing", _ROUTING),
    Hook(f"{_MOE}.router.fused_topk_bias_router:FusedTopKBiasRouter", "_compute_routing", _ROUTING),
    Hook(f"{_MOE}.router.grouped_topk_router:GroupedTopKRouter", "_compute_routing", _ROUTING),
)
HASH_TABLE = "_hash_indices_table"  # An attribute of the second.

QUANTIZE = Hook(f"{_MOE}.prepare_finalize.no_dp_ep", "_quantize_input", "a1 quant_config defer_input_quant")
ASSIGN = Hook(
    f"{_MOE}.experts.triton_moe",
    "_prepare_expert_assignment",
    "topk_ids config num_tokens top_k_num global_num_experts expert_map use_int8_w8a16 use_int4_w4a16 block_shape "
    "ignore_invalid_experts weights_host_resident",
)
EXPERT_CONFIG = Hook(
    f"{_MOE}.experts.triton_moe", "try_get_optimal_moe_config", "w1_shape w2_shape top_k dtype M block_shape"
)
ALIGN = Hook(
    "vllm._custom_ops",
    "moe_align_block_size",
    "topk_ids num_experts block_size sorted_token_ids experts_ids num_tokens_post_pad expert_map scatter_idx",
)

# Wrapped on each layer that is served. vLLM's table of expert kernels is consulted before a plugin sees the model.
FORWARD_LAYER = Hook(
    f"{_MOE}.runner.moe_runner:MoERunner",
    "_forward_impl",
    "self hidden_states router_logits shared_experts_input input_ids",
)
FORWARD_EXPERTS = Hook(
    f"{_MOE}.routed_experts:RoutedExperts",
    "forward_modular",
    "self x topk_weights topk_ids shared_experts shared_experts_input",
)
APPLY_EXPERTS = Hook(
    f"{_MOE}.experts.triton_moe:TritonExperts",
    "apply",
    "self output hidden_states w1 w2 topk_weights topk_ids activation global_num_experts expert_map a1q_scale a2_scale "
    "workspace13 workspace2 expert_tokens_meta apply_router_weight_on_input",
)
# Where vLLM would rearrange 4-bit experts for its own kernels.
_QUANTIZATION = "vllm.model_executor.layers.quantization"
_LOAD = "process_weights_after_loading", "self layer"
LOAD_MXFP4 = tuple(Hook(f"{_QUANTIZATION}.mxfp4:{name}Mxfp4MoEMethod", *_LOAD) for name in ("", "GptOss"))
LOAD_INT4 = Hook(
    f"{_QUANTIZATION}.compressed_tensors.compressed_tensors_moe.compressed_tensors_moe_wna16"
    ":CompressedTensorsWNA16MoEMethod",
    *_LOAD,
)
MAKE_KERNEL = Hook(
    f"{_MOE}.oracle.base",
    "make_moe_kernel",
    "moe_quant_config moe_config experts_cls routing_tables prepare_finalize_kwargs experts_kwargs experts_log",
)
# The kernel of the operator vllm::fp32_router_gemm_dispatch, which is registered anew.
FP32_GATE = Hook(f"{_MOE}.router.gate_linear", "fp32_router_gemm_dispatch_impl", "x weight allow_bf16x3_router_gemm")

# By model. In a step that only decodes, each layer gets another `forward` for the time of the call.
DECODER_LAYERS = {
    f"{name}ForCausalLM": Hook(
        f"vllm.model_executor.models.{module}:{name}DecoderLayer", "forward", "self positions hidden_states residual"
    )
    for module, name in (("qwen3", "Qwen3"), ("qwen3_moe", "Qwen3Moe"), ("minimax_m2", "MiniMaxM2"))
}
CAPTURE_MODEL = Hook("vllm.v1.worker.gpu.model_runner:GPUModelRunner", "capture_model", "self profile_only")
GATHER_BATCH = Hook(
    "vllm.v1.worker.gpu.model_runner:GPUModelRunner", "gather_batch_req_state", "self scheduler_output dummy_run"
)

# `custom_sampler` belongs to a model's own state class, so a plugin cannot give one to every model.
SAMPLE = Hook(
    f"{_SAMPLE}.sampler:Sampler",
    "sample",
    "self logits expanded_idx_mapping idx_mapping idx_mapping_np pos input_ids expanded_local_pos "
    "seq_lens_upper_bound_np return_logprobs",
)
ADD_REQUEST = Hook(f"{_SAMPLE}.sampler:Sampler", "add_request", "self req_idx sampling_params")
_REJECTION = "vllm.v1.worker.gpu.spec_decode.rejection_sampler"
VERIFY = Hook(
    f"{_REJECTION}:RejectionSampler",
    "_verify",
    "self logits draft_logits draft_sampled pos cu_num_logits idx_mapping idx_mapping_np expanded_idx_mapping "
    "expanded_local_pos seq_lens_upper_bound_np",
)
GRAMMAR = Hook(
    "vllm.v1.worker.gpu.structured_outputs:StructuredOutputsWorker",
    "apply_grammar_bitmask",
    "self logits input_batch grammar_req_ids grammar_bitmask",
)
SCORES = tuple(
    Hook(
        module,
        "compute_topk_scores",
        "logits num_logprobs sampled_token_ids cu_num_logits logprob_token_ids_state expanded_idx_mapping "
        "max_per_req_token_ids logits_mode",
    )
    for module in (f"{_SAMPLE}.sampler", _REJECTION)
)
MASKS = tuple(
    Hook(f"{_SAMPLE}.{module}", "apply_top_k_top_p", "logits k p has_topp_only_rows | logits k p")
    for module in ("sampler", "states")
)

# DeepSeek-V3.2 calls the indexer's function directly, so replacing its layer through `register_oot` would miss it.
SCORE = Hook(
    _INDEXER,
    "fp8_fp4_paged_mqa_logits",
    "q kv_cache weights context_lens block_tables schedule_metadata max_model_len logits_dtype indices",
)
SELECT = Hook(_TOPK, "forward", "self logits seq_lens next_n topk_indices topk_tokens max_seq_len")
ROW_ENDS = Hook(_TOPK, "_row_ends", "seq_lens next_n num_rows")
