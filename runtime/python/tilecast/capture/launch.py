"""One launch, with its arguments sorted into tensors, scalars and constants as Triton sorts them."""

import contextlib
import math
import numbers
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch
import triton.language as tl
from triton import knobs
from triton.runtime.autotuner import Heuristics
from triton.runtime.jit import TensorWrapper
from triton.tools.tensor_descriptor import TensorDescriptor

from tilecast.capture.hooks import Call, Tuning
from tilecast.capture.options import OPTIONS, Semantics, semantics_of, unfollowed
from tilecast.capture.writes import written_parameters
from tilecast.dtypes import BY_NAME, BY_TRITON_NAME

DIVISOR = 16  # Triton specialises addresses and integers on it.
DEFAULT_WARPS = 4
LARGEST_BOX = 256  # Of a tensor map, along an outer axis.
_BOOLEANS = ("u1", "i1")  # How a signature spells a bool.


class UnrecordableError(Exception):
    """The message completes "a launch is not recorded: "."""


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None if contiguous.
    offset: int  # Elements past a multiple of DIVISOR bytes.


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


class Configuration(NamedTuple):
    """One of an autotuner's, at this launch's arguments."""

    settings: dict[str, Any]  # Its own constexprs and options.
    constants: dict[str, Any]  # What the heuristics below the autotuner make of them.
    grid: tuple[int, ...]


@dataclass
class Launch:
    function: Any
    parameters: list[str]
    semantics: Semantics
    tensors: dict[str, Tensor] = field(default_factory=dict)
    values: dict[str, torch.Tensor] = field(default_factory=dict)
    pointers: dict[str, Pointer] = field(default_factory=dict)
    scalars: dict[str, Scalar] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    written: set[str] = field(default_factory=set)  # Tensors that the kernel's text may write.
    configurations: list[Configuration] = field(default_factory=list)  # The autotuner's choice comes first.

    @cached_property
    def specialisation(self) -> Hashable:
        """Equal for launches that one operator can serve."""
        return (
            self.function,
            tuple((name, tensor.dtype, len(tensor.shape)) for name, tensor in self.tensors.items()),
            tuple(self.pointers.items()),
            tuple((name, scalar.dtype) for name, scalar in self.scalars.items()),
            tuple((name, _identity(value)) for name, value in self.constants.items()),
            tuple(self.groups.items()),
            tuple(self.options.items()),
            self.semantics,
            repr([configuration.settings for configuration in self.configurations]),
        )

    @cached_property
    def sizes(self) -> Hashable:
        """Equal for launches of an operator that a guard cannot tell apart."""
        integers = tuple(scalar.value for scalar in self.scalars.values() if scalar.is_integer)
        return tuple(self.tensors.values()), integers


def _identity(value: Any) -> Hashable:
    """Tells 1 from 1.0 and True, and two functions of one name apart."""
    if isinstance(value, tuple | list):
        return type(value), tuple(_identity(item) for item in value)
    return getattr(value, "fn", value) if callable(value) else repr(value)


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, tl.constexpr) else value


def describe(call: Call) -> Launch:
    kernel = call.kernel
    if settings := list(unfollowed(call)):
        raise UnrecordableError(f"an operator cannot follow {' or '.join(settings)}, which may change the result")
    bound = _bind(kernel, call.arguments, call.keywords)
    launch = Launch(kernel.fn, list(bound), semantics_of(call), grid=_grid(call.grid, bound))
    writable = written_parameters(kernel.fn, bound)
    for parameter in kernel.params:
        _add(launch, parameter, parameter.name, bound[parameter.name], parameter.name in writable)
    given = {"num_warps": DEFAULT_WARPS, "enable_fp_fusion": knobs.language.default_fp_fusion}
    given |= {name: value for name, value in call.keywords.items() if value is not None}
    if getattr(knobs.language, "force_disable_fp_fusion", False):  # Triton 3.6 lacks this knob.
        given["enable_fp_fusion"] = False
    launch.options = {name: _number(unwrap(given[name])) for name in OPTIONS if given.get(name)}
    if call.tuning and len(call.tuning.tuner.configs) > 1:
        launch.configurations = list(_configurations(call, call.tuning))
    _merge_aliases(launch)
    return launch


