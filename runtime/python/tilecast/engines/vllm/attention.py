"""vLLM's decoder layers in steps that only decode: `attention_decode`, and with the part `linear` their projections.

The fused work spans several of vLLM's modules, and its compiled graph has no seam around it. So such a step leaves the
compiled graph and runs the model's own Python, with another `forward` in each layer. A CUDA graph captures that as
usual. Every other step, and the compiled graph itself, stay as they are.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from vllm import envs
from vllm.config import CUDAGraphMode
from vllm.forward_context import get_forward_context, is_forward_context_available
from vllm.model_executor.layers.attention.attention import get_attention_context
from vllm.model_executor.layers.rotary_embedding.base import RotaryEmbedding

from tilecast.engines import differences
from tilecast.engines.hooks import require, wrapped
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.session import Session
from tilecast.engines.vllm import hooks
from tilecast.engines.vllm.linear import Projection, add_and_norm

Tensor = torch.Tensor

_BACKENDS = ("FLASH_ATTN", "TRITON_ATTN")  # Their caches and their metadata agree.
_MEASURED_CAPABILITY = (9, 0)


def plan(session: Session, runner: Any) -> Callable[[], None]:
    model, config = runner.model, runner.vllm_config
    kind = type(model)
    is_known = kind.__name__ in hooks.DECODER_LAYERS and kind.__module__.startswith("vllm.model_executor.models.")
    require(is_known, f"tilecast does not know the layers of {kind.__name__}")
    is_wanted = torch.cuda.get_device_capability() == _MEASURED_CAPABILITY or "attention" in session.settings.named
    require(is_wanted, "it has not been timed on this GPU; name it in TILECAST_KERNELS")
    _require_plain_steps(config)
    modules = model.model.layers[model.model.start_layer : model.model.end_layer]
    hooks.DECODER_LAYERS[kind.__name__].find()
    hooks.GATHER_BATCH.find()
    hooks.CAPTURE_MODEL.find()
    layers = [_Layer(session, module, config) for module in modules]
    for layer in layers:
        layer.declare()
    return _Steps(session, runner, layers).install


def _require_plain_steps(config: Any) -> None:
    parallel = config.parallel_config
    require(config.model_config.runner_type == "generate", "the model does not generate")
    require(config.lora_config is None, "LoRA adds to the projections")
    require(config.speculative_config is None, "a request verifies several tokens in a step")
    require(config.kv_transfer_config is None, "a connector moves the cache layer by layer")
    require(not envs.VLLM_BATCH_INVARIANT, "batch invariance needs the same kernels for every batch")
    shares_context = parallel.decode_context_parallel_size > 1 or parallel.prefill_context_parallel_size > 1
    require(not shares_context, "ranks share a request's cache")
    is_shared = config.compilation_config.cudagraph_mode.mixed_mode() == CUDAGraphMode.FULL
    require(not is_shared, "one CUDA graph serves both decode and prefill")
    require(not parallel.use_ubatching, "a step runs as several batches")
    require(config.model_config.dtype in (torch.bfloat16, torch.float16), f"the model is {config.model_config.dtype}")
    offload = config.offload_config
    require(not (offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size), "weights are in host memory")


class _Steps:
    """Tells the steps that only decode from the others, and runs them."""

    def __init__(self, session: Session, runner: Any, layers: list["_Layer"]) -> None:
        self.session, self.runner, self.layers = session, runner, layers
        self.forwards = {layer.module: layer.forward for layer in layers}
        last_norm = runner.model.model.norm
        if runner.is_last_pp_rank:  # Outside the compiled graph, its own `forward` is many small launches.
            self.forwards[last_norm] = partial(add_and_norm, last_norm)
        self.may_share_place = False  # Of the step that comes next.
        self.is_making_graphs = False

    def install(self) -> None:
        runner = self.runner
        runner.model.forward = wrapped(runner.model.forward, self._forward)
        runner.capture_model = wrapped(runner.capture_model, self._make_graphs)
        if runner.cache_config.enable_prefix_caching:
            runner.gather_batch_req_state = wrapped(runner.gather_batch_req_state, self._gather)

    @property
    def _is_on(self) -> bool:
        return self.session.active and self.session.serves_attention

    def _make_graphs(self, stock: Callable[..., Any], *given: Any, **named: Any) -> Any:
        self.is_making_graphs = True
        try:
            return stock(*given, **named)
        finally:
            self.is_making_graphs = False

    def _gather(self, stock: Callable[..., Any], *given: Any, **named: Any) -> Any:
        """vLLM runs the last token of a prompt as if it decoded. But the prompt's cached pages may include one whose
        last place another request writes in this very step, and `attention_decode` does not order the two."""
        batch, tokens_each = stock(*given, **named)
        self.may_share_place = bool(self._is_on and batch and batch.has_prefill and len(batch.req_ids) > 1)
        if self.may_share_place:
            return batch._replace(decode_graph_eligible=False), None
        return batch, tokens_each

    def _forward(self, stock: Callable[..., Any], *given: Any, **named: Any) -> Any:
        may_share_place, self.may_share_place = self.may_share_place, False
        if may_share_place or not (self._is_on and self._only_decodes()):
            return stock(*given, **named)
        if self.is_making_graphs and not torch.cuda.is_current_stream_capturing():
            stock(*given, **named)  # The warm-up of a piecewise graph looks like such a step, and must run vLLM's code.
        context = get_forward_context()
        skipped, context.skip_compiled = context.skip_compiled, True
        for module, forward in self.forwards.items():
            vars(module)["forward"] = forward
        try:
            return stock(*given, **named)
        finally:
            context.skip_compiled = skipped
            for module in self.forwards:
                del vars(module)["forward"]

    def _only_decodes(self) -> bool:
        """A piecewise graph is replayed for prefill too."""
        if not (self.layers and is_forward_context_available()):
            return False
        context = get_forward_context()
        if context.cudagraph_runtime_mode == CUDAGraphMode.PIECEWISE or not isinstance(context.attn_metadata, dict):
            return False
        step, _, cache, slots = get_attention_context(self.layers[0].attention.attn.layer_name)
        is_one_each = step.max_query_len == 1 and step.num_actual_tokens == len(step.seq_lens)
        return bool(is_one_each and slots is not None and len(slots) == len(step.seq_lens) and cache.ndim == 4)


class _Layer:
    def __init__(self, session: Session, module: Any, config: Any) -> None:
        self.session, self.module, self.attention = session, module, module.self_attn
        dtype = config.model_config.dtype
        self.spans_ranks = getattr(getattr(self.attention, "q_norm", None), "tp_world", 1) > 1
        require(module.post_attention_layernorm.weight.dtype == dtype, "the norms' weights have another dtype")
        self.need = _attention_need(self.attention, dtype, self.spans_ranks)
        self.qkv = Projection(session, self.attention.qkv_proj, dtype, module.input_layernorm)
        self.out = Projection(session, self.attention.o_proj, dtype)
        self.block = module.mlp if hasattr(module, "mlp") else module.block_sparse_moe
        # The part `moe`, if it computes this block from the gate to the sum.
        self.whole_moe = getattr(getattr(self.block, "experts", None), "served_by", None)
        self.gate_up = self.down = None
        if hasattr(self.block, "gate_up_proj"):
            self.gate_up = Projection(session, self.block.gate_up_proj, dtype, module.post_attention_layernorm)
            self.down = Projection(session, self.block.down_proj, dtype)

    def declare(self) -> None:
        work = "rotation, write, attention" if self.spans_ranks else "norms, rotation, write, attention"
        self.session.serve("attention", work, [self.need], "in steps that only decode")
        if self.spans_ranks:
            self.session.leave("attention", "norms", "they span the heads of all ranks")
        for projection in filter(None, (self.qkv, self.out, self.gate_up, self.down)):
            projection.declare()
        if self.whole_moe and "linear" in self.session.settings.parts:
            with self.session.attempt("linear", "add, norm before the experts"):
                self.whole_moe.add_norm(self.block.experts, self.module.post_attention_layernorm)

    def forward(self, positions: Tensor, hidden: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.session.checking:
            self._check_attention(positions, hidden, residual)
        hidden, summed = self._attend(positions, hidden, residual)
        if self.gate_up:
            if self.session.checking:
                self._check_mlp(hidden, summed)
            return self._mlp(hidden, summed)
        if self.whole_moe and self.whole_moe.takes_norm(self.block.experts, len(hidden)):
            return self.whole_moe.after_norm(self.block, hidden, summed)
        hidden, summed = add_and_norm(self.module.post_attention_layernorm, hidden, summed)
        return self.block(hidden), summed

    def _mlp(self, hidden: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        assert self.gate_up
        assert self.down
        both, summed = self.gate_up.after_norm(hidden, residual)
        return self.down(self.block.act_fn.forward_cuda(both)), summed

    def _attend(self, positions: Tensor, hidden: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        own = self.attention
        qkv, residual = self.qkv.after_norm(hidden, residual)
        step, _, cache, slots = get_attention_context(own.attn.layer_name)
        arguments = {"write_slots": slots, "scale": own.attn.impl.scale}
        if self.spans_ranks:
            qkv = torch.cat(own.q_norm.forward_qkv(own.q_norm, own.k_norm, qkv, own.q_size, own.kv_size), 1)
        elif hasattr(own, "q_norm"):
            arguments |= {"q_weight": own.q_norm.weight.data, "k_weight": own.k_norm.weight.data}
        if cache.element_size() == 1:
            cache = cache.view(torch.float8_e4m3fn)
            arguments |= {"k_scale_tensor": own.attn._k_scale.view(1), "v_scale_tensor": own.attn._v_scale.view(1)}
        paged = (*cache.transpose(1, 2).chunk(2, 3), step.block_table, step.seq_lens)
        attended = self.session.kernels[self.need](qkv, *paged, positions, own.rotary_emb.cos_sin_cache, **arguments)
        return self.out(attended), residual

    def _check_attention(self, positions: Tensor, hidden: Tensor, residual: Tensor | None) -> None:
        """Both sides read one cache, so a wrong write would show in neither's output. It is compared by itself."""
        assert self.session.check
        _, _, cache, slots = get_attention_context(self.attention.attn.layer_name)
        is_fp8 = self.qkv.is_fp8 or cache.element_size() == 1
        self._attend(positions, hidden, residual)
        written = _rows_at(cache, slots)

        def theirs() -> Tensor:
            summed = hidden if residual is None else hidden + residual
            return self.attention(positions, self.module.input_layernorm(summed))

        def compared(our: Tensor, their: Tensor) -> differences.Differences:
            outputs = differences.of_outputs(our, their, slots[:, None], is_fp8)
            writes = differences.of_outputs(written, _rows_at(cache, slots), slots[:, None], is_fp8)
            return differences.of_both(outputs, writes)

        self.session.check.compare("attention", lambda: self._attend(positions, hidden, residual)[0], theirs, compared)

    def _check_mlp(self, hidden: Tensor, residual: Tensor) -> None:
        assert self.session.check
        *_, slots = get_attention_context(self.attention.attn.layer_name)
        self.session.check.compare(
            "MLP",
            lambda: self._mlp(hidden, residual)[0],
            lambda: self.block(self.module.post_attention_layernorm(hidden + residual)),
            lambda our, their: differences.of_outputs(our, their, slots[:, None], self.qkv.is_fp8),
        )


