"""A bundle's kernels as PyTorch operators, which torch.compile and torch.export can trace."""

import functools
import operator
import threading
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tilecast import shapes
from tilecast.bundle import Bundle, Kernel, keep_loaded
from tilecast.dtypes import BY_NAME
from tilecast.errors import ArgumentError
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
            _libraries[namespace] = (keep_loaded(bundle), library)
        elif _libraries[namespace][0] is not bundle:
            raise ArgumentError(f"torch.ops.{namespace} already holds the kernels of {_libraries[namespace][0].path}")
    return getattr(torch.ops, namespace)


def _namespace(bundle: Bundle) -> str:
    return f"tilecast_{bundle.checksum:016x}_{bundle.device}{bundle.target or ''}"


class _Operator:
    """One kernel, in up to three overloads.

    The default returns the outputs that every call has. `extra` also takes the optional ones by keyword, as tensors to
    write, and `out` takes all of them so. The first two are apart because Inductor fails on an operator that could
    write to an argument but is given none to write to.
    """

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.written: list[str] = []  # Optional outputs too.
        self.schemas: dict[str, str] = {}
        defaulted = False
        for index, argument in enumerate(kernel.specialisations[0].arguments):
            presences = kernel.presences(index)
            optional = presences != {Presence.REQUIRED}
            if presences == {Presence.UNUSED}:
                continue
            if argument.role is Role.OUT:
                self.written.append(argument.name)
                self.outputs += [] if optional else [argument.name]
            else:
                # A schema allows no positional parameter without a default after one that has a default.
                optional = defaulted = defaulted or optional
                self.inputs.append(argument.name)
            self.schemas[argument.name] = _schema(argument, optional)

    def define(self, library: torch.library.Library, namespace: str) -> None:
        extras = [name for name in self.written if name not in self.outputs]
        overloads: dict[str, tuple[list[str], list[str]]] = {"": ([], self.outputs)}  # Keywords and results.
        if extras:
            overloads[".extra"] = (extras, self.outputs)
        if self.outputs:
            overloads[".out"] = (self.written, [])
        for suffix, (keywords, results) in overloads.items():
            name = self.kernel.name + suffix
            parameters = [self.schemas.get(word, word) for word in (*self.inputs, *["*"][: len(keywords)], *keywords)]
            library.define(f"{name}({', '.join(parameters)}) -> ({', '.join('Tensor' for _ in results)})")
            # The commonest case passes through no Python at all.
            run = self.kernel if not keywords and not extras else functools.partial(self._run, results)
            library.impl(name, run, "CompositeExplicitAutograd")
            # For inference only: outputs carry no gradient.
            library.impl(name, torch.library.fallthrough_kernel, "Autograd")
            torch.library.register_fake(f"{namespace}::{name}", functools.partial(self._trace, results), lib=library)

    def _run(self, results: list[str], /, *arguments: Any, **given: Any) -> Any:
        """The kernel also gives back the tensors that it was given to write, which an operator must not."""
        tensors = self.kernel(*arguments, **given)
        names = [name for name in self.written if name in self.outputs or given.get(name) is not None]
        named = dict(zip(names, tensors if isinstance(tensors, tuple) else [tensors], strict=False))
        return _packed([named[name] for name in results])

    def _trace(self, results: list[str], /, *arguments: Any, **given: Any) -> Any:
        values = dict(zip(self.inputs, arguments, strict=False)) | given
        specialisation = shapes.choose_specialisation(self.kernel.name, self.kernel.specialisations, values)
        if not results:
            return None
        found = shapes.output_shapes(specialisation, values, _FUNCTIONS)
        tensors = (item for value in arguments for item in (value if isinstance(value, list | tuple) else [value]))
        like = next(item for item in tensors if isinstance(item, torch.Tensor))
        return _packed([like.new_empty(found[name][1], dtype=_torch_dtype(found[name][0])) for name in results])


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
    return _namespace(kernel.bundle), kernel.name, tuple(_Operator(kernel).outputs)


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
        keywords = {name: value for name, value in keywords.items() if value is not None}
        given = [keywords.pop(output, None) for output in outputs]
        if all(tensor is None for tensor in given):
            return overloads(*arguments, **keywords)
        overloads.out(*arguments, **keywords, **dict(zip(outputs, given, strict=True)))
        return _packed(given)

    return call
