"""A projection of either engine as a call of `linear`, with the norm before it."""

from collections.abc import Callable
from typing import Any

import torch

from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.session import Session

Tensor = torch.Tensor

_BLOCK = 128
# By format, the largest batch up to which `linear` is no slower than the engine's chain in docs/benchmarks.md.
_MOST_TOKENS = {"plain": 64, "fp8_block": 256}
# Larger matrices were not timed beside the engines' FP8 products. They take only batches that memory bounds.
_MOST_MEASURED_WEIGHTS = 1 << 24


def plan(session: Session, _runner: Any) -> Callable[[], None]:
    """Of the part `linear`. The part `attention` has declared the projections of its layers, and runs them."""
    is_served = any((part, who) == ("attention", "tilecast") for part, _, who, _ in session.plan)
    require(is_served, "it runs only in layers whose attention tilecast serves")
    return lambda: None


class Linear:
    # The engine's classes of the layer's `quant_method`.
    plain_method: Any
    fp8_method: Any

    def __init__(self, session: Session, layer: Any, dtype: torch.dtype, norm: Any = None) -> None:
        """Raises `UnservedError` if `linear` cannot read the weights as they are."""
        self.session, self.layer, self.norm = session, layer, norm
        method = layer.quant_method
        self.is_fp8 = type(method) is self.fp8_method and method.weight_block_size == [_BLOCK, _BLOCK]
        is_plain = type(method) is self.plain_method and layer.weight.dtype == dtype
        require(is_plain or (self.is_fp8 and _has_plain_blocks(layer)), f"the projections are {type(method).__name__}")
        require(norm is None or norm.weight.dtype == dtype, "the norms' weights have another dtype")
        weight_format = "fp8_block" if self.is_fp8 else "plain"
        most_tokens = _MOST_TOKENS[weight_format if layer.weight.numel() <= _MOST_MEASURED_WEIGHTS else "plain"]
        self.most_tokens = most_tokens if "linear" in session.settings.parts else 0
        outputs, width = layer.weight.shape
        constants = {"width": width, "outputs": outputs, "dtype": FLOATS[dtype], "weight_format": weight_format}
        constants |= {"norm": True, "epsilon": norm.variance_epsilon} if norm else {"norm": False}
        self.need = Need.of("linear", **constants).chained()

    def declare(self) -> None:
        if self.most_tokens:
            work = "add, norm, projection" if self.norm else "projection"
            self.session.serve("linear", work, [self.need], f"up to {self.most_tokens} tokens")

    def run(self, x: Tensor, has_bias: bool = True, **arguments: Any) -> Any:
        """Where ranks sum their results, only one adds the bias."""
        layer = self.layer
        if self.is_fp8:
            arguments["w_scales"] = layer.weight_scale_inv.data
        if has_bias and layer.bias is not None:
            arguments["bias"] = layer.bias.data
        if self.norm:
            arguments["norm_weight"] = self.norm.weight.data
        return self.session.kernels[self.need](x, layer.weight.data, **arguments)


def _has_plain_blocks(layer: Any) -> bool:
    """Some of the engines' kernels repack the weights or their scales."""
    w, scales = layer.weight, getattr(layer, "weight_scale_inv", None)
    shape = (layer.output_size_per_partition, layer.input_size_per_partition)
    is_matrix = w.dtype == torch.float8_e4m3fn and w.shape == shape and w.stride(1) == 1
    if not (is_matrix and scales is not None and scales.dtype == torch.float32):
        return False
    return bool(scales.shape == tuple(-(-size // _BLOCK) for size in w.shape) and scales.is_contiguous())
