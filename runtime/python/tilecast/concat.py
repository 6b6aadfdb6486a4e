"""`torch.cat` for any number of tensors, which a CUDA graph can capture."""

from collections.abc import Sequence
from typing import Any

from tilecast.specialise import kernel


def cat(tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
    """Joins tensors of one dtype along `dim`, into `out` or else a new contiguous tensor, and returns that.

    The first call builds the kernel or finds it in the cache, so make one before capturing a graph.
    """
    concat = kernel("concat")
    # PyTorch conjugates lazily, by a flag that DLPack does not carry.
    if isinstance(tensors, (list, tuple)) and tensors and _is_torch_complex(tensors[0]):
        tensors = [tensor.resolve_conj() if _is_torch_complex(tensor) else tensor for tensor in tensors]
    return concat(tensors, dim) if out is None else concat(tensors, dim, out=out)


def _is_torch_complex(tensor: Any) -> bool:
    return hasattr(tensor, "resolve_conj") and bool(tensor.dtype.is_complex)
