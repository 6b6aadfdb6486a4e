"""A call of SGLang's Triton experts in tilecast's terms."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from sglang.srt.distributed.device_communicators.pynccl_allocator import use_symmetric_memory
from sglang.srt.layers.dp_attention import is_allocation_symmetric
from sglang.srt.runtime_context import get_parallel

import tilecast
from tilecast.engines import differences
from tilecast.engines.experts import Activation, Experts, Weights, plain_tensors
from tilecast.engines.hooks import require
from tilecast.engines.session import Session

Tensor = torch.Tensor
Call = Mapping[str, Any]  # The arguments of SGLang's `fused_experts_impl`.

_USUAL_SITU_BETA = 4.0


def runner_settings(layer: Any) -> dict[str, Any]:
    """The arguments that the layer takes from its runner's configuration."""
    config = layer.moe_runner_config
    return {**vars(config), "gemm1_limit": config.gemm1_clamp_limit, "defer_sum": False}


def compute(kernel: tilecast.Kernel, call: Call) -> Tensor:
    hidden = call["hidden_states"]
    return _launch(kernel, call, output=hidden if call["inplace"] else new_output(hidden, hidden.shape[1]))


def compare(session: Session, kernel: tilecast.Kernel, call: Call, theirs: Callable[[], Tensor], is_fp8: bool) -> None:
    check, ids = session.checking, call["topk_ids"]
    assert check
    with session.disabled():
        ours = functools.partial(_launch, kernel, call)
        check.compare("experts", ours, theirs, lambda a, b: differences.of_outputs(a, b, ids, is_fp8))


def _launch(kernel: tilecast.Kernel, call: Call, **output: Tensor) -> Tensor:
    factor, weights = call["routed_scaling_factor"], call["topk_weights"].float()
    scaled = weights if factor in (None, 1) else weights * factor
    return kernel(call["hidden_states"], call["topk_ids"].int(), scaled, **weights_of(call), **output)


def new_output(like: Tensor, width: int) -> Tensor:
    """Where SGLang's all-reduce expects it."""
    with use_symmetric_memory(get_parallel().tp_group, disabled=not is_allocation_symmetric()):
        return like.new_empty(len(like), width)


def weights_of(call: Call) -> Weights:
    matrices = {"w13": call["w1"], "w2": call["w2"], "w13_scales": call["w1_scale"], "w2_scales": call["w2_scale"]}
    if call.get("use_int4_w4a16"):  # SGLang sees the checkpoint's words as bytes.
        matrices |= {name: matrices[name].data.view(torch.int32) for name in ("w13", "w2")}
    return plain_tensors(**matrices, w13_bias=call["b1"], w2_bias=call["b2"])


def experts_of(call: Call, slots: int, dtype: torch.dtype) -> Experts:
    on_input = call["apply_router_weight_on_input"]
    require(not call["no_combine"] and not call["defer_sum"], "the model sums them")
    require(call.get("w1_zp") is None, "the weights have zero points")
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
