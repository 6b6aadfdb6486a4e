"""Keeps MXFP4 experts in SGLang as their checkpoint stores them.

SGLang's Triton runner would widen gpt-oss's to four times their size, and cannot run DeepSeek-V4's. So where tilecast
can serve a layer, it takes that runner's place once the weights are loaded, and then computes every batch.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from sglang.srt.batch_invariant_ops import is_batch_invariant_mode_enabled
from sglang.srt.layers.moe import get_moe_a2a_backend
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput

from tilecast.engines.experts import Experts
from tilecast.engines.hooks import UnservedError, require
from tilecast.engines.kernels import build_need
from tilecast.engines.settings import Settings
from tilecast.engines.sglang import hooks
from tilecast.engines.sglang.calls import Call, compare, compute, experts_of, runner_settings

Tensor = torch.Tensor


class StoredExperts:
    """Its `apply` stands in for that of the layer's method."""

    def __init__(self, experts: Experts, scales: dict[str, Tensor]) -> None:
        self.experts, self.scales = experts, scales
        self.kernel = build_need(experts.need())
        self.session: Any = None  # A draft model's layers never get one.

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        hidden, routes = dispatch_output.hidden_states, dispatch_output.topk_output
        given = {"hidden_states": hidden, "topk_weights": routes.topk_weights, "topk_ids": routes.topk_ids}
        call = _declared_call(layer, self.scales) | given
        if self.session and self.session.checking:
            compare(self.session, self.kernel, call, functools.partial(_widened_output, call), is_fp8=False)
        return StandardCombineInput(hidden_states=compute(self.kernel, call))


def register(settings: Settings) -> None:
    for hook in (hooks.LOAD_MXFP4, hooks.LOAD_FP8):
        hooks.wrap(hook, functools.partial(_load, settings))


def _load(settings: Settings, stock: Callable[..., None], method: Any, layer: Any) -> None:
    is_fp4 = getattr(method, "is_fp4_expert", False) and not method.dequant_fp4_to_fp8
    if not (is_fp4 or type(method).__name__ == "Mxfp4MoEMethod") or layer.quant_method is not method:
        stock(method, layer)
        return
    try:
        is_triton = layer.runner_backend and layer.runner_backend.is_triton()
        require(is_triton, "their kernels rearrange the weights; see --moe-runner-backend triton")
        require(get_moe_a2a_backend().is_none(), "ranks exchange the tokens")
        require(not is_batch_invariant_mode_enabled(), "batch invariance is left to SGLang")
        suffix = "_weight_scale_inv" if is_fp4 else "_weight_scale"
        scales = {"w1_scale": getattr(layer, f"w13{suffix}"), "w2_scale": getattr(layer, f"w2{suffix}")}
        exponents = {name: _exponents(each) for name, each in scales.items()}
        config = layer.moe_runner_config
        experts = experts_of(_declared_call(layer, exponents), config.top_k, config.params_dtype)
        experts.most_tokens(settings, layer.num_experts)
    except UnservedError as reason:
        method.tilecast_reason = str(reason)
        stock(method, layer)
        return
    for name, parameter in scales.items():
        parameter.data = exponents[name]
    method.tilecast_experts = StoredExperts(experts, scales)
    method.apply = method.tilecast_experts.apply


def _exponents(scales: Tensor) -> Tensor:
    """SGLang loads DeepSeek-V4's bytes into float32."""
    if scales.dtype != torch.float32:
        return scales.data
    exponents = scales.data.to(torch.float8_e8m0fnu)
    require(torch.equal(exponents.float(), scales.data), "their scales are no powers of two")
    return exponents


def _declared_call(layer: Any, scales: dict[str, Tensor]) -> dict[str, Any]:
    stored = {"w1": layer.w13_weight, "w2": layer.w2_weight} | scales
    biases = {"b1": getattr(layer, "w13_weight_bias", None), "b2": getattr(layer, "w2_weight_bias", None)}
    unblocked = {"block_shape": None, "w2_block_shape": None, "fuse_swiglu_interleaved": False}
    tensors = {name: tensor.data.view(torch.uint8) for name, tensor in stored.items()}
    return runner_settings(layer) | tensors | biases | unblocked


def _widened_output(call: Call) -> Tensor:
    """SGLang's Triton experts on weights that it has widened itself, as it would without tilecast."""
    widen, stock = hooks.WIDEN_MXFP4.find(), hooks.EXPERTS.find()
    plain = {name: widen(call[name], call[f"{name}_scale"]) for name in ("w1", "w2")}
    given = {**call, **plain, "w1_scale": None, "w2_scale": None, "inplace": False}
    return stock(**{name: given[name] for name in inspect.signature(stock).parameters if name in given})
