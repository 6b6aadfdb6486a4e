"""Where a launch runs, and what memory its pointers reach."""

import os
import sys
from typing import Any, NamedTuple

from tilecast.bundle import chosen_device
from tilecast.capture.dialects import is_a

_EVERYWHERE = 1 << 62


class Reach(NamedTuple):
    """The allocation around an address, in bytes."""

    address: int
    before: int
    after: int


def launch_device() -> str:
    """Unless the environment chooses: the GPU if PyTorch has one, and otherwise the simulator."""
    if os.environ.get("TILECAST_DEVICE"):
        return chosen_device(None)
    torch = sys.modules.get("torch")
    return "cuda" if torch and torch.cuda.is_available() else "sim"


def underlying(pointer: Any) -> Any:
    while is_a(pointer, "TensorWrapper"):
        pointer = pointer.base
    return pointer


def address_of(pointer: Any) -> int:
    if isinstance(pointer, int):
        return pointer
    return pointer.data_ptr() if hasattr(pointer, "data_ptr") else pointer.__array_interface__["data"][0]


def place_of(pointer: Any) -> str:
    """One of "gpu", "host", "pinned", "read-only" and "unknown", or the name of another kind of device."""
    pointer = underlying(pointer)
    kind = getattr(getattr(pointer, "device", None), "type", None)
    if kind is None and hasattr(pointer, "untyped_storage"):
        kind = pointer.untyped_storage().device.type
    if kind == "cpu":
        return "pinned" if hasattr(pointer, "is_pinned") and pointer.is_pinned() else "host"
    if kind is None and hasattr(pointer, "__array_interface__"):
        return "read-only" if pointer.__array_interface__["data"][1] else "host"
    return {"cuda": "gpu", None: "unknown"}.get(kind, str(kind))


def _array_bounds(array: Any) -> tuple[int, int]:
    """Of the array that owns a NumPy view's memory."""
    while hasattr(array.base, "__array_interface__"):
        array = array.base
    spans = [(size - 1) * stride for size, stride in zip(array.shape, array.strides, strict=True)]
    start = address_of(array) + sum(span for span in spans if span < 0)
    return start, (sum(map(abs, spans)) + array.itemsize if array.size else 0)


def known_reach(pointer: Any) -> Reach | None:
    """A kernel may go beyond a view, so this is the view's whole storage."""
    owner, address = underlying(pointer), address_of(pointer)
    if hasattr(owner, "untyped_storage"):
        storage = owner.untyped_storage()
        start, size = storage.data_ptr(), storage.nbytes()
    elif hasattr(owner, "__array_interface__"):
        start, size = _array_bounds(owner)
    else:
        return None
    return Reach(address, address - start, start + size - address) if start <= address else Reach(address, 0, 0)


def reach_of(pointer: Any) -> tuple[int, ...]:
    """As the native module takes it. A pointer that tells nothing may overlap any other."""
    address = address_of(pointer)
    return tuple(known_reach(pointer) or (address, address, _EVERYWHERE))
