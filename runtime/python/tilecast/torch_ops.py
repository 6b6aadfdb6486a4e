"""A bundle's kernels as PyTorch operators, which torch.compile and torch.export can trace."""

import functools
import operator
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

from tilecast import shapes, torch_autograd
from tilecast.bundle import Bundle, Kernel, keep_loaded
from tilecast.dtypes import BY_NAME
from tilecast.errors import ArgumentError
from tilecast.signature import Argument, Kind, Presence, Role
from tilecast.specialise import built_kernel

_FUNCTIONS = shapes.make_functions(torch.sym_min, torch.sym_max)
_TYPES = {Kind.TENSOR: "Tensor", Kind.LIST: "Tensor[]", Kind.INTEGER: "SymInt", Kind.REAL: "float"}
_lock = threading.Lock()


class _Registration(NamedTuple):
    bundle: Bundle
    library: torch.library.Library
    operators: dict[str, "_Operator"]


# An operator lasts as long as its library, and a compiled graph may call it at any later time.
_registered: dict[str, _Registration] = {}


def register(bundle: Bundle, namespace: str | None = None) -> Any:
    """Registers every kernel as `torch.ops.NAMESPACE.KERNEL`, and gives `torch.ops.NAMESPACE`.

    The default namespace holds the bundle's checksum, so that no cache of compiled graphs confuses two bundles.
    """
    namespace = namespace or _namespace(bundle)
    with _lock:
        if namespace not in _registered:
            library = torch.library.Library(namespace, "FRAGMENT")
            operators = {kernel.name: _Operator(kernel, namespace) for kernel in bundle}
            for each in operators.values():
                each.define(library)
            _registered[namespace] = _Registration(keep_loaded(bundle), library, operators)
        elif _registered[namespace].bundle is not bundle:
            raise ArgumentError(
                f"torch.ops.{namespace} already holds the kernels of {_registered[namespace].bundle.path}"
            )
    return getattr(torch.ops, namespace)


def _operator_of(kernel: Kernel) -> "_Operator":
    namespace = _namespace(kernel.bundle)
    if namespace not in _registered:
        register(kernel.bundle)
    return _registered[namespace].operators[kernel.name]


def _namespace(bundle: Bundle) -> str:
    return f"tilecast_{bundle.checksum:016x}_{bundle.device}{bundle.target or ''}"


