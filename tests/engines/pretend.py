"""Makes PyTorch and Triton behave as on an H100, with every tensor in host memory.

Triton's interpreter runs an engine's Triton kernels, and the simulator runs tilecast's. Streams and events do nothing.
"""

import contextlib
import ctypes
import importlib
import os
import subprocess
import sys
import tempfile
import types
from pathlib import Path

os.environ.update(TRITON_INTERPRET="1", TILECAST_DEVICE="sim")

import ml_dtypes
import numpy as np
import torch
import torch._dynamo
import triton
import triton.language as tl
from triton.runtime import interpreter

CARD = types.SimpleNamespace(
    name="NVIDIA H100 80GB HBM3",
    major=9,
    minor=0,
    total_memory=80 << 30,
    multi_processor_count=132,
    shared_memory_per_block_optin=232448,
    L2_cache_size=50 << 20,
    is_integrated=False,
    uuid="0",
)


def returning(value):
    return lambda *_arguments, **_keywords: value


class Idle(contextlib.nullcontext):
    """A stream, an event, or a context that selects one."""

    cuda_stream = 0
    device = torch.device("cpu")

    def __init__(self, *_arguments, **_keywords):
        super().__init__()

    def __getattr__(self, _name):
        return returning(1.0)


class HostMemory(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function, _types, args=(), kwargs=None):
        named = {name: _on_host(value) for name, value in (kwargs or {}).items() if name != "pin_memory"}
        return function(*map(_on_host, args), **named)


def _on_host(value):
    return "cpu" if isinstance(value, str | torch.device) and str(value).startswith("cuda") else value


def begin():
    _pretend_device()
    _pretend_triton()
    _load_empty_driver()
    HostMemory().__enter__()


def _pretend_device():
    answers = {
        "get_device_properties": CARD,
        "get_device_capability": (CARD.major, CARD.minor),
        "get_device_name": CARD.name,
        "memory_stats": {},
        "is_current_stream_capturing": False,
    }
    answers |= dict.fromkeys(["current_stream", "default_stream"], Idle())
    answers |= dict.fromkeys(["mem_get_info", "get_memory_info"], (70 << 30, CARD.total_memory))
    answers |= dict.fromkeys(["current_device", "current_device_index"], 0)
    answers |= dict.fromkeys(["memory_reserved", "memory_allocated", "max_memory_allocated"], 0)
    answers |= dict.fromkeys(["synchronize", "set_device", "set_device_index", "set_stream", "empty_cache"])
    answers |= dict.fromkeys(["reset_peak_memory_stats", "graph_pool_handle"])
    for module in (torch.cuda, torch.accelerator):
        vars(module).update({name: returning(answer) for name, answer in answers.items()})
        for name in ("Stream", "Event", "CUDAGraph", "graph", "stream", "device_index"):
            setattr(module, name, type(name, (Idle,), {}))
    torch.cuda._is_in_bad_fork = torch._C._cuda_isInBadFork = returning(False)
    torch.accelerator.device_count = returning(2)
    torch.Event, torch.Stream = (type(name, (Idle,), {}) for name in ("Event", "Stream"))
    torch.Tensor.record_stream = returning(None)
    torch.Tensor.pin_memory = lambda tensor: tensor


def _pretend_triton():
    """The interpreter keeps bf16 and FP8 as integers, and cannot compute with them. NumPy can, through ml_dtypes."""
    for name, backend in triton.backends.backends.items():
        backend.driver.is_active = staticmethod(returning(name == "nvidia"))
    narrow = {"bf16": ml_dtypes.bfloat16, "fp8e4nv": ml_dtypes.float8_e4m3fn}
    usual, usual_patch = interpreter._get_np_dtype, interpreter._patch_lang_tensor

    def numpy_dtype(dtype):
        name = str(dtype.scalar)
        return np.dtype(narrow[name]) if name in narrow else usual(dtype)

    def convert(_builder, value, dtype, *_rounding):
        return interpreter.TensorHandle(value.data.astype(numpy_dtype(dtype)), dtype.scalar)

    def dot(_builder, a, b, sums, *_precision):
        product = a.data.astype(np.float32) @ b.data.astype(np.float32)
        return interpreter.TensorHandle((product + sums.data).astype(sums.data.dtype), sums.dtype.scalar)

    def patch_tensor(tensor, scope):
        """NumPy 2.4 no longer takes an array of one element for an integer."""
        usual_patch(tensor, scope)
        tensor.__index__ = lambda value: int(value.handle.data.item())

    interpreter._get_np_dtype, interpreter._patch_lang_tensor = numpy_dtype, patch_tensor
    builder = interpreter.InterpreterBuilder
    builder.cast_impl = builder.create_fp_to_fp = convert
    builder.create_dot = dot
    tl.extra.cuda.gdc_wait = tl.extra.cuda.gdc_launch_dependents = returning(None)
    importlib.import_module("triton.language.extra.libdevice").log1p = lambda x: tl.log(1 + x)


def _load_empty_driver():
    """The engines' extensions link to the driver. They are loaded for their schemas, and never call it."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "libcuda.so.1")
        subprocess.run(
            ["cc", "-shared", "-xc", "-", f"-Wl,-soname,{library.name}", "-o", library], input=b"", check=True
        )
        ctypes.CDLL(str(library))
    sys.setdlopenflags(os.RTLD_LAZY)