def _rows_at(cache: Tensor, slots: Tensor) -> Tensor:
    """The keys and values of these slots, one row for each. A negative slot gives the first."""
    page, slots = cache.shape[2], slots.clamp(min=0)
    rows = cache[slots // page, :, slots % page].flatten(1)
    return rows.view(torch.float8_e4m3fn) if rows.element_size() == 1 else rows


def _attention_need(own: Any, dtype: torch.dtype, spans_ranks: bool) -> Need:
    layer, rotary = own.attn, own.rotary_emb
    backend, cache = layer.attn_backend.get_name(), layer.kv_cache
    require(backend in _BACKENDS, f"the attention backend is {backend}")
    require(layer.attn_type == "decoder" and layer.kv_sharing_target_layer_name is None, "the layer has no own cache")
    require(layer.head_size in (64, 128, 256), f"a head has {layer.head_size} columns")
    is_fp8 = layer.kv_cache_dtype in ("fp8", "fp8_e4m3")
    is_unquantised = layer.kv_cache_dtype in ("auto", "bfloat16", "float16") and cache.dtype == dtype
    require(is_fp8 or is_unquantised, f"the cache is {layer.kv_cache_dtype}")
    is_paged = cache.ndim == 4 and (cache.shape[1], cache.shape[3]) == (layer.num_kv_heads, 2 * layer.head_size)
    require(is_paged, f"the cache has the shape {list(cache.shape)}")
    require(layer._k_scale.numel() == layer._v_scale.numel() == 1, "the cache has a scale for each head")
    require(not is_fp8 or layer._k_scale.dtype == layer._v_scale.dtype == torch.float32, "the scales are not in fp32")
    is_plain = type(rotary).forward_native is RotaryEmbedding.forward_native and rotary.is_neox_style
    require(is_plain and rotary.cos_sin_cache.dtype == dtype, f"the rotation is {type(rotary).__name__}'s own")
    constants = {
        "heads": layer.num_heads,
        "kv_heads": layer.num_kv_heads,
        "head_dim": layer.head_size,
        "page": cache.shape[2],
        "dtype": FLOATS[dtype],
        "cache_dtype": "e4m3" if is_fp8 else FLOATS[dtype],
        "rotary_dim": rotary.rotary_dim,
        "window": layer.sliding_window or 0,
        "qk_norm": "none",
    }
    if hasattr(own, "q_norm") and not spans_ranks:
        require(own.q_norm.weight.dtype == own.k_norm.weight.dtype == dtype, "the norms' weights have another dtype")
        constants["qk_norm"] = "layer" if hasattr(own.q_norm, "tp_world") else "head"
        constants["epsilon"] = own.q_norm.variance_epsilon
    return Need.of("attention_decode", **constants).chained()
