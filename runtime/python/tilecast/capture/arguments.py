"""A launch's arguments, sorted into pointers, scalars and constants as Triton sorts them."""

import math
import numbers
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilecast.capture.dialects import is_a, python_function, unwrap
from tilecast.capture.options import OPTIONS, Semantics, chosen_options, semantics_of, unfollowed
from tilecast.capture.sources import decorator_of
from tilecast.capture.writes import written_parameters
from tilecast.dtypes import BY_NAME, BY_TRITON_NAME
from tilecast.language import constexpr

DIVISOR = 16  # Triton specialises addresses and integers on it.
LARGEST_BOX = 256  # Of a tensor map, along an outer axis.
LONGEST_NAME = 80  # A spec takes 100 characters, and Inductor's names are longer. A number may follow.
_BOOLEANS = ("u1", "i1")  # How a signature spells a bool.


class UnrecordableError(Exception):
    """The message says what an operator cannot do, and completes "a launch is not recorded: "."""


class Parameter(NamedTuple):
    """What is read here of a kernel's parameter, under Triton's names."""

    num: int
    name: str
    is_constexpr: bool
    annotation_type: str  # A dtype's name, after "*" for a pointer. Empty if the annotation names none.
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool
    is_const: bool = False


class Pointer(NamedTuple):
    """A parameter's view of a tensor. Several may share one."""

    tensor: str
    dtype: str
    specialised: bool


class Scalar(NamedTuple):
    dtype: str
    value: int | float
    specialised: bool

    @property
    def is_integer(self) -> bool:
        return isinstance(self.value, int)


class Group(NamedTuple):
    """A tuple or a tensor descriptor. Its items are parameters of their own, under these names."""

    kind: type
    items: tuple[str, ...]
    is_map: bool = False  # A descriptor that op.yaml can pass as a tensor map.


@dataclass
class Arguments:
    function: Any
    decorator: str  # Its line in a template.
    parameters: list[str]
    semantics: Semantics
    options: dict[str, Any]
    given: dict[str, Any] = field(default_factory=dict)  # The object of each pointer and scalar, in their order.
    pointers: dict[str, Pointer] = field(default_factory=dict)
    scalars: dict[str, Scalar] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)  # Tensors that the kernel's text may write.
    read_only: set[str] = field(default_factory=set)  # Pointers that are annotated `tl.const`.


