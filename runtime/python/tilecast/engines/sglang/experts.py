"""The experts of SGLang's MoE layers, through `moe_experts`. Its models call their gates and routers themselves.

Its Triton experts all end in one function. A call is served if a layer declared those very experts at the start.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from sglang.srt.batch_invariant_ops import is_batch_invariant_mode_enabled
from sglang.srt.distributed.device_communicators.pynccl_allocator import use_symmetric_memory
from sglang.srt.layers.dp_attention import is_allocation_symmetric
from sglang.srt.runtime_context import get_parallel

from tilecast.engines import differences
from tilecast.engines.experts import Activation, Experts, Weights, plain_tensors
from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.session import Session
from tilecast.engines.sglang import hooks

Tensor = torch.Tensor
Call = Mapping[str, Any]  # The arguments of SGLang's `fused_experts_impl`.

_USUAL_SITU_BETA = 4.0


class ServedExperts:
    def __init__(self, session: Session, dtype: torch.dtype) -> None:
        self.session, self.dtype = session, dtype
        self.most_tokens: dict[Experts, int] = {}
        self.has_others = False  # Some layer stays with SGLang, and the log has said why.

    def add(self, layer: Any) -> None:
        try:
            hooks.EXPERTS.find()
            require(not is_batch_invariant_mode_enabled(), "batch invariance needs the same kernels for every batch")
            experts = experts_of(declared_call(layer), layer.moe_runner_config.top_k, self.dtype)
            most = self.most_tokens[experts] = experts.most_tokens(self.session.settings, layer.num_experts)
        except UnservedError as reason:
            self.has_others = True
            self.session.leave("moe", "experts", str(reason))
            return
        self.session.serve("moe", "experts", [experts.need()], f"up to {most} tokens")

    def install(self) -> None:
        if self.most_tokens:
            hooks.wrap(hooks.EXPERTS, functools.partial(self._run, inspect.signature(hooks.EXPERTS.find())))

    def _run(self, signature: inspect.Signature, stock: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        theirs = functools.partial(stock, *arguments, **keywords)
        if not self.session.active:
            return theirs()
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        call, hidden, ids = bound.arguments, bound.arguments["hidden_states"], bound.arguments["topk_ids"]
        try:
            experts = experts_of(call, ids.shape[1], hidden.dtype)
            require(experts in self.most_tokens, f"no layer declared {experts}")
        except UnservedError as reason:
            if not self.has_others:
                self.session.decline("experts", str(reason))
            return theirs()
        if not 0 < len(hidden) <= self.most_tokens[experts]:
            return theirs()

        def ours(**output: Tensor) -> Tensor:
            factor, weights = call["routed_scaling_factor"], call["topk_weights"].float()
            scaled = weights if factor in (None, 1) else weights * factor
            return self.session.kernels[experts.need()](hidden, ids.int(), scaled, **weights_of(call), **output)

        if check := self.session.checking:
            apart = functools.partial(stock, **call | {"inplace": False})
            is_fp8 = experts.weight_format != "plain"
            with self.session.disabled():
                check.compare("experts", ours, apart, lambda a, b: differences.of_outputs(a, b, ids, is_fp8))
        return ours(output=hidden if call["inplace"] else new_output(hidden, hidden.shape[1]))


def new_output(like: Tensor, width: int) -> Tensor:
    """Where SGLang's all-reduce expects it."""
    with use_symmetric_memory(get_parallel().tp_group, disabled=not is_allocation_symmetric()):
        return like.new_empty(len(like), width)


def declared_call(layer: Any) -> Call:
    """What the layer will pass, as far as `experts_of` reads it."""
    require(layer.runner_backend.is_triton(), f"they are {layer.runner_backend.value}'s")
    try:
        given = layer.quant_method.get_triton_quant_info(layer)
    except (AttributeError, NotImplementedError) as error:
        raise UnservedError(f"they are {type(layer.quant_method).__name__}") from error
    config = layer.moe_runner_config
    renamed = {"w1": given.w13_weight, "w2": given.w2_weight, "w1_scale": given.w13_scale, "b1": given.b13}
    return vars(config) | vars(given) | renamed | {"gemm1_limit": config.gemm1_clamp_limit, "defer_sum": False}


def weights_of(call: Call) -> Weights:
    matrices = {"w13": call["w1"], "w2": call["w2"], "w13_scales": call["w1_scale"], "w2_scales": call["w2_scale"]}
    return plain_tensors(**matrices, w13_bias=call["b1"], w2_bias=call["b2"])


def experts_of(call: Call, slots: int, dtype: torch.dtype) -> Experts:
    on_input = call["apply_router_weight_on_input"]
    require(not call["no_combine"] and not call["defer_sum"], "the model sums them")
    require(not call["fuse_swiglu_interleaved"], "the weights are rearranged")
    require(call["w2_block_shape"] in (None, call["block_shape"]), "the two matrices have different blocks")
    require(not on_input or call["routed_scaling_factor"] in (None, 1), "both their input and their output are scaled")
    return Experts.of(weights_of(call), call["block_shape"], slots, dtype, _activation(call), on_input)


def _activation(call: Call) -> Activation:
    """SGLang names fewer activations than vLLM, and tells the others by which settings they have."""
    name, alpha, limit = call["activation"], call["gemm1_alpha"], float(call["gemm1_limit"] or 0)
    if not call["is_gated"]:
        return Activation("relu2_no_mul" if name == "relu2" and not limit else f"{name}, not gated")
    if name == "situ":
        return Activation(name, beta=float(alpha or _USUAL_SITU_BETA), linear_beta=limit)
    if name != "silu":
        return Activation(name)
    if alpha is not None:
        return Activation("swigluoai" if call["gate_up_interleaved"] else "swigluoai_uninterleave", limit, alpha, 1.0)
    if limit:
        return Activation("swiglustep", limit)
    return Activation(name, float(call["swiglu_limit"] or 0))
