"""One launch as it is recorded: its sorted arguments, with their tensors, its grid and its autotuner's choices."""

import contextlib
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import torch

from tilecast.capture.arguments import (
    DIVISOR,
    Arguments,
    UnrecordableError,
    bind,
    dtype_of,
    identity,
    plain_number,
    sort_arguments,
)
from tilecast.capture.dialects import is_a, unwrap
from tilecast.capture.hooks import Call, Tuning
from tilecast.capture.options import OPTIONS
from tilecast.dtypes import BY_NAME


class Tensor(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # None if contiguous.
    offset: int  # Elements past a multiple of DIVISOR bytes.


class Configuration(NamedTuple):
    """One of an autotuner's, at this launch's arguments."""

    settings: dict[str, Any]  # Its own constexprs and options.
    constants: dict[str, Any]  # What the heuristics below the autotuner make of them.
    grid: tuple[int, ...]


@dataclass
class Launch(Arguments):
    tensors: dict[str, Tensor] = field(default_factory=dict)
    values: dict[str, torch.Tensor] = field(default_factory=dict)
    grid: tuple[int, ...] = ()
    configurations: list[Configuration] = field(default_factory=list)  # The autotuner's choice comes first.

    @cached_property
    def specialisation(self) -> Hashable:
        """Equal for launches that one operator can serve."""
        return (
            self.function,
            tuple((name, tensor.dtype, len(tensor.shape)) for name, tensor in self.tensors.items()),
            tuple(self.pointers.items()),
            tuple((name, scalar.dtype) for name, scalar in self.scalars.items()),
            tuple((name, identity(value)) for name, value in self.constants.items()),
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


def describe(call: Call) -> Launch:
    bound = bind(call.kernel, call.arguments, call.keywords)
    launch = Launch(**vars(sort_arguments(call.kernel, bound, call.keywords)), grid=_grid(call.grid, bound))
    for name in launch.pointers:
        _add_tensor(launch, name, _tensor_behind(name, launch.given[name]))
    launch.given.clear()
    for name, scalar in launch.scalars.items():
        if scalar.is_integer and not -(2**63) < scalar.value < 2**63:
            raise UnrecordableError(f"'{name}' is {scalar.value}, and a call's integers are signed and of 64 bits")
    if call.tuning and len(call.tuning.tuner.configs) > 1:
        launch.configurations = list(_configurations(call, call.tuning))
    _merge_aliases(launch)
    return launch


def _grid(grid: Any, bound: dict[str, Any]) -> tuple[int, ...]:
    sizes = tuple(int(size) for size in (grid(bound) if callable(grid) else grid))
    return (*sizes, 1, 1)[:3]


def _tensor_behind(name: str, pointer: Any) -> torch.Tensor:
    """An object that tells its storage but no shape stands for all of it from its address on."""
    while is_a(pointer, "TensorWrapper"):
        pointer = pointer.base
    if isinstance(pointer, torch.Tensor):
        return pointer.data
    if isinstance(pointer, int):
        raise UnrecordableError(f"'{name}' is a bare address, so the memory behind it is unknown")
    if not hasattr(pointer, "data_ptr"):
        return torch.utils.dlpack.from_dlpack(pointer)
    if not hasattr(pointer, "untyped_storage"):
        kind = type(pointer).__name__
        raise UnrecordableError(f"'{name}' is a {kind} without untyped_storage(), so the memory behind it is unknown")
    storage = pointer.untyped_storage()
    dtype = getattr(torch, BY_NAME[dtype_of(name, pointer.dtype)].framework_name)
    first, rest = divmod(pointer.data_ptr() - storage.data_ptr(), dtype.itemsize)
    count = storage.nbytes() // dtype.itemsize - first
    if rest or first < 0 or count < 0:
        raise UnrecordableError(f"'{name}' points at no element of its storage")
    layout = ((count,), (1,))
    if hasattr(pointer, "shape") and hasattr(pointer, "stride"):
        last = sum((size - 1) * stride for size, stride in zip(pointer.shape, pointer.stride(), strict=True))
        layout = (pointer.shape, pointer.stride()) if last < count else layout
    return torch.empty(0, dtype=dtype, device=storage.device).set_(storage, first, *layout)


def _add_tensor(launch: Launch, name: str, tensor: torch.Tensor) -> None:
    strides = None if tensor.is_contiguous() else tuple(tensor.stride())
    offset = tensor.data_ptr() % DIVISOR // tensor.element_size()
    launch.tensors[name] = Tensor(dtype_of(name, tensor.dtype), tuple(tensor.shape), strides, offset)
    launch.values[name] = tensor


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


def _configurations(call: Call, tuning: Tuning) -> Iterator[Configuration]:
    """Those that the autotuner would try. One with a hook of its own needs host code, so only the choice is kept."""
    tuner = tuning.tuner
    seen: list[dict[str, Any]] = []
    for config in [tuner.best_config, *tuner.prune_configs(tuning.keywords)]:
        settings = {name: plain_number(unwrap(value)) for name, value in config.all_kwargs().items()}
        settings = {name: settings[name] for name in settings if name in OPTIONS or name in call.kernel.arg_names}
        if settings in seen or (seen and (config.pre_hook or settings.keys() != seen[0].keys())):
            continue
        seen.append(settings)
        with contextlib.suppress(ArithmeticError):  # Triton would not have launched it either.
            yield _configure(call, tuning, settings)


def _configure(call: Call, tuning: Tuning, settings: dict[str, Any]) -> Configuration:
    keywords, constants = tuning.keywords | settings, {}
    layer = tuning.tuner.fn
    while is_a(layer, "Heuristics"):
        for name, heuristic in layer.values.items():
            keywords[name] = heuristic(dict(zip(layer.arg_names, tuning.arguments, strict=False)) | keywords)
            constants[name] = plain_number(unwrap(keywords[name]))
        layer = layer.fn
    return Configuration(settings, constants, _grid(call.grid, bind(call.kernel, tuning.arguments, keywords)))
