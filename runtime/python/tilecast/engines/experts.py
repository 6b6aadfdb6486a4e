"""A layer's experts in tilecast's terms, whichever engine they were read from, and the batches that tilecast takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch

from tilecast.engines.hooks import require
from tilecast.engines.kernels import FLOATS, Need
from tilecast.engines.routing import Routing
from tilecast.engines.settings import Settings

Tensor = torch.Tensor
Weights = Mapping[str, Tensor | None]  # The matrices, scales and biases, by the names of `moe_experts`' arguments.

_BLOCK = 128
_PACKINGS = {"mxfp4": 2, "int4": 8}  # Columns in a stored element.
_MOST_EXPERTS, _MOST_SLOTS, _MOST_COLUMNS = 1088, 96, 65536
_ACTIVATIONS = "silu gelu gelu_tanh swigluoai swigluoai_uninterleave swiglustep situ relu2_no_mul"
# Where the layers of docs/benchmarks.md were timed, and none was slower than the engines' kernels.
_MEASURED_CAPABILITY, _MEASURED_FORMATS = (9, 0), ("plain", "fp8_block", "mxfp4", "int4")
_MOST_TOKENS_AN_EXPERT = 256


class Activation(NamedTuple):
    """The constants of `moe_experts` that have these names."""

    activation: str
    limit: float = 0.0
    alpha: float = 1.0
    beta: float = 0.0
    linear_beta: float = 0.0


@dataclass(frozen=True)
class Experts:
    held: int
    slots: int  # A token's ids.
    width: int
    intermediate: int
    dtype: torch.dtype
    weight_format: str
    group_size: int
    activation: Activation
    has_bias: bool
    weight_on_input: bool

    @classmethod
    def of(
        cls,
        weights: Weights,
        block_shape: Sequence[int] | None,
        slots: int,
        dtype: torch.dtype,
        activation: Activation,
        weight_on_input: bool,
    ) -> Self:
        """Raises `UnservedError` if `moe_experts` cannot read these weights as they are."""
        w13, w2 = weights["w13"], weights["w2"]
        assert w13 is not None
        assert w2 is not None
        require(dtype in (torch.bfloat16, torch.float16), f"the activations are {dtype}")
        require(activation.activation in _ACTIVATIONS.split(), f"the activation is {activation.activation}")
        weight_format = _format_of(w13, weights["w13_scales"], block_shape, dtype)
        packing = _PACKINGS.get(weight_format, 1)
        held, width, intermediate = *w2.shape[:2], w2.shape[2] * packing
        group_size = _group_size(weights, weight_format, width, intermediate)
        rows = intermediate if activation.activation == "relu2_no_mul" else 2 * intermediate
        is_as_stored = w13.shape == (held, rows, width // packing) and w13.stride(2) == w2.stride(2) == 1
        require(is_as_stored, "the weights are rearranged")
        unit = _BLOCK if weight_format == "fp8_block" else 32
        fits = width % 32 == 0 and intermediate % unit == 0 and max(width, intermediate) <= _MOST_COLUMNS
        require(fits, f"an expert is {width} by {intermediate}")
        require(held <= _MOST_EXPERTS and slots <= _MOST_SLOTS, f"a token takes {slots} of {held} experts")
        biases = {None if bias is None else bias.dtype for bias in (weights["w13_bias"], weights["w2_bias"])}
        require(biases in ({None}, {dtype}), f"the biases are not both {dtype}")
        sizes = held, slots, width, intermediate
        return cls(*sizes, dtype, weight_format, group_size, activation, None not in biases, weight_on_input)

    @property
    def is_fp8(self) -> bool:
        return self.weight_format.startswith("fp8")

    def constants(self) -> dict[str, Any]:
        """Those that `moe_experts` and `moe_layer` share."""
        return {
            "width": self.width,
            "intermediate": self.intermediate,
            "dtype": FLOATS[self.dtype],
            "weight_format": self.weight_format,
            "group_size": self.group_size,
            **self.activation._asdict(),
            "expert_bias": self.has_bias,
            "weight_on_input": bool(self.weight_on_input),
            "id_dtype": "i32",
        }

    def need(self) -> Need:
        return Need.of("moe_experts", experts=self.held, topk=self.slots, **self.constants())

    def layer_need(self, routing: Routing, gate_dtype: torch.dtype, logits_dtype: torch.dtype, **more: Any) -> Need:
        """Of `moe_layer`, with the gate and the router before them."""
        constants = dict(routing.need("moe_route", self.dtype).constants) | self.constants()
        del constants["pack"]
        dtypes = {"gate_dtype": FLOATS[gate_dtype], "logits_dtype": FLOATS[logits_dtype]}
        return Need.of("moe_layer", **constants, local_experts=self.held, **dtypes, **more)

    def most_tokens(self, settings: Settings, all_experts: int) -> int:
        """Larger batches stay with the engine. Raises `UnservedError` if all do. `all_experts` counts every rank's."""
        if settings.moe_tokens is not None:
            require(settings.moe_tokens, "TILECAST_MOE_TOKENS is 0")
            return settings.moe_tokens
        is_measured = (
            self.weight_format in _MEASURED_FORMATS and torch.cuda.get_device_capability() == _MEASURED_CAPABILITY
        )
        require(is_measured, f"tilecast is not known to be faster for {self.weight_format} on this GPU")
        return _MOST_TOKENS_AN_EXPERT * all_experts // self.slots


def _format_of(w13: Tensor, scales: Tensor | None, block_shape: Sequence[int] | None, dtype: torch.dtype) -> str:
    if scales is None and w13.dtype == dtype:
        return "plain"
    if scales is not None and (w13.dtype, scales.dtype) in ((torch.uint8, torch.uint8), (torch.int32, dtype)):
        return "mxfp4" if w13.dtype == torch.uint8 else "int4"
    require(w13.dtype == torch.float8_e4m3fn and scales is not None, f"the weights are {w13.dtype}")
    assert scales is not None
    require(scales.dtype == torch.float32 and scales.ndim == 3, "the scales are not by block or by channel in fp32")
    require(scales.stride(2) == 1 or scales.shape[2] == 1, "the scales are transposed")
    if block_shape:
        require(list(block_shape) == [_BLOCK, _BLOCK], f"the weights' blocks are {list(block_shape)}")
        return "fp8_block"
    require(scales.shape == (*w13.shape[:2], 1), "the scales are not by channel")
    return "fp8_channel"


def _group_size(weights: Weights, weight_format: str, width: int, intermediate: int) -> int:
    if weight_format not in _PACKINGS:
        return 32
    first, second = weights["w13_scales"], weights["w2_scales"]
    assert first is not None
    assert second is not None
    require(first.ndim == 3 and first.is_contiguous() and second.is_contiguous(), "the scales are rearranged")
    size = width // first.shape[2]
    is_known = size in ((32, 64, 128) if weight_format == "int4" else (32,))
    require(is_known and second.shape[1:] == (width, intermediate / size), f"a scale covers {size} columns")
    return size


def plain_tensors(**weights: Tensor | None) -> dict[str, Tensor | None]:
    """The same memory, without the engines' subclasses of Parameter."""
    return {name: None if tensor is None else tensor.data for name, tensor in weights.items()}
