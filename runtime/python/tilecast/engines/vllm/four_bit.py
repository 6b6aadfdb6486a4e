"""Keeps 4-bit experts in vLLM as their checkpoint stores them.

vLLM's own kernels would rearrange them once they are loaded, and there is no room for a second copy. So where tilecast
can serve a layer, it takes those kernels' place before that happens, and then computes every batch.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.fused_moe import config as configs
from vllm.model_executor.layers.fused_moe.experts.triton_moe import TritonExperts
from vllm.model_executor.utils import is_weights_pre_processed

from tilecast.engines.experts import Activation, Experts, Weights, plain_tensors
from tilecast.engines.hooks import Hook, UnservedError, require
from tilecast.engines.kernels import build_need
from tilecast.engines.settings import Settings
from tilecast.engines.vllm import hooks

Tensor = torch.Tensor

_ORDINARY_LAYERS = ("RoutedExperts", "GptOssRoutedExperts")  # The second only loads in its own way.
_SOFTMAX_OF_CHOSEN = (configs.RoutingMethodType.Renormalize, configs.RoutingMethodType.RenormalizeNaive)


class StoredExperts(TritonExperts):
    """It inherits only what vLLM asks about a kernel's abilities."""

    kernel: Any  # `moe_experts`.
    twin: Any = None  # For the self-check: a copy of the layer's RoutedExperts, with vLLM's own kernels.

    def workspace_shapes(self, tokens: int, _rows: int, width: int, *_others: Any) -> tuple[tuple[int, ...], ...]:
        """vLLM counts in elements of 16 bits, and the output may lie in the first workspace."""
        return (0,), (self.kernel.workspace_bound(tokens=tokens) // 2 + 1,), (tokens, width)

    def apply(self, output: Tensor, hidden_states: Tensor, w1: Tensor, w2: Tensor, **call: Any) -> None:
        routes = call["topk_ids"].int(), call["topk_weights"].float()
        given = {"expert_map": call["expert_map"], "workspace": call["workspace2"].view(torch.uint8), "output": output}
        self.kernel(hidden_states.contiguous(), *routes, **weights_of(w1, w2, self.quant_config), **given)


def register(settings: Settings) -> None:
    for hook in (*hooks.LOAD_MXFP4, hooks.LOAD_INT4):
        hook.wrap(functools.partial(_load, settings, hook))


def weights_of(w13: Tensor, w2: Tensor, config: Any) -> Weights:
    scales = {"w13_scales": config.w1_scale, "w2_scales": config.w2_scale}
    return plain_tensors(w13=w13, w2=w2, **scales, w13_bias=config.w1_bias, w2_bias=config.w2_bias)


def activation_of(held: Any, experts: Any) -> Activation:
    """As vLLM's `apply_moe_activation` reads its settings."""
    name, given = held.activation.value, experts.activation_config
    limit = float(given.clamp_limit or 0)
    require(given.clamp_limit is None or limit > 0, f"the activation's limit is {given.clamp_limit}")
    if name == "swigluoai":
        return Activation(name, 7.0, 1.702, 1.0)
    if name == "swigluoai_uninterleave":
        return Activation(name, limit, float(given.alpha), float(given.beta))
    if name == "swiglustep":
        return Activation(name, limit or 7.0)
    if name == "situ":
        linear_beta = max(float(given.activation_situ_linear_beta or 0), 0.0)
        return Activation(name, beta=float(given.activation_situ_beta), linear_beta=linear_beta)
    return Activation(name, limit if name == "silu" else 0.0)


def stock_output(held: Any, hidden: Tensor, weights: Tensor, ids: Tensor) -> Tensor:
    """A kernel that routes by itself gets logits that lead it to the same experts and weights."""
    if not held.quant_method.is_monolithic:
        return held.forward_modular(hidden, weights, ids)
    logits = weights.new_full((len(ids), held.global_num_experts), -1e4)
    return held.forward_monolithic(hidden, logits.scatter_(1, ids.long().clamp(min=0), weights.log().clamp(min=-1e3)))


def _load(settings: Settings, hook: Hook, stock: Callable[..., None], method: Any, layer: Any) -> None:
    try:
        require(type(method).__name__ == hook.owner.partition(":")[2], f"they are {type(method).__name__}")
        config = _int4_config(method, layer) if hook is hooks.LOAD_INT4 else _mxfp4_config(method, layer)
        experts = _read_experts(settings, method, layer, config)
    except UnservedError as reason:
        method.tilecast_reason = str(reason)
        stock(method, layer)
        return
    kernel = hooks.MAKE_KERNEL.find()(config, method.moe, StoredExperts, layer._expert_routing_tables())
    kernel.fused_experts.kernel = build_need(experts.need())
    if settings.check:
        twin = kernel.fused_experts.twin = _copy_of(layer)
        stock(twin.quant_method, twin)
    if hook is hooks.LOAD_INT4:
        layer.w13_weight, layer.w2_weight = layer.w13_weight_packed, layer.w2_weight_packed
    method.moe_quant_config, method.moe_kernel = config, kernel


def _common_settings(layer: Any) -> dict[str, Any]:
    found = {"w1_scale": layer.w13_weight_scale, "w2_scale": layer.w2_weight_scale}
    names = {"w1_bias": "w13_bias", "w2_bias": "w2_bias", "gemm1_clamp_limit": "swiglu_limit"}
    names |= {"gemm1_alpha": "swiglu_alpha", "gemm1_beta": "swiglu_beta"}
    return found | {theirs: getattr(layer, name, None) for theirs, name in names.items()}


def _mxfp4_config(method: Any, layer: Any) -> Any:
    require(method.mxfp4_backend.name != "NONE", "they are quantised anew")
    require(not is_weights_pre_processed(), "they were saved in another kernel's order")
    return configs.mxfp4_w4a16_moe_quant_config(**_common_settings(layer))


def _int4_config(method: Any, layer: Any) -> Any:
    require(method.num_bits == 4, f"the weights have {method.num_bits} bits")
    require(method.symmetric, "the weights have zero points")
    require(method.weight_quant.actorder != "group", "their groups follow another order of columns")
    require(method.input_quant is None, "their inputs are quantised")
    return configs.int4_w4a16_moe_quant_config(**_common_settings(layer), block_shape=[0, method.group_size])


def _read_experts(settings: Settings, method: Any, layer: Any, config: Any) -> Experts:
    """Raises `UnservedError` unless tilecast can serve every call of the layer."""
    moe, offloading = method.moe, get_current_vllm_config().offload_config
    hooks.MAKE_KERNEL.find()
    hooks.APPLY_EXPERTS.find()
    require(type(layer).__name__ in _ORDINARY_LAYERS, "the model has its own MoE layer")
    require(moe.moe_backend in ("auto", "triton"), f"--moe-backend asks for {moe.moe_backend}")
    require(not moe.is_lora_enabled, "LoRA adds to their products")
    require(not envs.VLLM_BATCH_INVARIANT, "batch invariance is left to vLLM")
    exchanges = moe.moe_parallel_config.use_all2all_kernels or moe.dp_size > 1 or moe.pcp_size > 1
    require(not exchanges, "ranks exchange the tokens")
    require(not offloading.uva.cpu_offload_gb and not offloading.prefetch.offload_group_size, "weights are offloaded")
    require(not method.is_monolithic or moe.routing_method in _SOFTMAX_OF_CHOSEN, "their kernel does its own routing")
    suffix = "_packed" if config.use_int4_w4a16 else ""
    weights = weights_of(getattr(layer, f"w13_weight{suffix}"), getattr(layer, f"w2_weight{suffix}"), config)
    activation = activation_of(layer, StoredExperts(moe, config))
    slots = moe.experts_per_token + layer.expert_map_manager.num_fused_shared_experts
    experts = Experts.of(weights, None, slots, moe.in_dtype, activation, layer.apply_router_weight_on_input)
    experts.most_tokens(settings, moe.num_experts)
    return experts


def _copy_of(layer: Any) -> Any:
    twin = copy.copy(layer)
    twin._modules, twin._buffers = dict(layer._modules), dict(layer._buffers)
    twin._parameters = {
        name: torch.nn.Parameter(value.clone(), requires_grad=False) if name.startswith(("w13", "w2")) else value
        for name, value in layer._parameters.items()
    }
    twin.quant_method = copy.copy(layer.quant_method)
    return twin
