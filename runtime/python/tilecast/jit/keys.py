"""The key of a call's specialisation. This runs on every call.

Two calls with one key must be sorted alike by `capture.arguments`. The converse need not hold: calls that differ only
in what a kernel does not specialise on find the same bundle in the cache.
"""

import functools
import numbers
import sys
from collections.abc import Iterable
from typing import Any

from tilecast.capture.arguments import descriptor_parts, identity, is_constant, is_pointer, suits_map
from tilecast.capture.dialects import is_a
from tilecast.jit.memory import address_of, place_of


@functools.cache
def _is_torch_tensor(kind: type) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and issubclass(kind, torch.Tensor))


def add_values(values: Iterable[Any], are_constexpr: Iterable[bool], key: list[Any], passed: list[Any]) -> None:
    """Extends `key`, and adds each pointer and scalar to `passed`."""
    for value, is_constexpr in zip(values, are_constexpr):  # noqa: B905, since the keyword takes as long as an argument
        kind: type = type(value)
        if is_constexpr:
            key.append(value if kind is int or value is None else identity(value))
        elif kind is int:
            passed.append(value)
            if -0x80000000 <= value <= 0x7FFFFFFF:
                key.append("one" if value == 1 else not value & 15)
            else:
                key.append((-(2**63) <= value < 2**64, value >= 2**63, not value & 15))
        elif kind is float:
            passed.append(value)
            key.append(kind)
        elif _is_torch_tensor(kind):
            passed.append(value)
            key.append((value.dtype, not value.data_ptr() & 15, value.is_cuda or place_of(value)))
        elif value is None:
            key.append(None)
        else:
            _add_rare_value(value, key, passed)


def _add_items(items: tuple[Any, ...], key: list[Any], passed: list[Any]) -> None:
    add_values(items, [False] * len(items), key, passed)


def _add_rare_value(value: Any, key: list[Any], passed: list[Any]) -> None:
    if isinstance(value, bool):
        passed.append(value)
        key.append(bool)
    elif is_constant(value):
        key.append((type(value), identity(value)))
    elif is_pointer(value):
        passed.append(value)
        key.append((type(value), str(value.dtype), not address_of(value) & 15, place_of(value)))
    elif isinstance(value, numbers.Real):
        _add_items((int(value) if isinstance(value, numbers.Integral) else float(value),), key, passed)
    elif isinstance(value, tuple):
        key.append((type(value), len(value)))
        _add_items(value, key, passed)
    elif is_a(value, "TensorDescriptor"):
        key.append((type(value), suits_map(value, False), suits_map(value, True)))
        _add_items(descriptor_parts(value), key, passed)
    else:
        key.append(object())  # No specialisation has it, and the attempt to make one names the argument.
