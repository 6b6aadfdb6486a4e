"""What the native module must know of a library of tensors. It asks once for each type."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tilecast.dtypes import BY_NAME, DTYPES

Allocate = Callable[[tuple[int, ...], tuple[int, ...], Any], Any]  # Of a shape, its contiguous strides and a dtype.
_CPU = 1  # DLPack's device type.
_DIRECT_RELEASES = ("2.11.",)  # Of PyTorch: those in which the native module's direct ways were tested.


class Adapter(NamedTuple):
    exchange: object  # DLPack's C functions for the type, or None.
    export: Callable[[Any, int | None], tuple[Any, ...]]  # Without them: a capsule, and perhaps its true type code.
    allocate_host: Allocate
    allocate_gpu: Allocate  # On the GPU whose context is current.
    dtypes: dict[int, Any]  # By DLPack's code * 256 + bits.
    direct: bool = False  # The native module can read and allocate them by PyTorch's own functions.


def adapter_for(tensor: Any) -> Adapter:
    kind = type(tensor)
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(f"it is of type {kind.__name__}")
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and issubclass(kind, torch.Tensor):
        if exchange is None:
            raise TypeError(f"PyTorch {torch.__version__} does not tell its stream through DLPack; 2.10 and later do")
        host, gpu = _torch_allocator(torch, "cpu"), _torch_allocator(torch, "cuda")
        return Adapter(exchange, _export, host, gpu, _dtypes(torch), _connect_torch(torch))
    # A library without the standard namespace gets no dtypes, so its callers pass their outputs.
    library = tensor.__array_namespace__() if hasattr(kind, "__array_namespace__") else None
    export, dtypes = _export, _dtypes(library)
    if numpy and isinstance(tensor, numpy.ndarray):
        export = _export_numpy
        with contextlib.suppress(ImportError):
            dtypes = _dtypes(importlib.import_module("ml_dtypes")) | dtypes
    allocate = functools.partial(_allocate_standard, library)
    return Adapter(exchange, export, allocate, allocate, dtypes)


def _dtypes(library: Any) -> dict[int, Any]:
    found = (dtype for dtype in DTYPES if hasattr(library, dtype.framework_name))
    return {dtype.code << 8 | dtype.bits: getattr(library, dtype.framework_name) for dtype in found}


def _connect_torch(torch: Any) -> bool:
    from tilecast import _native  # It imports this module.

    if not torch.__version__.startswith(_DIRECT_RELEASES):
        return False
    library = os.path.join(os.path.dirname(torch.__file__), "lib", "libtorch_python.so")
    keys = (torch.DispatchKeySet(key).raw_repr() for key in (torch.DispatchKey.CPU, torch.DispatchKey.CUDA))
    return _native.connect_torch(os.fsencode(library), *keys)


def _torch_allocator(torch: Any, device: str) -> Allocate:
    # The allocator that torch.compile's own code calls goes past the dispatcher, which is most of torch.empty's time.
    try:
        allocate: Allocate = getattr(torch._C._dynamo.guards, f"_empty_strided_{device}")
    except AttributeError:
        return lambda shape, _strides, dtype: torch.empty(shape, dtype=dtype, device=device)
    return allocate


def _allocate_standard(library: Any, shape: tuple[int, ...], _strides: tuple[int, ...], dtype: Any) -> Any:
    return library.empty(shape, dtype=dtype)


def _export(tensor: Any, stream: int | None) -> tuple[Any, ...]:
    # DLPack forbids a stream for host memory, and spells the default stream None.
    stream = None if tensor.__dlpack_device__()[0] == _CPU else stream or None
    try:
        return (tensor.__dlpack__(stream=stream, max_version=(1, 0)),)
    except TypeError:
        return (tensor.__dlpack__(stream=stream),)


def _export_numpy(tensor: Any, stream: int | None) -> tuple[Any, ...]:
    """NumPy does not export the types of ml_dtypes, so those travel as integers of the same width."""
    if tensor.dtype.type.__module__ != "ml_dtypes" or tensor.dtype.name not in BY_NAME:
        return _export(tensor, stream)
    return (*_export(tensor.view(f"u{tensor.itemsize}"), stream), BY_NAME[tensor.dtype.name].code)
