"""The helpers that a kernel's wrapper takes from `triton`, under the same names."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from tilecast.capture.dialects import source_of, unwrap
from tilecast.errors import ArgumentError


class ConstexprFunction:
    """A function that a kernel may call at compile time. Host code may call it too."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self.fn = function
        source_of(function)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.fn(*map(unwrap, arguments), **{name: unwrap(value) for name, value in keywords.items()})


constexpr_function = ConstexprFunction


def aggregate(kind: type) -> type:
    """Lets kernels make objects of a class, whose fields are its annotations."""
    kind.__triton_aggregate__ = True  # type: ignore[attr-defined]
    return kind


def cdiv(x: int, y: int) -> int:
    return (x + y - 1) // y


def next_power_of_2(n: int) -> int:
    return 1 << (int(n) - 1).bit_length() if n > 0 else 0


@dataclass
class TensorWrapper:
    """A tensor whose elements a kernel sees as another type."""

    base: Any
    dtype: Any

    def data_ptr(self) -> int:
        return self.base.data_ptr() if hasattr(self.base, "data_ptr") else self.base.__array_interface__["data"][0]


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    return TensorWrapper(tensor, dtype)


@dataclass
class TensorDescriptor:
    """A tensor that a kernel loads and stores in blocks. Strides count elements."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        if not 0 < len(self.shape) == len(self.strides) == len(self.block_shape):
            raise ArgumentError("a descriptor needs a size, a stride and a block's size for each axis")
        address = TensorWrapper(self.base, None).data_ptr()
        steps = [stride * self.base.dtype.itemsize for stride in self.strides[:-1]]
        if self.strides[-1] != 1 or any(place % 16 for place in (address, *steps)):
            raise ArgumentError("a descriptor needs a last stride of 1, and an address and rows aligned to 16 bytes")

    @classmethod
    def from_tensor(cls, tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> Self:
        strides = tensor.stride() if hasattr(tensor, "stride") else [step // tensor.itemsize for step in tensor.strides]
        return cls(tensor, tensor.shape, strides, block_shape, padding)
