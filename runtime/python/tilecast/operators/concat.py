"""`torch.cat` for any number of tensors, which a CUDA graph can capture."""

from collections.abc import Sequence
from typing import Any

from tilecast.specialise import kernel


def cat(tensors: Sequence[Any], dim: int = 0, *, out: Any = None) -> Any:
    """Joins tensors of one dtype along `dim`, into `out` or else a new contiguous tensor, and returns that.

    The first call builds the kernel or finds it in the cache, so make one before capturing a graph.
    """
    concat = kernel("concat")
    return concat(tensors, dim) if out is None else concat(tensors, dim, out=out)
