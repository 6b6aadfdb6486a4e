"""A bundle's kernels as PyTorch operators, which torch.compile and torch.export can trace."""

import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tilecast import shapes
from tilecast.bundle import Bundle, Kernel
from tilecast.dtypes import BY_NAME
from tilecast.signature import Argument, Kind, Presence, Role
from tilecast.specialise import built_kernel

_FUNCTIONS = shapes.make_functions(torch.sym_min, torch.sym_max)
_TYPES = {Kind.TENSOR: "Tensor", Kind.LIST: "Tensor[]", Kind.INTEGER: "SymInt", Kind.REAL: "float"}

# An operator lasts as long as its library, and a compiled graph may call it at any later time.
_libraries: dict[str, tuple[Bundle, torch.library.Library]] = {}
_lock = threading.Lock()


def register(bundle: Bundle, namespace: str | None = None) -> Any:
    """Registers every kernel as `torch.ops.NAMESPACE.KERNEL`, and gives `torch.ops.NAMESPACE`.

    The default namespace holds the bundle's checksum, so that no cache of compiled graphs confuses two bundles.
    """
    namespace = namespace or _namespace(bundle)
    with _lock:
        if namespace not in _libraries:
            library = torch.library.Library(namespace, "FRAGMENT")
            for kernel in bundle:
                _Operator(kernel).define(library, namespace)
            _libraries[namespace] = (bundle, library)
        elif _libraries[namespace][0] is not bundle:
            raise ValueError(f"torch.ops.{namespace} already holds the kernels of {_libraries[namespace][0].path}")
    return getattr(torch.ops, namespace)


def _namespace(bundle: Bundle) -> str:
    return f"tilecast_{bundle.checksum:016x}_{bundle.device}{bundle.target or ''}"


class _Operator:
    """One kernel. The default overload returns its outputs, and the overload `out` takes them by keyword.

    An output that some calls lack cannot be returned, so both overloads take it as an optional tensor to write.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.inputs: list[tuple[Argument, bool]] = []  # With whether a call may leave it out.
        self.outputs: list[Argument] = []
        extras: list[tuple[Argument, bool]] = []
        for index, argument in enumerate(kernel.specialisations[0].arguments):
            presences = kernel.presences(index)
            if presences == {Presence.REQUIRED} and argument.role is Role.OUT:
                self.outputs.append(argument)
            elif presences != {Presence.UNUSED}:
                (extras if argument.role is Role.OUT else self.inputs).append(
                    (argument, presences != {Presence.REQUIRED})
                )
        self.extras = bool(extras)
        self.inputs += extras
        taken = {argument.name for argument in self.outputs} | {argument.name for argument, _ in extras}
        self.written = [argument.name for argument in kernel.specialisations[0].arguments if argument.name in taken]
        self.names = [argument.name for argument, _ in self.inputs]

    def define(self, library: torch.library.Library, namespace: str) -> None:
        name, inputs = self.kernel.name, self._input_schemas()
        overloads = {name: (inputs, len(self.outputs), self._run, self._trace)}
        if self.outputs:
            outputs = [_schema(argument, optional=False) for argument in self.outputs]
            overloads[f"{name}.out"] = ([*inputs, "*", *outputs], 0, self._run_into, self._trace_into)
        for overload, (parameters, results, run, trace) in overloads.items():
            library.define(f"{overload}({', '.join(parameters)}) -> ({', '.join(['Tensor'] * results)})")
            library.impl(overload, run, "CompositeExplicitAutograd")
            # For inference only: outputs carry no gradient.
            library.impl(overload, torch.library.fallthrough_kernel, "Autograd")
            torch.library.register_fake(f"{namespace}::{overload}", trace, lib=library)

    def _input_schemas(self) -> list[str]:
        # A schema allows no parameter without a default after one that has a default.
        schemas, defaulted = [], False
        for argument, optional in self.inputs:
            defaulted |= optional
            schemas.append(_schema(argument, defaulted))
        return schemas

    def _run(self, /, *arguments: Any) -> Any:
        if not self.extras:
            return self.kernel(*arguments)
        values = self._values(arguments)
        results = self.kernel(**values)
        # The kernel also gives back the optional outputs, which a schema may not alias.
        written = [name for name in self.written if name not in self.names or values.get(name) is not None]
        named = dict(zip(written, results if isinstance(results, tuple) else [results], strict=False))
        return _packed([named[argument.name] for argument in self.outputs])

    def _run_into(self, /, *arguments: Any, **outputs: Any) -> None:
        self.kernel(**self._values(arguments), **outputs)

    def _trace(self, /, *arguments: Any) -> Any:
        values = self._values(arguments)
        specialisation = shapes.choose_specialisation(self.kernel.name, self.kernel.specialisations, values)
        found = shapes.output_shapes(specialisation, values, _FUNCTIONS)
        tensors = (item for value in arguments for item in (value if isinstance(value, list | tuple) else [value]))
        like = next(item for item in tensors if isinstance(item, torch.Tensor))
        outputs = (found[argument.name] for argument in self.outputs)
        return _packed([like.new_empty(shape, dtype=_torch_dtype(dtype)) for dtype, shape in outputs])

    def _trace_into(self, /, *arguments: Any, **outputs: Any) -> None:
        shapes.choose_specialisation(self.kernel.name, self.kernel.specialisations, self._values(arguments) | outputs)

    def _values(self, arguments: tuple[Any, ...]) -> dict[str, Any]:
        return dict(zip(self.names, arguments, strict=False))


def _packed(tensors: list[Any]) -> Any:
    return tuple(tensors) if len(tensors) > 1 else next(iter(tensors), None)


def _torch_dtype(name: str) -> Any:
    return getattr(torch, BY_NAME[name].framework_name)


def _schema(argument: Argument, optional: bool) -> str:
    kind = "bool" if argument.kind is Kind.INTEGER and argument.dtype == "bool" else _TYPES[argument.kind]
    if argument.role is not Role.IN:
        kind = kind.replace("Tensor", f"Tensor(alias_{argument.name}!)")
    return f"{kind}? {argument.name}=None" if optional else f"{kind} {argument.name}"


@torch.compiler.assume_constant_result
def _register_kernel(op: str, names: tuple[str, ...], values: tuple[Any, ...]) -> tuple[str, str, tuple[str, ...]]:
    """Runs once, while tracing. Gives the operator's namespace, its name and its outputs' names."""
    kernel = built_kernel(op, **dict(zip(names, values, strict=True)))
    register(kernel.bundle)
    return _namespace(kernel.bundle), kernel.name, tuple(argument.name for argument in _Operator(kernel).outputs)


def traced_kernel(op: str, constants: Mapping[str, Any]) -> Callable[..., Any]:
    """What `tilecast.kernel` gives under torch.compile: the operator, called as the kernel would be."""
    # A size that tracing has made symbolic must become a number again to serve as a constant.
    values = tuple(operator.index(value) if type(value) is int else value for value in constants.values())
    namespace, name, outputs = _register_kernel(op, tuple(constants), values)
    overloads = getattr(getattr(torch.ops, namespace), name)

    def call(*arguments: Any, **keywords: Any) -> Any:
        if "out" not in outputs:
            out = keywords.pop("out", None)
            if out is not None:
                keywords.update(zip(outputs, out if isinstance(out, list | tuple) else [out], strict=True))
        given = [keywords.pop(output, None) for output in outputs]
        if all(tensor is None for tensor in given):
            return overloads.default(*arguments, **keywords)
        overloads.out(*arguments, **keywords, **dict(zip(outputs, given, strict=True)))
        return _packed(given)

    return call
