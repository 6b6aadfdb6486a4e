"""The key of a call's specialisation. The native module sorts the usual arguments, and leaves the rest to this one.

Two calls with one key must be sorted alike by `capture.arguments`. The converse need not hold: calls that differ only
in what a kernel does not specialise on find the same bundle in the cache.
"""

import numbers
import sys
from typing import Any

from tilecast import _native
from tilecast.capture.arguments import DIVISOR, descriptor_parts, identity, is_constant, is_pointer, suits_map
from tilecast.capture.dialects import is_a
from tilecast.jit.memory import address_of, place_of

_tensor_types: set[type] = set()  # PyTorch's, as far as they have been seen.


def add_values(values: list[Any], run_time: bytes, key: list[Any], passed: list[Any]) -> None:
    """Extends `key`, and adds each pointer and scalar to `passed`. A value without a 1 in `run_time` is a constant."""
    _native.sort_values(values, run_time, key, passed, _tensor_types, _add_rare_value)


def _add_items(items: tuple[Any, ...], key: list[Any], passed: list[Any]) -> None:
    add_values(list(items), b"\1" * len(items), key, passed)


def _is_new_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and type(value) not in _tensor_types and isinstance(value, torch.Tensor))


def _add_rare_value(value: Any, is_constexpr: bool, key: list[Any], passed: list[Any]) -> None:
    """Each entry is a tuple, which tells it from the native module's."""
    if is_constexpr or is_constant(value):
        key.append((type(value), identity(value)))
    elif _is_new_tensor(value):
        _tensor_types.add(type(value))
        _add_items((value,), key, passed)
    elif is_pointer(value):
        passed.append(value)
        key.append((type(value), str(value.dtype), address_of(value) % DIVISOR == 0, place_of(value)))
    elif type(value) is int:  # Beyond int64.
        passed.append(value)
        key.append((int, 0 < value < 2**64, value % DIVISOR == 0))
    elif isinstance(value, numbers.Real):
        _add_items((int(value) if isinstance(value, numbers.Integral) else float(value),), key, passed)
    elif isinstance(value, tuple):
        key.append((type(value), len(value)))
        _add_items(value, key, passed)
    elif is_a(value, "TensorDescriptor"):
        base, shape, strides, _block, padding = descriptor_parts(value)
        key.append(
            (type(value), len(shape), *value.block_shape, padding, suits_map(value, False), suits_map(value, True))
        )
        _add_items((base, *shape, *strides), key, passed)
    else:
        key.append(object())  # No specialisation has it, and the attempt to make one names the argument.
