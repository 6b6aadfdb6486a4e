"""What autograd sees of a kernel: results that depend on its arguments, by a derivative that does not exist."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import torch
from torch.autograd import forward_ad

from tilecast.errors import ArgumentError

_ADVICE = "call it under torch.no_grad(), or detach its arguments"


def _refuse_backward(_gradient: torch.Tensor, _shape: list[int], _dtype: torch.dtype, kernel: str) -> torch.Tensor:
    raise ArgumentError(f"{kernel}: a tilecast kernel has no derivative, so no gradient passes through it; {_ADVICE}")


# The refusal is an operator, so that torch.compile can trace a backward pass that may never run.
_library = torch.library.Library("tilecast_autograd", "DEF")
_library.define("refuse(Tensor gradient, SymInt[] shape, ScalarType dtype, str kernel) -> Tensor")
_library.impl("refuse", _refuse_backward, "CompositeExplicitAutograd")
torch.library.register_fake(
    "tilecast_autograd::refuse",
    lambda gradient, shape, dtype, _kernel: gradient.new_empty(shape, dtype=dtype),
    lib=_library,
)


class TilecastKernel(torch.autograd.Function):
    """Makes a tensor that a kernel has written depend on `sources`, and on its own history."""

    @staticmethod
    def forward(context: Any, written: torch.Tensor, kernel: str, *sources: torch.Tensor) -> torch.Tensor:
        context.kernel = kernel
        context.kinds = [(tensor.shape, tensor.dtype) for tensor in (written, *sources)]
        context.mark_dirty(written)
        return written

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        refuse = torch.ops.tilecast_autograd.refuse
        own, *others = (refuse(gradient, shape, dtype, context.kernel) for shape, dtype in context.kinds)
        return own, None, *others


def tensors_in(values: Mapping[str, Any]) -> Iterator[tuple[str, torch.Tensor]]:
    """Each tensor of a call, with its argument's name."""
    for name, value in values.items():
        items = value if isinstance(value, list | tuple) else [value]
        yield from ((name, item) for item in items if isinstance(item, torch.Tensor))


def _obstacle(tensor: torch.Tensor, is_written: bool) -> str | None:
    """What cannot wait for a backward pass to be refused."""
    if forward_ad.unpack_dual(tensor).tangent is not None:
        return "has a forward-mode gradient, and a tilecast kernel has no derivative; detach it"
    if not (tensor.requires_grad and torch.is_grad_enabled()):
        return None
    if torch._C._are_functorch_transforms_active():
        return f"requires a gradient in a torch.func transform, and a tilecast kernel has no derivative; {_ADVICE}"
    base = tensor if tensor._base is None else tensor._base
    if is_written and (base.is_leaf or tensor.is_leaf):
        return f"is a leaf that requires a gradient, or a view of one, and the kernel writes it; {_ADVICE}"
    return None


def without_derivative(kernel: str, run: Callable[[], Any], values: Mapping[str, Any], mutated: Collection[str]) -> Any:
    """Runs an operator below autograd, which will then refuse to differentiate what the operator wrote."""
    tensors = list(tensors_in(values))
    for name, tensor in tensors:
        if obstacle := _obstacle(tensor, name in mutated):
            raise ArgumentError(f"{kernel}: '{name}' {obstacle}")
    with torch._C._AutoDispatchBelowAutograd():
        results = run()
    sources = [tensor for _, tensor in tensors if tensor.requires_grad]
    if not sources or not torch.is_grad_enabled():
        return results
    written = [tensor for name, tensor in tensors if name in mutated]
    written += [tensor for _, tensor in tensors_in({"results": results})]
    for tensor in written:
        if tensor.is_floating_point() or tensor.is_complex():
            TilecastKernel.apply(tensor, kernel, *(source for source in sources if source is not tensor))
    return results
