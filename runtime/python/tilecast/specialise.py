"""One operator built for given constants, for functions that learn those from their first call."""

import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any

from tilecast.arrays import is_traced
from tilecast.bundle import Kernel, chosen_device, keep_loaded
from tilecast.cache import anchored_operator, build
from tilecast.targets import nearest_target, simulated_target


def kernel(op: str, /, **constants: Any) -> Callable[..., Any]:
    """The kernel of the operator `op` with these constants, which must be hashable: tuples stand for lists.

    The first request builds it through the cache, for this machine's GPUs or for the simulator if $TILECAST_DEVICE is
    "sim". Later ones are a look-up. Under torch.compile it is the same kernel as a PyTorch operator.
    """
    torch = sys.modules.get("torch")
    if torch and is_traced(torch):
        from tilecast.torch_ops import traced_kernel

        return traced_kernel(op, constants)
    return built_kernel(op, **constants)


def built_kernel(op: str, dependent: bool = False, /, **constants: Any) -> Kernel:
    # A relative path names another operator in another working directory.
    return _built_once(anchored_operator(op), dependent, **constants)


@functools.lru_cache(maxsize=None, typed=True)
def _built_once(op: str, dependent: bool, /, **constants: Any) -> Kernel:
    name = re.sub(r"\W|^(?=\d)", "_", os.path.basename(os.path.abspath(op)), flags=re.ASCII)
    entry: dict[str, Any] = {"op": op, "with": constants}
    if dependent:
        entry["sweep"] = {"dependent": True}
    return keep_loaded(build({"kernels": {name: entry}}, targets=local_targets(chosen_device(None))))[name]


def local_targets(device: str) -> list[str]:
    if device != "cuda":
        return [simulated_target(device).name]
    torch = sys.modules.get("torch")
    capabilities = {torch.cuda.get_device_capability(gpu) for gpu in range(torch.cuda.device_count())} if torch else ()
    return sorted({nearest_target(*capability).name for capability in capabilities})
