"""GPU kernels generated for one model, called from PyTorch or with any DLPack tensor.

weights, ids = tilecast.build("minimax-m2").route(logits, bias)
"""

import importlib
from typing import Any

from tilecast import language
from tilecast._native import version as __version__
from tilecast.bundle import Bundle, Kernel, load
from tilecast.cache import build
from tilecast.capture import capture
from tilecast.errors import ArgumentError, BuildError, BundleError, DeviceError, Error, KernelError, SlowPathWarning
from tilecast.jit.function import jit
from tilecast.jit.host import TensorDescriptor, aggregate, cdiv, constexpr_function, next_power_of_2, reinterpret
from tilecast.jit.tuning import Config, autotune, heuristics
from tilecast.operators.concat import cat
from tilecast.specialise import kernel

__all__ = [
    "ArgumentError",
    "BuildError",
    "Bundle",
    "BundleError",
    "Config",
    "DeviceError",
    "Error",
    "Kernel",
    "KernelError",
    "SlowPathWarning",
    "TensorDescriptor",
    "__version__",
    "aggregate",
    "autotune",
    "build",
    "capture",
    "cat",
    "cdiv",
    "constexpr_function",
    "heuristics",
    "jit",
    "kernel",
    "language",
    "load",
    "next_power_of_2",
    "reinterpret",
]

# Names whose modules import PyTorch, and so are imported on first use.
_LAZY = {
    "Indexer": "indexer",
    "TopKTopPLogitsProcessor": "operators.logits_processor",
    "apply_top_k_top_p": "operators.sampling",
    "register": "torch_ops",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'tilecast' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(f"tilecast.{_LAZY[name]}"), name)
    return globals()[name]