class _Operator:
    """One kernel, in up to three overloads.

    The default returns the outputs that every call has. `extra` also takes the optional ones by keyword, as tensors to
    write, and `out` takes all of them so. The first two are apart because Inductor fails on an operator that could
    write to an argument but is given none to write to.
    """

    def __init__(self, kernel: Kernel, namespace: str) -> None:
        self.kernel, self.namespace = kernel, namespace
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.written: list[str] = []  # Optional outputs too.
        self.mutated: list[str] = []  # Those, and the in-place arguments.
        self.scalars: list[str] = []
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
            if argument.role is not Role.IN:
                self.mutated.append(argument.name)
            if argument.kind in (Kind.INTEGER, Kind.REAL):
                self.scalars.append(argument.name)
            self.schemas[argument.name] = _schema(argument, optional)

    def define(self, library: torch.library.Library) -> None:
        extras = [name for name in self.written if name not in self.outputs]
        overloads: dict[str, tuple[list[str], list[str]]] = {"default": ([], self.outputs)}  # Keywords and results.
        if extras:
            overloads["extra"] = (extras, self.outputs)
        if self.outputs:
            overloads["out"] = (self.written, [])
        for overload, (keywords, results) in overloads.items():
            name = self.kernel.name if overload == "default" else f"{self.kernel.name}.{overload}"
            parameters = [self.schemas.get(word, word) for word in (*self.inputs, *["*"][: len(keywords)], *keywords)]
            library.define(f"{name}({', '.join(parameters)}) -> ({', '.join('Tensor' for _ in results)})")
            again = getattr(getattr(getattr(torch.ops, self.namespace), self.kernel.name), overload)
            library.impl(name, functools.partial(self._run, results), "CompositeExplicitAutograd")
            library.impl(name, functools.partial(self._differentiate, again, results), "Autograd")
            # PyTorch's own fallbacks for lazy views expect an operator to return what it writes, and any strides.
            for key in ("Conjugate", "Negative", "ZeroTensor"):
                library.impl(name, functools.partial(self._resolve, again), key)
            fake = functools.partial(self._trace, results)
            torch.library.register_fake(f"{self.namespace}::{name}", fake, lib=library)

    def named(self, arguments: Sequence[Any], given: Mapping[str, Any]) -> dict[str, Any]:
        return {**dict(zip(self.inputs, arguments, strict=False)), **given}

    def _run(self, results: list[str], /, *arguments: Any, **given: Any) -> Any:
        return self._returned(results, given, self.kernel._launch(*arguments, **given))

    def _returned(self, results: list[str], given: Mapping[str, Any], tensors: Any) -> Any:
        """The kernel also gives back the tensors that it was given to write, which an operator must not."""
        if not given:
            return tensors
        names = [name for name in self.written if name in self.outputs or given.get(name) is not None]
        named = dict(zip(names, _unpacked(tensors), strict=True))
        return _packed([named[name] for name in results])

    def _differentiate(self, again: Any, results: list[str], /, *arguments: Any, **given: Any) -> Any:
        if _has_memory(arguments):  # A second trip through the dispatcher would take as long as the launch.
            tensors = self.kernel._launch_if_plain(*arguments, **given)
            if tensors is not NotImplemented:
                return self._returned(results, given, tensors)
        run = functools.partial(again, *arguments, **given)
        return torch_autograd.without_derivative(self.kernel.name, run, self.named(arguments, given), self.mutated)

    def _resolve(self, again: Any, /, *arguments: Any, **given: Any) -> Any:
        for name, tensor in torch_autograd.tensors_in(self.named(arguments, given)):
            if name in self.mutated and (tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()):
                raise ArgumentError(
                    f"{self.kernel.name}: '{name}' is lazily conjugated, negated or zero, so a kernel cannot write it"
                )
        return again(*map(_resolved, arguments), **given)

    def _trace(self, results: list[str], /, *arguments: Any, **given: Any) -> Any:
        return _packed(list(self.allocate(results, self.named(arguments, given)).values()))

    def allocate(self, names: list[str], values: Mapping[str, Any]) -> dict[str, Any]:
        """These outputs of a call, by PyTorch's operators, which a tracer sees."""
        specialisation = shapes.choose_specialisation(self.kernel.name, self.kernel.specialisations, values)
        found = shapes.output_shapes(specialisation, values, _FUNCTIONS, names)
        tensors = {}
        for name in names:
            if name not in found:
                raise ArgumentError(f"{self.kernel.name}: it was not built to write '{name}' for these arguments")
            _, like = next(torch_autograd.tensors_in(values))
            dtype, shape = found[name]
            tensors[name] = like.new_empty(shape, dtype=_torch_dtype(dtype))
        return tensors


def _has_memory(arguments: Sequence[Any]) -> bool:
    """Meta tensors have none, and are for the fake implementation."""
    first = arguments[0] if arguments else None
    first = first[0] if isinstance(first, list) and first else first
    return isinstance(first, torch.Tensor) and not first.is_meta


def _resolved(value: Any) -> Any:
    if isinstance(value, list):
        return [_resolved(item) for item in value]
    if not isinstance(value, torch.Tensor):
        return value
    if value._is_zerotensor():
        return torch.zeros(value.shape, dtype=value.dtype, device=value.device)
    return value.resolve_conj().resolve_neg()


def _unpacked(tensors: Any) -> Sequence[Any]:
    return tensors if isinstance(tensors, list | tuple) else [tensors]


def _packed(tensors: list[Any]) -> Any:
    return tuple(tensors) if len(tensors) > 1 else next(iter(tensors), None)


def _torch_dtype(name: str) -> Any:
    return getattr(torch, BY_NAME[name].framework_name)


def _schema(argument: Argument, optional: bool) -> str:
    kind = "bool" if argument.kind is Kind.INTEGER and argument.dtype == "bool" else _TYPES[argument.kind]
    if argument.role is not Role.IN:
        kind = kind.replace("Tensor", f"Tensor(alias_{argument.name}!)")
    return f"{kind}? {argument.name}=None" if optional else f"{kind} {argument.name}"


