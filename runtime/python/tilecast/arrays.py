"""What the native module must know of a library of tensors. It asks once for each type."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from tilecast.dtypes import BY_NAME, DTYPES

# Of the call's first tensor, its GPU or -1, a shape, that shape's contiguous strides, and a dtype.
Allocate = Callable[[Any, int, tuple[int, ...], tuple[int, ...], Any], Any]
_CUDA, _CUDA_MANAGED = 2, 13  # DLPack's types of device that have streams.
_LEGACY_STREAM = 1  # The default stream, as DLPack and the CUDA array interface spell it.


class TorchProbes(NamedTuple):
    """What native/torch.c asks PyTorch in each call."""

    interceptors: tuple[Callable[[], Any], ...]  # Each is true while something on this thread watches the operators.
    forward_ad: Any
    dual_level: str  # The attribute of `forward_ad` that is negative outside forward mode.
    is_grad_enabled: Callable[[], bool]
    requires_grad: str  # A tensor's attribute.
    is_neg: Callable[[Any], bool]
    is_conj: Callable[[Any], bool]
    increment_version: Callable[[list[Any]], None]


class Adapter(NamedTuple):
    exchange: object  # DLPack's C functions for the type, or None.
    # Without them: a capsule, the stream that its library works on or None, and perhaps its true type code.
    export: Callable[[Any, int | None], tuple[Any, ...]]
    allocate: Allocate
    dtypes: dict[int, Any]  # By DLPack's code * 256 + bits.
    torch: TorchProbes | None = None
    subclass: bool = False  # It overrides what PyTorch's operators do.


def adapter_for(tensor: Any) -> Adapter:
    kind = type(tensor)
    if not hasattr(kind, "__dlpack__"):
        raise TypeError(f"it is of type {kind.__name__}")
    exchange = getattr(kind, "__dlpack_c_exchange_api__", None)
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if torch and issubclass(kind, torch.Tensor):
        if exchange is None:
            raise TypeError(f"PyTorch {torch.__version__} does not tell its stream through DLPack; 2.10 and later do")
        allocate = _torch_allocator(torch)
        return Adapter(exchange, _export, allocate, _dtypes(torch), _torch_probes(torch), _overrides(torch, kind))
    # A library without the standard namespace gets no dtypes, so its callers pass their outputs.
    library = tensor.__array_namespace__() if hasattr(kind, "__array_namespace__") else None
    export, dtypes = _export, _dtypes(library)
    if numpy and isinstance(tensor, numpy.ndarray):
        export = _export_numpy
        with contextlib.suppress(ImportError):
            dtypes = _dtypes(importlib.import_module("ml_dtypes")) | dtypes
    return Adapter(exchange, export, functools.partial(_allocate_standard, library), dtypes)


def _dtypes(library: Any) -> dict[int, Any]:
    found = (dtype for dtype in DTYPES if hasattr(library, dtype.framework_name))
    return {dtype.code << 8 | dtype.bits: getattr(library, dtype.framework_name) for dtype in found}


def is_traced(torch: Any) -> bool:
    """Whether a tracer, a dispatch mode or a transform is at work, so that sizes and new tensors may be stand-ins."""
    core = torch._C
    return bool(
        torch.compiler.is_compiling()
        or core._len_torch_dispatch_stack()
        or core._is_tracing()
        or core._are_functorch_transforms_active()
    )


def _torch_probes(torch: Any) -> TorchProbes:
    core = torch._C
    interceptors = (
        core._len_torch_dispatch_stack,
        core._is_torch_function_mode_enabled,
        core._is_tracing,
        core._are_functorch_transforms_active,
    )
    return TorchProbes(
        interceptors,
        torch.autograd.forward_ad,
        "_current_level",
        torch.is_grad_enabled,
        "requires_grad",
        torch.Tensor.is_neg,
        torch.Tensor.is_conj,
        torch.autograd.graph.increment_version,
    )


def _overrides(torch: Any, kind: Any) -> bool:
    """False for Tensor and Parameter, and for a subclass that only adds attributes to Parameter."""
    own_dispatch = kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    own_functions = kind.__torch_function__ is not torch.nn.Parameter.__torch_function__
    return own_dispatch or (own_functions and kind is not torch.Tensor)


def _torch_allocator(torch: Any) -> Allocate:
    """Takes the functions that Inductor's code calls. They go past the dispatcher, which is most of torch.empty."""
    core = torch._C
    on_host, on_current_gpu = core._dynamo.guards._empty_strided_cpu, core._dynamo.guards._empty_strided_cuda

    def allocate(_like: Any, gpu: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: Any) -> Any:
        if gpu < 0:
            return on_host(shape, strides, dtype)
        # PyTorch's current GPU is not the current context's while it has yet to use that GPU.
        if gpu == core._cuda_getDevice():
            return on_current_gpu(shape, strides, dtype)
        return torch.empty(shape, dtype=dtype, device=torch.device("cuda", gpu))

    return allocate


def _allocate_standard(
    library: Any, like: Any, gpu: int, shape: tuple[int, ...], _strides: tuple[int, ...], dtype: Any
) -> Any:
    return library.empty(shape, dtype=dtype) if gpu < 0 else library.empty(shape, dtype=dtype, device=like.device)


def _told_stream(tensor: Any) -> int | None:
    """The CUDA array interface names the stream on which a library, such as CuPy, queues its work."""
    stream: int | None = getattr(tensor, "__cuda_array_interface__", {}).get("stream")
    return 0 if stream == _LEGACY_STREAM else stream


def _export(tensor: Any, stream: int | None) -> tuple[Any, ...]:
    if tensor.__dlpack_device__()[0] not in (_CUDA, _CUDA_MANAGED):
        stream = None
    elif stream is None:
        stream = _told_stream(tensor)
    # DLPack spells the default stream None, and forbids 0.
    try:
        return tensor.__dlpack__(stream=stream or None, max_version=(1, 0)), stream
    except TypeError:
        return tensor.__dlpack__(stream=stream or None), stream


def _export_numpy(tensor: Any, stream: int | None) -> tuple[Any, ...]:
    """NumPy does not export the types of ml_dtypes, so those travel as integers of the same width."""
    if tensor.dtype.type.__module__ != "ml_dtypes" or tensor.dtype.name not in BY_NAME:
        return _export(tensor, stream)
    return (*_export(tensor.view(f"u{tensor.itemsize}"), stream), BY_NAME[tensor.dtype.name].code)
