"""The projections of the layers that attention.py runs, each with the norm before it and the all-reduce after it."""

from collections.abc import Callable
from typing import Any

import torch
from vllm.distributed import tensor_model_parallel_all_reduce
from vllm.model_executor.layers.linear import RowParallelLinear, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization.fp8 import Fp8LinearMethod

from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.session import Session

Tensor = torch.Tensor

_BLOCK = 128
# By format, the largest batch up to which `linear` is no slower than the engine's chain in docs/benchmarks.md.
_MOST_TOKENS = {"plain": 64, "fp8_block": 256}


def plan(session: Session, _runner: Any) -> Callable[[], None]:
    """The part `attention` has declared the projections of its layers, and runs them."""
    is_served = any((part, who) == ("attention", "tilecast") for part, _, who, _ in session.plan)
    require(is_served, "it runs only in layers whose attention tilecast serves")
    return lambda: None


def add_and_norm(norm: Any, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
    """vLLM's single launch, which overwrites both inputs."""
    torch.ops._C.fused_add_rms_norm(x, residual, norm.weight.data, norm.variance_epsilon)
    return x, residual


class Projection:
    def __init__(self, session: Session, layer: Any, dtype: torch.dtype, norm: Any = None) -> None:
        """Raises `UnservedError` for a format that vLLM runs well only in its compiled graph."""
        self.session, self.layer, self.norm = session, layer, norm
        method = layer.quant_method
        self.is_fp8 = type(method) is Fp8LinearMethod and method.weight_block_size == [_BLOCK, _BLOCK]
        is_plain = type(method) is UnquantizedLinearMethod and layer.weight.dtype == dtype
        require(is_plain or (self.is_fp8 and _has_plain_blocks(layer)), f"the projections are {type(method).__name__}")
        require(norm is None or norm.weight.dtype == dtype, "the norms' weights have another dtype")
        weight_format = "fp8_block" if self.is_fp8 else "plain"
        self.most_tokens = _MOST_TOKENS[weight_format] if "linear" in session.settings.parts else 0
        outputs, width = layer.weight.shape
        constants = {"width": width, "outputs": outputs, "dtype": FLOATS[dtype], "weight_format": weight_format}
        constants |= {"norm": True, "epsilon": norm.variance_epsilon} if norm else {"norm": False}
        self.need = Need.of("linear", **constants).chained()

    def declare(self) -> None:
        if self.most_tokens:
            work = "add, norm, projection" if self.norm else "projection"
            self.session.serve("linear", work, [self.need], f"up to {self.most_tokens} tokens")

    def __call__(self, x: Tensor) -> Tensor:
        if len(x) > self.most_tokens:
            return self.layer(x)[0]
        y = self.session.kernels[self.need](x, **self._weights())
        return tensor_model_parallel_all_reduce(y) if self.layer.reduce_results and self.layer.tp_size > 1 else y

    def after_norm(self, x: Tensor, residual: Tensor | None) -> tuple[Tensor, Tensor]:
        """Also gives the new residual. The inputs stay as they are, unless vLLM's norm runs outside a self-check."""
        weight = self.norm.weight.data
        if len(x) <= self.most_tokens:
            return self.session.kernels[self.need](x, **self._weights(), norm_weight=weight, residual=residual)
        if residual is None:
            x, residual = x.clone(), torch.zeros_like(x)
        elif self.session.checking:
            x, residual = x.clone(), residual.clone()
        normed, summed = add_and_norm(self.norm, x, residual)
        return self.layer(normed)[0], summed

    def _weights(self) -> dict[str, Tensor]:
        layer = self.layer
        weights = {"w": layer.weight.data}
        if self.is_fp8:
            weights["w_scales"] = layer.weight_scale_inv.data
        if layer.bias is not None and not (isinstance(layer, RowParallelLinear) and layer.tp_rank > 0):
            weights["bias"] = layer.bias.data
        return weights


def _has_plain_blocks(layer: Any) -> bool:
    """Some of vLLM's kernels repack the weights or their scales."""
    w, scales = layer.weight, getattr(layer, "weight_scale_inv", None)
    shape = (layer.output_size_per_partition, layer.input_size_per_partition)
    is_matrix = w.dtype == torch.float8_e4m3fn and w.shape == shape and w.stride(1) == 1
    if not (is_matrix and scales is not None and scales.dtype == torch.float32):
        return False
    return bool(scales.shape == tuple(-(-size // _BLOCK) for size in w.shape) and scales.is_contiguous())