def bind(kernel: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    try:
        bound = kernel.signature.bind(
            *arguments, **{name: keywords[name] for name in keywords.keys() & kernel.arg_names}
        )
    except TypeError as error:
        raise UnrecordableError(str(error)) from error
    bound.apply_defaults()
    return dict(bound.arguments)


def sort_arguments(kernel: Any, bound: Mapping[str, Any], keywords: Mapping[str, Any]) -> Arguments:
    """`kernel` is a JITFunction, Triton's or ours."""
    if settings := list(unfollowed(kernel, keywords)):
        raise UnrecordableError(f"an operator cannot follow {' or '.join(settings)}, which may change the result")
    options = {name: plain_number(unwrap(value)) for name, value in chosen_options(keywords).items()}
    options = {name: options[name] for name in OPTIONS if options.get(name)}
    launch = Arguments(
        python_function(kernel), decorator_of(kernel), list(bound), semantics_of(kernel, keywords), options
    )
    writable = written_parameters(launch.function, bound)
    for parameter in kernel.params:
        _add(launch, parameter, parameter.name, bound[parameter.name], parameter.name in writable)
    return launch


def identity(value: Any) -> object:
    """Tells 1 from 1.0 and True, and two functions of one name apart."""
    value = unwrap(value)
    if isinstance(value, tuple | list) or is_a(value, "tuple"):
        return type(value), tuple(identity(item) for item in value)
    return python_function(value) or value if callable(value) else repr(value)


def is_pointer(value: Any) -> bool:
    """Triton asks for these two attributes. The simulator takes NumPy's arrays too."""
    is_array = hasattr(value, "__array_interface__") and not isinstance(value, numbers.Number)
    return hasattr(value, "dtype") and (hasattr(value, "data_ptr") or (is_array and hasattr(value, "__dlpack__")))


def is_constant(value: Any) -> bool:
    return value is None or isinstance(value, str) or is_a(value, "constexpr", "dtype") or callable(value)


def plain_number(value: Any) -> Any:
    """NumPy's numbers and enumerations of integers as Python's own."""
    if type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_"):
        return bool(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _add(launch: Arguments, parameter: Any, name: str, value: Any, writable: bool) -> None:
    if parameter.is_constexpr or is_constant(value):
        launch.constants[name] = plain_number(unwrap(value))
    elif is_pointer(value) or (isinstance(value, int) and parameter.annotation_type.startswith("*")):
        pointee = parameter.annotation_type.removeprefix("*").removeprefix("k") or value.dtype
        launch.pointers[name] = Pointer(name, dtype_of(name, pointee), _is_specialised(parameter))
        launch.given[name] = value
        if writable:
            launch.written.add(name)
        if parameter.is_const:
            launch.read_only.add(name)
    elif isinstance(value, numbers.Real):
        launch.scalars[name] = _scalar(parameter, name, plain_number(value))
        launch.given[name] = value
    elif isinstance(value, tuple) or is_a(value, "TensorDescriptor"):
        items = value if isinstance(value, tuple) else descriptor_parts(value)
        stem = name
        while any(re.fullmatch(rf"{stem}_\d+", other) for other in launch.parameters):
            stem += "_item"
        names = tuple(f"{stem}_{index}" for index in range(len(items)))
        is_map = not isinstance(value, tuple) and suits_map(value, writable)
        launch.groups[name] = Group(type(value), names, is_map)
        for item_name, item in zip(launch.groups[name].items, items, strict=True):
            _add(launch, parameter, item_name, item, writable)
    else:
        kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
        raise UnrecordableError(f"'{name}' is a {kind}, which an operator cannot take")


def descriptor_parts(descriptor: Any) -> tuple[Any, ...]:
    """The arguments of `tl.make_tensor_descriptor`."""
    block = constexpr(tuple(descriptor.block_shape))
    return descriptor.base, tuple(descriptor.shape), tuple(descriptor.strides), block, descriptor.padding


def suits_map(descriptor: Any, writable: bool) -> bool:
    """Whether it meets the conditions of docs/op-yaml.md that Triton has not checked."""
    *outer, columns = descriptor.block_shape
    width = 0 if is_a(descriptor.base, "TensorWrapper") else descriptor.base.dtype.itemsize
    return (
        descriptor.padding == "zero"
        and bool(outer)
        and max(outer) <= LARGEST_BOX
        and columns * width >= DIVISOR
        and all(0 < size < 2**31 for size in descriptor.shape)
        and min(descriptor.strides) >= 0
        and not (writable and descriptor.shape[-1] * width % DIVISOR)
    )


def dtype_of(name: str, dtype: Any) -> str:
    spelling = str(dtype).removeprefix("torch.")
    known = BY_NAME["bool"] if spelling in _BOOLEANS else BY_NAME.get(spelling, BY_TRITON_NAME.get(spelling))
    if not known or not known.triton_name:
        raise UnrecordableError(f"'{name}' is of {dtype}, which kernels cannot use")
    return known.name


def _is_specialised(parameter: Any) -> bool:
    return not (parameter.do_not_specialize or parameter.do_not_specialize_on_alignment)


def _scalar(parameter: Any, name: str, value: int | float) -> Scalar:
    if parameter.annotation_type:
        dtype = dtype_of(name, parameter.annotation_type)
    elif isinstance(value, bool | float):
        dtype = "bool" if isinstance(value, bool) else "f32"
    elif value >= 2**63:
        dtype = "u64"
    else:
        dtype = "i32" if -(2**31) <= value < 2**31 else "i64"
    if "f" in dtype:
        return Scalar(dtype, float(value), False)
    if not -(2**63) <= value < 2**64:
        raise UnrecordableError(f"'{name}' is {value}, which does not fit 64 bits")
    # Triton makes 1 a constant unless the parameter is annotated or excluded.
    if value == 1:
        return Scalar(dtype, 1, dtype != "bool" and not (parameter.do_not_specialize or parameter.annotation_type))
    return Scalar(dtype, int(value), dtype != "bool" and _is_specialised(parameter))


def is_plain(value: Any) -> bool:
    """Whether an expression of op.yaml can be this constant."""
    if isinstance(value, str):
        return value.isprintable() and not set(value) & set("'\\{}")
    if is_a(value, "dtype"):
        return str(value) in BY_TRITON_NAME
    if isinstance(value, int):
        return -(2**63) < value < 2**63
    return value is None or (isinstance(value, float) and math.isfinite(value))