def _bind(kernel: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    try:
        bound = kernel.signature.bind(
            *arguments, **{name: keywords[name] for name in keywords.keys() & kernel.arg_names}
        )
    except TypeError as error:
        raise UnrecordableError(str(error)) from error
    bound.apply_defaults()
    return dict(bound.arguments)


def _grid(grid: Any, bound: dict[str, Any]) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in (grid(bound) if callable(grid) else grid))
    return (*sizes, 1, 1)[:3]


def _number(value: Any) -> Any:
    """NumPy's numbers and enumerations of integers as Python's own."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        return value
    return int(value) if isinstance(value, numbers.Integral) else float(value)


def _add(launch: Launch, parameter: Any, name: str, value: Any, writable: bool) -> None:
    if parameter.is_constexpr or value is None or isinstance(value, tl.constexpr | tl.dtype | str) or callable(value):
        launch.constants[name] = _number(unwrap(value))
    elif isinstance(value, torch.Tensor | TensorWrapper):
        _add_tensor(launch, parameter, name, value)
        if writable:
            launch.written.add(name)
    elif isinstance(value, numbers.Real):
        launch.scalars[name] = _scalar(parameter, name, _number(value))
    elif isinstance(value, tuple | TensorDescriptor):
        items = value if isinstance(value, tuple) else _descriptor_parts(value)
        stem = name
        while any(re.fullmatch(rf"{stem}_\d+", other) for other in launch.parameters):
            stem += "_item"
        names = tuple(f"{stem}_{index}" for index in range(len(items)))
        is_map = isinstance(value, TensorDescriptor) and _suits_map(value, writable)
        launch.groups[name] = Group(type(value), names, is_map)
        for item_name, item in zip(launch.groups[name].items, items, strict=True):
            _add(launch, parameter, item_name, item, writable)
    else:
        raise UnrecordableError(f"'{name}' is a {type(value).__name__}, which an operator cannot take")


def _descriptor_parts(descriptor: Any) -> tuple[Any, ...]:
    """The arguments of `tl.make_tensor_descriptor`."""
    block = tl.constexpr(tuple(descriptor.block_shape))
    return descriptor.base, tuple(descriptor.shape), tuple(descriptor.strides), block, descriptor.padding


def _suits_map(descriptor: Any, writable: bool) -> bool:
    """Whether it meets the conditions of docs/op-yaml.md that Triton has not checked."""
    *outer, columns = descriptor.block_shape
    width = descriptor.base.element_size() if isinstance(descriptor.base, torch.Tensor) else 0
    return (
        descriptor.padding == "zero"
        and bool(outer)
        and max(outer) <= LARGEST_BOX
        and columns * width >= DIVISOR
        and all(0 < size < 2**31 for size in descriptor.shape)
        and min(descriptor.strides) >= 0
        and not (writable and descriptor.shape[-1] * width % DIVISOR)
    )


def _dtype(name: str, dtype: Any) -> str:
    spelling = str(dtype).removeprefix("torch.")
    known = BY_NAME["bool"] if spelling in _BOOLEANS else BY_NAME.get(spelling, BY_TRITON_NAME.get(spelling))
    if not known or not known.triton_name:
        raise UnrecordableError(f"'{name}' is of {dtype}, which kernels cannot use")
    return known.name


def _add_tensor(launch: Launch, parameter: Any, name: str, value: Any) -> None:
    tensor = (value.base if isinstance(value, TensorWrapper) else value).data
    strides = None if tensor.is_contiguous() else tuple(tensor.stride())
    offset = tensor.data_ptr() % DIVISOR // tensor.element_size()
    launch.tensors[name] = Tensor(_dtype(name, tensor.dtype), tuple(tensor.shape), strides, offset)
    launch.values[name] = tensor
    pointee = parameter.annotation_type.removeprefix("*").removeprefix("k") or value.dtype
    launch.pointers[name] = Pointer(name, _dtype(name, pointee), _is_specialised(parameter))


def _is_specialised(parameter: Any) -> bool:
    return not (parameter.do_not_specialize or parameter.do_not_specialize_on_alignment)


def _scalar(parameter: Any, name: str, value: int | float) -> Scalar:
    if parameter.annotation_type.startswith("*"):
        raise UnrecordableError(f"'{name}' is a bare address, so the memory behind it is unknown")
    if parameter.annotation_type:
        dtype = _dtype(name, parameter.annotation_type)
    elif isinstance(value, bool | float):
        dtype = "bool" if isinstance(value, bool) else "f32"
    else:
        dtype = "i32" if -(2**31) <= value < 2**31 else "i64"
    if "f" in dtype:
        return Scalar(dtype, float(value), False)
    if not -(2**63) < value < 2**63:
        raise UnrecordableError(f"'{name}' is {value}, and a call's integers are signed and of 64 bits")
    # Triton makes 1 a constant unless the parameter is annotated or excluded.
    if value == 1:
        return Scalar(dtype, 1, dtype != "bool" and not (parameter.do_not_specialize or parameter.annotation_type))
    return Scalar(dtype, int(value), dtype != "bool" and _is_specialised(parameter))


def _merge_aliases(launch: Launch) -> None:
    """Parameters that name the same memory, of which one may be written, become one tensor."""
    views: dict[Hashable, list[str]] = {}
    for name, value in launch.values.items():
        extent = value.nbytes if value.is_contiguous() else (value.dtype, value.shape, value.stride())
        if value.numel():
            views.setdefault((value.data_ptr(), extent), []).append(name)
    for first, *others in views.values():
        if launch.written.isdisjoint([first, *others]):
            continue
        launch.written = launch.written.difference(others) | {first}
        for other in others:
            launch.pointers[other] = launch.pointers[other]._replace(tensor=first)
            del launch.tensors[other], launch.values[other]


def is_plain(value: Any) -> bool:
    """Whether an expression of op.yaml can be this constant."""
    if isinstance(value, str):
        return value.isprintable() and not set(value) & set("'\\{}")
    if isinstance(value, tl.dtype):
        return str(value) in BY_TRITON_NAME
    if isinstance(value, int):
        return -(2**63) < value < 2**63
    return value is None or (isinstance(value, float) and math.isfinite(value))


def _configurations(call: Call, tuning: Tuning) -> Iterator[Configuration]:
    """Those that the autotuner would try. One with a hook of its own needs host code, so only the choice is kept."""
    tuner = tuning.tuner
    seen: list[dict[str, Any]] = []
    for config in [tuner.best_config, *tuner.prune_configs(tuning.keywords)]:
        settings = {name: _number(unwrap(value)) for name, value in config.all_kwargs().items()}
        settings = {name: settings[name] for name in settings if name in OPTIONS or name in call.kernel.arg_names}
        if settings in seen or (seen and (config.pre_hook or settings.keys() != seen[0].keys())):
            continue
        seen.append(settings)
        with contextlib.suppress(ArithmeticError):  # Triton would not have launched it either.
            yield _configure(call, tuning, settings)


def _configure(call: Call, tuning: Tuning, settings: dict[str, Any]) -> Configuration:
    keywords, constants = tuning.keywords | settings, {}
    layer = tuning.tuner.fn
    while isinstance(layer, Heuristics):
        for name, heuristic in layer.values.items():
            keywords[name] = heuristic(dict(zip(layer.arg_names, tuning.arguments, strict=False)) | keywords)
            constants[name] = _number(unwrap(keywords[name]))
        layer = layer.fn
    return Configuration(settings, constants, _grid(call.grid, _bind(call.kernel, tuning.arguments, keywords)))