class _Names(NamedTuple):
    """What a call needs to know of an operator, as constants that Dynamo can hold."""

    namespace: str
    kernel: str
    arguments: tuple[str, ...]
    outputs: tuple[str, ...]
    written: tuple[str, ...]


def _names_of(each: _Operator) -> _Names:
    return _Names(each.namespace, each.kernel.name, tuple(each.schemas), tuple(each.outputs), tuple(each.written))


def _operator_keywords(names: _Names, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """A kernel's keywords as its operator's: with `out` spread, and without those that leave an argument out."""
    given = {}
    for name, value in keywords.items():
        if value is None or (value is False and name in names.written):
            continue
        if name == "out" and name not in names.arguments:
            tensors = _unpacked(value)
            if len(tensors) != len(names.outputs):
                raise ArgumentError(f"{names.kernel}: 'out' must hold {len(names.outputs)} tensors, not {len(tensors)}")
            given.update(
                {each: tensor for each, tensor in zip(names.outputs, tensors, strict=True) if tensor is not None}
            )
        elif name in names.arguments:
            given[name] = value
        elif name != "workspace":  # The operator allocates its own.
            raise ArgumentError(
                f"{names.kernel}: a PyTorch operator takes no '{name}', and this call is one because it is traced, or"
                " has a tensor that is a subclass, is lazy or requires a gradient"
            )
    return given


def _call(names: _Names, arguments: Sequence[Any], given: Mapping[str, Any]) -> Any:
    """Calls the operator with all of the required outputs or none, and gives what the kernel would."""
    overloads = getattr(getattr(torch.ops, names.namespace), names.kernel)
    if any(name in given for name in names.outputs):
        overloads.out(*arguments, **given)
        tensors = given
    else:
        overload = overloads.extra if any(name in given for name in names.written) else overloads.default
        results = _unpacked(overload(*arguments, **given))
        tensors = {**given, **dict(zip(names.outputs, results, strict=False))}
    return _packed([tensors[name] for name in names.written if name in tensors])


def call_as_operator(kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Makes a kernel's call that PyTorch must see."""
    core = torch._C
    # A mode such as `with torch.device(...)` has no bearing on a launch. Those that trace also set this key.
    if not core._dispatch_tls_is_dispatch_key_included(torch.DispatchKey.PreDispatch):
        with core.DisableTorchFunction():
            tensors = kernel._launch_if_plain(*arguments, **keywords)
        if tensors is not NotImplemented:
            return tensors
    each = _operator_of(kernel)
    names = _names_of(each)
    given = _operator_keywords(names, keywords)
    values = each.named(arguments, given)
    for name in each.scalars:
        if isinstance(values.get(name), torch.Tensor):
            raise ArgumentError(f"{kernel.name}: '{name}' must be a number: neither a trace nor a gradient follows it")
    wanted = [name for name in each.written if given.get(name) is True]
    if any(name in given for name in each.outputs):
        wanted += [name for name in each.outputs if name not in given]
    if wanted:
        given |= each.allocate(wanted, {name: value for name, value in values.items() if name not in wanted})
    return _call(names, arguments, given)


@torch.compiler.assume_constant_result
def _register_kernel(op: str, names: tuple[str, ...], values: tuple[Any, ...]) -> tuple[Any, ...]:
    """Runs once, while tracing."""
    return tuple(_names_of(_operator_of(built_kernel(op, **dict(zip(names, values, strict=True))))))


def traced_kernel(op: str, constants: Mapping[str, Any]) -> Callable[..., Any]:
    """What `tilecast.kernel` gives while it is traced. Under Dynamo, that is the operator, called as the kernel is."""
    # A size that tracing has made a symbol or a tensor must become a number again to serve as a constant.
    sizes = (torch.SymInt, torch.Tensor)
    values = tuple(
        operator.index(value) if type(value) is int or isinstance(value, sizes) else value
        for value in constants.values()
    )
    if not torch.compiler.is_dynamo_compiling():
        return built_kernel(op, **dict(zip(constants, values, strict=True)))
    names = _Names(*_register_kernel(op, tuple(constants), values))

    def call(*arguments: Any, **keywords: Any) -> Any:
        return _call(names, arguments, _operator_keywords(names, keywords))

    return call
