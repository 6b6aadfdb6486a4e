"""`torch.cat` for any number of tensors, which a CUDA graph can capture."""

from collections.abc import Sequence
from typing import Any

from tilecast import _native
from tilecast.bundle import Kernel
from tilecast.specialise import kernel

_COMPLEX_AND_PARTS = {f"torch.{kind}" for bits in (16, 32, 64) for kind in (f"float{bits}", f"complex{2 * bits}")}


def cat(tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
    """Joins tensors of one dtype along `dim`, into `out` or else a new contiguous tensor, and returns that.

    The first call builds the kernel or finds it in the cache, so make one before capturing a graph.
    """
    concat = kernel("concat")
    unsure = isinstance(tensors, (list, tuple)) and len(tensors) > 0 and _may_be_lazy(tensors[0])
    # While it is traced the kernel is an operator, and the flags cannot be read.
    if unsure and (not isinstance(concat, Kernel) or _native.may_hold_lazy_views(tuple(tensors))):
        tensors = [tensor.resolve_conj().resolve_neg() if _may_be_lazy(tensor) else tensor for tensor in tensors]
    return concat(tensors, dim) if out is None else concat(tensors, dim, out=out)


def _may_be_lazy(tensor: Any) -> bool:
    """PyTorch conjugates a complex tensor, and so negates its imaginary part, by flags that DLPack does not carry."""
    return hasattr(tensor, "resolve_neg") and str(tensor.dtype) in _COMPLEX_AND_PARTS
